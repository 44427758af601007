"""Writing HDF5 without letting the library near the disk.

HDF5 holds small writes back until an object is closed, where h5py can only print an error. On a
full disk that leaves holes in a file that seems whole. So the library lays out its records in
memory, and all bytes reach the disk through plain writes, which raise.
"""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import h5py
import numpy as np


@contextmanager
def hdf5_frame(file: BinaryIO, **options: Any) -> Iterator[h5py.File]:
    """Yield an HDF5 file in memory, which is copied to `file` but for the room it `reserve`s."""
    sketch = _Sketch()
    with h5py.File(sketch, "w", **options) as frame:
        yield frame
    file.truncate(sketch.size)
    for start, data in sketch.writes:
        file.seek(start)
        file.write(data)


def reserve(
    group: h5py.Group, name: str, shape: tuple[int, ...], dtype: Any, **options: Any
) -> int:
    """Add a dataset, and return where to write its values, in C order, once the frame is closed.

    `options` go to `create_dataset`. With `chunks`, ask the dataset where each chunk lies.
    """
    plan = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    plan.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    plan.set_fill_time(h5py.h5d.FILL_TIME_NEVER)
    dataset = group.create_dataset(name, shape, np.dtype(dtype), dcpl=plan, **options)
    return int(dataset.id.get_offset() or 0) if dataset.size else 0


class _Sketch(io.RawIOBase):
    """A file in memory that holds only what was written to it."""

    def __init__(self) -> None:
        self.writes: list[tuple[int, bytes]] = []
        self.size = self._at = 0

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._at = offset + (0, self._at, self.size)[whence]
        return self._at

    def write(self, data: Any) -> int:
        self.writes.append((self._at, data := bytes(data)))
        self.size = max(self.size, self.seek(len(data), io.SEEK_CUR))
        return len(data)

    def readinto(self, buffer: Any) -> int:
        first, content = self._at, bytearray(len(buffer))
        for start, data in self.writes:
            if overlap := data[max(first - start, 0) : max(first + len(content) - start, 0)]:
                at = max(start - first, 0)
                content[at : at + len(overlap)] = overlap
        memoryview(buffer).cast("B")[:] = content
        self._at += len(content)
        return len(content)

    def truncate(self, size: int | None = None) -> int:
        self.size = self._at if size is None else size
        return self.size


def fixed(value: str | float) -> np.ndarray | float:
    """Text of variable length lies in a heap, where one flipped byte can hang every reader."""
    if not isinstance(value, str):
        return value
    return np.array(text := value.encode(), h5py.string_dtype(length=len(text)))
