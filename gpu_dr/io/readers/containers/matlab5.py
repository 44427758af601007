"""MATLAB v5 to v7. SciPy decodes one variable at a time, once its framing has been checked."""

import functools
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gpu_dr.io.readers.containers import matlab5_framing as framing
from gpu_dr.io.readers.containers.catalog import Catalog, Entry
from gpu_dr.io.readers.containers.cells import Cells
from gpu_dr.io.readers.containers.mapped import MappedArray
from gpu_dr.io.readers.containers.matlab import catalog_of, text_entry


@dataclass
class LoadedCells:
    array: np.ndarray
    in_memory = True

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape

    def load(self, places: Sequence[tuple[int, int]]) -> list[np.ndarray | None]:
        contents = (self.array[place] for place in places)
        return [
            c if type(c) is np.ndarray and c.dtype.kind in "biuf" and c.size else None
            for c in contents
        ]


def read_catalog(path: Path) -> Catalog:
    variables: dict[str, Entry | Cells] = {}
    for variable in framing.variables(path):
        if variable.dtype is not None:
            opener = functools.cache(functools.partial(_open, variable))
            variables[variable.name] = Entry(variable.shape, variable.dtype, opener)
        elif variable.name and variable.is_text_or_nested:
            variables.update(_members(variable.name, _decode(variable)))
    return catalog_of(path, variables)


def _open(variable: framing.Variable) -> MappedArray | np.ndarray:
    if variable.plain_values:
        offset, dtype = variable.plain_values
        return MappedArray(variable.path, offset, variable.shape, dtype, fortran=True)
    return _decode(variable)


def _decode(variable: framing.Variable) -> Any:
    from scipy.io import loadmat

    file = io.BytesIO(variable.as_file())
    # In giving arrays their MATLAB class, SciPy would drop imaginary parts.
    with np.errstate(all="raise"):  # as when an integer class holds NaN
        decoded = loadmat(file, mat_dtype=not variable.holds_complex)
    return next(value for name, value in decoded.items() if not name.startswith("__"))


def _members(name: str, value: Any) -> Iterator[tuple[str, Entry | Cells]]:
    if type(value) is not np.ndarray:  # sparse matrices, functions and objects
        return
    if value.dtype.names:
        for field in value.dtype.names:
            content = value[field]
            yield from _members(f"{name}/{field}", content.item() if value.size == 1 else content)
    elif value.dtype.kind == "U":
        yield name, text_entry("".join(value.ravel()))
    else:
        yield name, LoadedCells(value) if value.dtype == object else Entry.of(value)
