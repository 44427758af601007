"""Snapshots from xarray, by the names of their dimensions."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gpu_dr.data.stack import Stack
from gpu_dr.io.readers.containers.catalog import Catalog, Entry
from gpu_dr.io.readers.containers.snapshots import snapshots_from


@dataclass
class LazyVariable:
    """Values that xarray or Dask fetch on demand."""

    variable: Any
    shape: tuple[int, ...]
    dtype: np.dtype
    chunks = ()

    def __getitem__(self, index: tuple[slice, ...]) -> np.ndarray:
        return self.variable[index].values


def from_xarray(labelled: Any, **request: Any) -> Stack:
    """A DataArray, or a Dataset's `variable`: by default its u, v and w, or its only array."""
    if hasattr(labelled, "data_vars"):
        arrays = {str(name): array for name, array in labelled.data_vars.items()}
        named = [[name for name in case if name in arrays] for case in ("uvw", "UVW")]
        default = next((tuple(names) for names in named if len(names) > 1), ())
    else:
        arrays, default = {"array": labelled}, ("array",)
    order = [dim for array in arrays.values() for dim in array.dims]
    entries = {str(name): _coordinate(values) for name, values in labelled.coords.items()}
    for name, array in arrays.items():
        entries[name] = _entry(array.variable.transpose(*sorted(array.dims, key=order.index)))
    source = labelled.encoding.get("source")
    path = Path(source) if isinstance(source, str) and Path(source).is_file() else None
    return snapshots_from(Catalog(path, entries, labelled.attrs, default), **request)


def _entry(variable: Any) -> Entry:
    in_memory = getattr(variable, "_in_memory", True)
    array = variable.values if in_memory else LazyVariable(variable, variable.shape, variable.dtype)
    return Entry(
        variable.shape,
        variable.dtype,
        lambda: array,
        tuple(map(str, variable.dims)),
        variable.attrs,
    )


def _coordinate(coordinate: Any) -> Entry:
    if coordinate.dtype.kind not in "mM" or not coordinate.size:
        return _entry(coordinate.variable)
    times = coordinate.values
    return Entry.of(np.asarray((times - times.flat[0]) / np.timedelta64(1, "s")))
