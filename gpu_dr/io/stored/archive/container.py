"""The file: numbered pieces of bytes back to back in HDF5, each under a checksum."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import h5py
import numpy as np
import xxhash

from gpu_dr.errors import InputError
from gpu_dr.io.stored.own_file import (
    FRAME_BYTES,
    is_marked,
    lay_out_own_file,
    open_own_file,
    own_array,
)

VERSION = 2
_COPY_BYTES = 2**18


@dataclass(frozen=True, eq=False)
class Pieces:
    """Reads with plain calls, so no file stays open. A row of `index` is (end, checksum)."""

    path: Path
    offset: int
    index: np.ndarray

    def __len__(self) -> int:
        return len(self.index)

    def read(self, number: int, holds: str) -> bytes:
        start = int(self.index[number - 1, 0]) if number else 0
        end, checksum = map(int, self.index[number])
        with open(self.path, "rb") as file:
            file.seek(self.offset + start)
            data = file.read(end - start)
        if _checksum(data, number) != checksum:
            raise InputError(
                f"{self.path} is damaged, or changed since it was opened: the checksum of "
                f"{holds} is wrong. Restore it from another copy."
            )
        return data


class Draft:
    """Pieces gathered in a scratch file, until they are good enough to become an archive."""

    def __init__(self, path: Path, file: BinaryIO) -> None:
        self._path, self._file = path, file
        self._index: list[tuple[int, int]] = []

    def clear(self) -> None:
        self._file.seek(0)
        self._file.truncate()
        self._index.clear()

    def add(self, data: bytes) -> None:
        self._file.write(data)
        self._index.append((self._file.tell(), _checksum(data, len(self._index))))

    def pieces(self) -> Pieces:
        self._file.flush()
        return Pieces(self._path, 0, np.array(self._index, "<u8"))

    def file_bytes(self) -> int:
        """A close upper bound on the size of the archive."""
        return FRAME_BYTES + 16 * len(self._index) + self._file.tell()

    def publish(self, path: Path) -> None:
        index = self.pieces().index
        arrays = {"index": (index.shape, index.dtype), "payload": ((self._file.tell(),), np.uint8)}
        with open(path, "wb") as file:
            index_at, payload_at = lay_out_own_file(file, "archive", VERSION, arrays)
            file.seek(index_at)
            file.write(index.tobytes())
            file.seek(payload_at)
            self._file.seek(0)
            shutil.copyfileobj(self._file, file, _COPY_BYTES)


@contextmanager
def drafting(path: Path) -> Iterator[Draft]:
    try:
        with open(path, "w+b") as file:
            yield Draft(path, file)
    finally:
        path.unlink(missing_ok=True)


def is_archive(path: str | os.PathLike[str]) -> bool:
    """Whether `path` is a file that says it is an archive, of any version."""
    try:
        with h5py.File(path, "r") as file:
            return is_marked(file, "archive")
    except (OSError, KeyError, TypeError, ValueError, RuntimeError):
        return False


def open_pieces(path: str | os.PathLike[str]) -> Pieces:
    with open_own_file(path, "archive", VERSION) as file:
        index, payload = own_array(file, "index").read(), own_array(file, "payload")
        if index.dtype != "<u8" or index.shape[1:] != (2,):
            raise ValueError("its index is not a table of two columns")
        ends = index[:, 0]
        if (ends[1:] < ends[:-1]).any() or ends[-1] != payload.nbytes:
            raise ValueError("its index does not match its payload")
        return Pieces(payload.path, payload.offset, index)


def _checksum(data: bytes, number: int) -> int:
    return xxhash.xxh3_64_intdigest(data, seed=number)  # the seed exposes pieces out of place
