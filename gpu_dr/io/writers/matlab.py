"""MATLAB files whose arrays have the same shapes in MATLAB as here."""

import io
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from gpu_dr.data.stack import Stack
from gpu_dr.io.hdf5_frame import hdf5_frame, reserve
from gpu_dr.io.writers.contents import Contents, saved_blocks

# Version 5 opens everywhere, but is written from memory. Larger contents stream to version 7.3.
LARGEST_V5_BYTES = 2**27
_V73_HEADER = b"MATLAB 7.3 MAT-file, Created by gpu_dr, HDF5 schema 1.00 .".ljust(116)
_V73_VERSION = bytes(8) + b"\x00\x02IM"
_CLASSES = {"float64": "double", "float32": "single", "bool": "logical"}
_CHUNK_BYTES, _BLOCK_BYTES, _USER_BLOCK_BYTES = 2**16, 2**23, 512


def write(contents: Contents, path: Path) -> None:
    small = {**contents.metadata.notes(), **contents.arrays(), **contents.series}
    limits = (stack.source.memory_limit / 3 for stack in contents.fields.values())
    if contents.nbytes() <= min([LARGEST_V5_BYTES, *limits]):
        from scipy.io import savemat

        fields = {
            n: np.asarray(stack, _stored(stack.dtype)) for n, stack in contents.fields.items()
        }
        with open(path, "wb") as file:
            savemat(file, fields | small, oned_as="column")
    else:
        _write_v73(contents, small, path)


def _stored(dtype: np.dtype) -> np.dtype:
    return np.dtype(np.float32) if dtype == np.float16 else dtype


class _BehindHeader(io.BufferedWriter):
    """Counts from the end of MATLAB's header, where HDF5 looks for its own.

    With a declared user block, versions of HDF5 would differ on where they say a chunk lies.
    """

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        return super().seek(offset + _USER_BLOCK_BYTES, whence)

    def truncate(self, size: int | None = None, /) -> int:
        return super().truncate(size and size + _USER_BLOCK_BYTES)


def _write_v73(contents: Contents, small: dict[str, Any], path: Path) -> None:
    with _BehindHeader(io.FileIO(path, "w")) as file:
        with hdf5_frame(file) as frame:
            places = {name: _reserve(frame, name, stack) for name, stack in contents.fields.items()}
            for name, value in small.items():
                _add(frame, name, value)
        for name, stack in contents.fields.items():
            per_chunk = _frames_a_chunk(stack)
            chunk_bytes = per_chunk * stack.nbytes // len(stack)
            whole_chunks = chunk_bytes * max(1, stack.affordable(_BLOCK_BYTES) // chunk_bytes)
            for span, block in saved_blocks(stack, name, whole_chunks):
                for first in range(0, len(block), per_chunk):
                    chunk = np.zeros((*stack.shape[:0:-1], per_chunk), _stored(stack.dtype))
                    piece = block[first : first + per_chunk]
                    chunk[..., : len(piece)] = piece.T
                    file.seek(places[name][span.start + first])
                    file.write(chunk.data)
        file.seek(-_USER_BLOCK_BYTES)
        file.write(_V73_HEADER + _V73_VERSION)


def _frames_a_chunk(stack: Stack) -> int:
    """Time varies fastest in MATLAB's order, so chunks keep a snapshot's values together."""
    return min(len(stack), max(1, _CHUNK_BYTES * len(stack) // stack.nbytes))


def _reserve(frame: h5py.File, name: str, stack: Stack) -> dict[int, int]:
    """Where each chunk goes in the file, by the number of its first snapshot."""
    dtype, places = _stored(stack.dtype), {}
    chunks = (*stack.shape[:0:-1], _frames_a_chunk(stack))
    reserve(frame, name, stack.shape[::-1], _without_bool(dtype), chunks=chunks)
    _name_class(frame[name], dtype)

    def note(chunk: Any) -> None:
        places[chunk.chunk_offset[-1]] = chunk.byte_offset

    frame[name].id.chunk_iter(note)
    return places


def _add(frame: h5py.File, name: str, value: object) -> None:
    if isinstance(value, str):
        frame[name] = np.frombuffer(value.encode("utf-16-le"), "<u2")[:, None]
        frame[name].attrs.update(MATLAB_class=np.bytes_("char"), MATLAB_int_decode=np.int32(2))
        return
    array = np.asarray(value)
    array, dtype = array.reshape(-1, 1) if array.ndim < 2 else array, _stored(array.dtype)
    frame[name] = array.T.astype(_without_bool(dtype))
    _name_class(frame[name], dtype)


def _without_bool(dtype: np.dtype) -> np.dtype:
    return np.dtype(np.uint8) if dtype.kind == "b" else dtype


def _name_class(dataset: h5py.Dataset, dtype: np.dtype) -> None:
    dataset.attrs["MATLAB_class"] = np.bytes_(_CLASSES.get(dtype.name, dtype.name))
