"""HDF5, and netCDF-4, which is HDF5 with named dimensions."""

import math
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from gpu_dr.backend.interrupts import may_hang
from gpu_dr.errors import InputError
from gpu_dr.io.damage import (
    GREATEST_COMPRESSION,
    Stamp,
    check_claim,
    check_piece,
    check_unchanged,
    stamp_of,
)
from gpu_dr.io.readers.containers.catalog import Catalog, Entry, plain
from gpu_dr.io.readers.containers.mapped import MappedArray
from gpu_dr.io.readers.containers.netcdf import with_conventions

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
    stamp: Stamp

    def __getitem__(self, index: tuple[slice, ...]) -> np.ndarray:
        check_unchanged(self.path, self.stamp)
        with h5py.File(self.path, "r") as file:
            if self.reversed_axes:
                return np.asarray(file[self.name][index[::-1]]).T
            return np.asarray(file[self.name][index])


def read_catalog(path: Path) -> Catalog:
    with may_hang(), h5py.File(path, "r") as file:
        own, elsewhere = datasets(file)
        entries = {
            name: dataset_entry(path, dataset)
            for name, dataset in own.items()
            if not str(plain(dataset.attrs.get("NAME"))).startswith(_BARE_DIMENSION)
        }
        catalog = Catalog(path, entries, _attributes(file), elsewhere=elsewhere)
    return with_conventions(catalog) if "_NCProperties" in catalog.attrs else catalog


def datasets(file: h5py.File) -> tuple[dict[str, h5py.Dataset], list[str]]:
    """The datasets of the file itself, and the names that lead to other files.

    Those are never touched: even asking a virtual dataset for its shape can open its sources.
    """
    own, elsewhere = {}, []
    groups, seen = [("", file)], {file.id}
    for prefix, group in groups:
        for key in group.id:  # bytes, as a name need not be UTF-8
            name, link = prefix + plain(key), group.id.links.get_info(key).type
            if link == h5py.h5l.TYPE_EXTERNAL:
                elsewhere.append(name)
            if link != h5py.h5l.TYPE_HARD or key.startswith(b"#"):  # MATLAB's "#refs#"
                continue
            if isinstance(item := group[key], h5py.Dataset):
                if _is_elsewhere(item):
                    elsewhere.append(name)
                else:
                    with suppress(TypeError, ValueError):  # a type that NumPy has nothing like
                        if item.dtype.itemsize:
                            own[name] = item
            elif isinstance(item, h5py.Group) and item.id not in seen:
                seen.add(item.id)
                groups.append((f"{name}/", item))
    return own, elsewhere


def _is_elsewhere(dataset: h5py.Dataset) -> bool:
    return bool(dataset.external or dataset.is_virtual)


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
        check_stored(path, dataset, plain(name))
        offset = dataset.id.get_offset()
        numeric = dtype.kind in "iuf"
        if offset and numeric and dataset.id.get_type() == h5py.h5t.py_create(dtype):
            return MappedArray(path, offset, shape, dtype, fortran=reversed_axes)
        chunks = dataset.chunks and dataset.chunks[order]
        return ChunkedArray(path, name, shape, dtype, chunks, reversed_axes, stamp_of(path))


def check_stored(path: Path, dataset: h5py.Dataset, name: str) -> None:
    """Refuse a dataset whose values this file cannot hold, before anything is allocated."""
    if _is_elsewhere(dataset):
        raise InputError(f"{name} in {path} keeps its values in other files. Load those.")
    stored = dataset.id.get_storage_size()
    check_claim(path, stored, path.stat().st_size)
    if dataset.chunks and stored:
        check_piece(path, math.prod(dataset.chunks) * dataset.dtype.itemsize)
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
    found = {}
    for key in set(item.attrs).difference(_LINKING_ATTRIBUTES):
        with suppress(OSError, TypeError):  # h5py cannot convert every type that HDF5 stores
            found[key] = item.attrs[key]
    return found


def _dimension_names(dataset: h5py.Dataset) -> tuple[str, ...] | None:
    """From the attributes, since the library behind `dims` crashes on any of another type."""
    labels, scales = (dataset.attrs.get(key) for key in ("DIMENSION_LABELS", "DIMENSION_LIST"))
    if labels is None and scales is None:
        own = str(plain(dataset.attrs.get("axis_names", ""))).split(",")
        return tuple(own) if len(own) == dataset.ndim > 1 else None
    names = [""] * dataset.ndim
    for axis, attached in zip(range(dataset.ndim), np.ravel(scales), strict=False):
        if isinstance(attached, np.ndarray) and attached.size:
            names[axis] = str(plain(dataset.file[attached[0]].name))
    for axis, label in zip(range(dataset.ndim), np.ravel(labels), strict=False):
        names[axis] = str(plain(label) or names[axis])
    return tuple(name.rpartition("/")[2] for name in names)
