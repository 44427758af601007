"""HDF5, and netCDF-4, which is HDF5 with named dimensions."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from gpu_dr.errors import InputError
from gpu_dr.io.containers.catalog import Catalog, Entry, plain
from gpu_dr.io.containers.mapped import MappedArray

_BARE_DIMENSION = "This is a netCDF dimension but not a netCDF variable"
_LINKING_ATTRIBUTES = ("DIMENSION_LIST", "REFERENCE_LIST")


@dataclass
class ChunkedArray:
    """A dataset that only the HDF5 library can read. The file is opened for each read."""

    path: Path
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype
    chunks: tuple[int, ...] | None
    reversed_axes: bool

    def __getitem__(self, index: tuple[slice, ...]) -> np.ndarray:
        with h5py.File(self.path, "r") as file:
            if self.reversed_axes:
                return np.asarray(file[self.name][index[::-1]]).T
            return np.asarray(file[self.name][index])


def read_catalog(path: Path) -> Catalog:
    with h5py.File(path, "r") as file:
        entries = {
            name: dataset_entry(path, dataset)
            for name, dataset in datasets(file)
            if not str(plain(dataset.attrs.get("NAME"))).startswith(_BARE_DIMENSION)
        }
        return Catalog(path, entries, _attributes(file))


def datasets(file: h5py.File) -> Iterator[tuple[str, h5py.Dataset]]:
    """Every dataset of the file itself. Links to other files are not followed."""
    names: list[str] = []
    file.visit(names.append)
    for name in names:
        if not name.startswith("#") and isinstance(item := file[name], h5py.Dataset):
            yield name, item


def dataset_entry(path: Path, dataset: h5py.Dataset, *, reversed_axes: bool = False) -> Entry:
    order = slice(None, None, -1 if reversed_axes else 1)
    shape = (0,) if dataset.shape is None else dataset.shape[order]
    opener = partial(_open, path, dataset.name, reversed_axes)
    return Entry(shape, dataset.dtype, opener, _dimension_names(dataset), _attributes(dataset))


def _open(path: Path, name: str, reversed_axes: bool) -> MappedArray | ChunkedArray:
    order = slice(None, None, -1 if reversed_axes else 1)
    with h5py.File(path, "r") as file:
        dataset = file[name]
        shape, dtype = dataset.shape[order], dataset.dtype
        if dataset.external or dataset.is_virtual:
            raise InputError(f"{name} in {path} keeps its values in other files. Load those.")
        if dataset.size and not dataset.id.get_storage_size():
            raise InputError(f"{name} in {path} has the shape {shape}, but was never written.")
        offset = dataset.id.get_offset()
        numeric = dtype.kind in "iuf"
        if offset and numeric and dataset.id.get_type() == h5py.h5t.py_create(dtype):
            return MappedArray(path, offset, shape, dtype, fortran=reversed_axes)
        chunks = dataset.chunks and dataset.chunks[order]
        return ChunkedArray(path, name, shape, dtype, chunks, reversed_axes)


def _attributes(item: h5py.HLObject) -> dict[str, Any]:
    return {key: item.attrs[key] for key in item.attrs if key not in _LINKING_ATTRIBUTES}


def _dimension_names(dataset: h5py.Dataset) -> tuple[str, ...] | None:
    if "DIMENSION_LIST" not in dataset.attrs and "DIMENSION_LABELS" not in dataset.attrs:
        return None
    names = [axis.label or (axis[0].name if len(axis) else "") for axis in dataset.dims]
    return tuple(name.rpartition("/")[2] for name in names)
