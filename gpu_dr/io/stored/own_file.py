"""The package's own HDF5 files: named arrays under a mark and a version.

They may come from anyone, so HDF5 is asked only where an array lies. Its bytes are then read
with plain calls, which can follow no link and load no filter.
"""

import math
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import h5py
import numpy as np

from gpu_dr.data.scratch import read_at
from gpu_dr.errors import InputError
from gpu_dr.io.damage import reading
from gpu_dr.io.hdf5_frame import hdf5_frame, reserve

DTYPES = ("bool", *(f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)))
DTYPES += ("float16", "float32", "float64")
FRAME_BYTES = 1024  # HDF5's own records, for up to two arrays
_LONGEST_LABEL = 256
_REMEDIES = {
    "model": "It is a model: open it with load_model(), or give coordinates to decode.",
    "archive": "It is an archive: open it with load(), or decode it without coordinates.",
}


@dataclass(frozen=True)
class StoredArray:
    """Where an array lies, whole and in C order."""

    path: Path
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def read(self) -> np.ndarray:
        data = np.empty(self.nbytes, np.uint8)
        with open(self.path, "rb", buffering=0) as file:
            read_at(file, self.offset, data)
        return data.view(self.dtype).reshape(self.shape)


def lay_out_own_file(
    file: BinaryIO, what: str, version: int, arrays: Mapping[str, tuple[tuple[int, ...], Any]]
) -> list[int]:
    """Make `file` a gpu_dr `what` with room for arrays of these shapes and types. Says where."""
    # This HDF5 version puts checksums on its own records. Text of fixed length stays in them.
    with hdf5_frame(file, libver=("v108", "v108"), meta_block_size=FRAME_BYTES) as frame:
        frame.attrs.update(format=np.bytes_(f"gpu_dr {what}"), version=version)
        return [reserve(frame, name, *form) for name, form in arrays.items()]


def is_marked(file: h5py.File, what: str) -> bool:
    """Whether the file says that it is a gpu_dr `what`."""
    return _label(file, "format", h5py.h5t.STRING) == f"gpu_dr {what}".encode()


@contextmanager
def open_own_file(path: str | os.PathLike[str], what: str, newest: int) -> Iterator[h5py.File]:
    """Open a gpu_dr `what` up to format `newest`. Any failure in the block names the file."""
    if not os.path.isfile(path):
        raise InputError(f"There is no {what} file {path}.")
    with reading(path, f"a gpu_dr {what}"), h5py.File(path, "r") as file:
        if not is_marked(file, what):
            remedies = (text for other, text in _REMEDIES.items() if is_marked(file, other))
            remedy = next(remedies, "Open data with load().")
            raise InputError(f"{path} is not a gpu_dr {what}. {remedy}")
        version = int(_label(file, "version", h5py.h5t.INTEGER) or 0)
        if version > newest:
            raise InputError(
                f"{path} has {what} format {version}, but this gpu_dr reads up to {newest}. "
                "Upgrade gpu_dr."
            )
        if version < 1:
            raise ValueError("it has no version")
        yield file


def own_array(file: h5py.File, name: str) -> StoredArray:
    """A plain numeric dataset whose bytes are all in this file: no link, filter or outside data."""
    if not isinstance(file.get(name, getlink=True), h5py.HardLink):
        raise ValueError(f"{name} is missing or is a link")
    dataset = h5py.h5d.open(file.id, name.encode())
    plan = dataset.get_create_plist()
    # Before its shape is asked for: a virtual dataset would open its sources to tell that.
    if plan.get_layout() != h5py.h5d.CONTIGUOUS or plan.get_external_count() or plan.get_nfilters():
        raise ValueError(f"{name} is not a plain array stored in this file")
    if dataset.dtype.name not in DTYPES or dataset.dtype.itemsize != dataset.get_type().get_size():
        raise ValueError(f"{name} does not hold plain numbers")
    offset = dataset.get_offset() if math.prod(dataset.shape) else 0
    array = StoredArray(Path(file.filename).absolute(), offset, dataset.shape, dataset.dtype)
    if offset is None or offset + array.nbytes > file.id.get_filesize():
        raise ValueError(f"{name} does not lie within the file")
    return array


def _label(file: h5py.File, name: str, kind: int) -> Any:
    """Text of variable length is not read: HDF5 keeps it in a heap that has no checksum."""
    if name not in file.attrs:
        return None
    attribute = file.attrs.get_id(name)
    stored = attribute.get_type()
    plain = (
        stored.get_class() == kind
        and attribute.shape == ()
        and stored.get_size() <= _LONGEST_LABEL
        and not (kind == h5py.h5t.STRING and stored.is_variable_str())
    )
    return file.attrs[name] if plain else None
