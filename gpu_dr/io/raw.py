"""Snapshots stored back to back in a file, as in .npy and contiguous HDF5."""

import os
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from gpu_dr.errors import InputError
from gpu_dr.io.damage import check_claim, check_same_size
from gpu_dr.io.source import FillingSource, as_slice


def read_at(file: BinaryIO, offset: int, out: np.ndarray) -> None:
    """Fill a contiguous array with the bytes at `offset`."""
    file.seek(offset)
    rest = out.data.cast("B")
    while rest.nbytes:
        if not (count := file.readinto(rest)):  # type: ignore[attr-defined]
            raise InputError(
                f"{file.name} is truncated: it ends before its data does. "
                "Copy it again from its source."
            )
        rest = rest[count:]


class RawSource(FillingSource):
    """Reads with plain calls, so no file stays open and a shrunken file is an error."""

    cheap_points = True

    def __init__(self, path: Path, offset: int, shape: tuple[int, ...], dtype: Any) -> None:
        self.path, self.offset, self.shape = Path(path).absolute(), offset, tuple(shape)
        self._stored_dtype = np.dtype(dtype)
        self.dtype = self._stored_dtype.newbyteorder("=")
        claimed = offset + self.shape[0] * self.n_points * self.dtype.itemsize
        self._file_bytes = self.path.stat().st_size
        check_claim(path, claimed, self._file_bytes)

    def files(self) -> list[Path]:
        return [self.path]

    def read_into(self, out: np.ndarray, frames: np.ndarray, points: slice) -> None:
        run = as_slice(frames)
        whole_rows = out.shape[1] == self.n_points and out.flags.c_contiguous
        in_one_piece = run is not None and run.step == 1 and whole_rows
        pieces = [(frames[0], out)] if in_one_piece else zip(frames, out, strict=True)
        with open(self.path, "rb", buffering=0) as file:
            check_same_size(self.path, self._file_bytes, os.fstat(file.fileno()).st_size)
            for frame, piece in pieces:
                start = int(frame) * self.n_points + points.start
                read_at(file, self.offset + start * self.dtype.itemsize, piece.view(np.uint8))
        if not self._stored_dtype.isnative:
            out[...] = out.view(self._stored_dtype)
