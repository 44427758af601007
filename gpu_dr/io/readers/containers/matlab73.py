"""MATLAB v7.3: HDF5 with the axes of every array reversed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import h5py
import numpy as np

from gpu_dr.io.damage import GREATEST_COMPRESSION, check_claim, check_piece
from gpu_dr.io.readers.containers.catalog import Catalog, Entry, plain
from gpu_dr.io.readers.containers.cells import Cells
from gpu_dr.io.readers.containers.hdf5 import check_stored, dataset_entry, datasets
from gpu_dr.io.readers.containers.matlab import catalog_of, text_entry

_LONGEST_TEXT = 2**12
_NUMERIC_CLASSES = ("double", "single", "logical", "int", "uint")


@dataclass
class StoredCells:
    path: Path
    name: str
    shape: tuple[int, ...]

    def load(self, places: Sequence[tuple[int, int]]) -> list[np.ndarray | None]:
        with h5py.File(self.path, "r") as file:
            references = file[self.name]
            return [self._content(file[references[column, row]]) for row, column in places]

    def _content(self, item: h5py.HLObject) -> np.ndarray | None:
        if not (isinstance(item, h5py.Dataset) and _is_numeric(item)):
            return None
        check_stored(self.path, item, self.name)
        check_piece(self.path, item.nbytes)
        return item[()].T


def read_catalog(path: Path) -> Catalog:
    with h5py.File(path, "r") as file:
        own, elsewhere = datasets(file)
        variables = {name: _variable(path, name, dataset) for name, dataset in own.items()}
    return replace(catalog_of(path, variables), elsewhere=elsewhere)


def _variable(path: Path, name: str, dataset: h5py.Dataset) -> Entry | Cells:
    if dataset.attrs.get("MATLAB_empty"):  # the dataset holds only the dimensions
        return Entry.of(np.empty((0, 0)))
    if h5py.check_ref_dtype(dataset.dtype):
        check_claim(path, dataset.nbytes, path.stat().st_size * GREATEST_COMPRESSION)
        check_stored(path, dataset, name)
        return StoredCells(path, name, dataset.shape[::-1])
    entry = dataset_entry(path, dataset, reversed_axes=True)
    if plain(dataset.attrs.get("MATLAB_class")) == "char" and entry.size <= _LONGEST_TEXT:
        return text_entry(entry.values().astype("<u2").tobytes().decode("utf-16-le", "replace"))
    if dataset.dtype.names == ("real", "imag"):
        return replace(entry, dtype=np.dtype(complex))
    return entry if _is_numeric(dataset) else replace(entry, dtype=np.dtype(object))


def _is_numeric(dataset: h5py.Dataset) -> bool:
    matlab_class = str(plain(dataset.attrs.get("MATLAB_class", "double")))
    return (
        dataset.dtype.kind in "biuf"
        and matlab_class.startswith(_NUMERIC_CLASSES)
        and not dataset.attrs.get("MATLAB_empty")
    )
