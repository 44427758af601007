"""HDF5, and netCDF-4, which is HDF5 with named dimensions."""

import math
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
from gpu_dr.io.containers.netcdf import with_conventions
from gpu_dr.io.damage import GREATEST_COMPRESSION, check_claim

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
        catalog = Catalog(path, entries, _attributes(file))
    return with_conventions(catalog) if "_NCProperties" in catalog.attrs else catalog


def datasets(file: h5py.File) -> Iterator[tuple[str, h5py.Dataset]]:
    """Every dataset of the file itself. Links to other files are not followed."""
    groups, seen = [("", file)], {file.id}
    for prefix, group in groups:
        for name in group:
            link = group.get(name, getlink=True)
            if name.startswith("#") or not isinstance(link, h5py.HardLink):  # MATLAB's "#refs#"
                continue
            if isinstance(item := group[name], h5py.Dataset):
                yield prefix + name, item
            elif isinstance(item, h5py.Group) and item.id not in seen:
                seen.add(item.id)
                groups.append((f"{prefix}{name}/", item))


def dataset_entry(path: Path, dataset: h5py.Dataset, *, reversed_axes: bool = False) -> Entry:
    order = slice(None, None, -1 if reversed_axes else 1)
    shape = (0,) if dataset.shape is None else dataset.shape[order]
    opener = partial(_open, path, dataset.name, reversed_axes)
    group = dataset.parent.attrs
    attrs = {key: group[key] for key in ("dt", "units") if key in group and dataset.ndim > 2}
    attrs |= _attributes(dataset)
    return Entry(shape, dataset.dtype, opener, _dimension_names(dataset), attrs)


def _open(path: Path, name: str, reversed_axes: bool) -> MappedArray | ChunkedArray:
    order = slice(None, None, -1 if reversed_axes else 1)
    with h5py.File(path, "r") as file:
        dataset = file[name]
        shape, dtype = dataset.shape[order], dataset.dtype
        check_stored(path, dataset, name)
        offset = dataset.id.get_offset()
        numeric = dtype.kind in "iuf"
        if offset and numeric and dataset.id.get_type() == h5py.h5t.py_create(dtype):
            return MappedArray(path, offset, shape, dtype, fortran=reversed_axes)
        chunks = dataset.chunks and dataset.chunks[order]
        return ChunkedArray(path, name, shape, dtype, chunks, reversed_axes)


def check_stored(path: Path, dataset: h5py.Dataset, name: str) -> None:
    """Refuse a dataset whose values this file cannot hold, before anything is allocated."""
    if dataset.external or dataset.is_virtual:
        raise InputError(f"{name} in {path} keeps its values in other files. Load those.")
    stored = dataset.id.get_storage_size()
    check_claim(path, stored, path.stat().st_size)
    if dataset.chunks and stored:
        # Unwritten chunks would read as zeros, as if they were measurements.
        lengths = zip(dataset.shape, dataset.chunks, strict=True)
        whole = dataset.id.get_num_chunks() >= math.prod(-(-n // step) for n, step in lengths)
        whole |= "_FillValue" in dataset.attrs and dataset.nbytes <= stored * GREATEST_COMPRESSION
    else:
        whole = stored >= dataset.nbytes
    if not whole:
        raise InputError(
            f"{name} in {path} has the shape {dataset.shape}, but not all of it was written. "
            "The program that made the file stopped early; write it again."
        )
    properties = dataset.id.get_create_plist()
    for code, _, _, label in map(properties.get_filter, range(properties.get_nfilters())):
        if not h5py.h5z.filter_avail(code):
            raise InputError(
                f"{name} in {path} needs the HDF5 filter {plain(label) or code}. "
                "Install hdf5plugin and import it first, or save the file with gzip."
            )


def _attributes(item: h5py.HLObject) -> dict[str, Any]:
    return {key: item.attrs[key] for key in item.attrs if key not in _LINKING_ATTRIBUTES}


def _dimension_names(dataset: h5py.Dataset) -> tuple[str, ...] | None:
    if "DIMENSION_LIST" not in dataset.attrs and "DIMENSION_LABELS" not in dataset.attrs:
        return None
    names = [axis.label or (axis[0].name if len(axis) else "") for axis in dataset.dims]
    return tuple(name.rpartition("/")[2] for name in names)
