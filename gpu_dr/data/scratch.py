"""Snapshots decoded once to a temporary file, and read back in pieces."""

import copy
import os
import sys
import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any, BinaryIO

import numpy as np

from gpu_dr.data.source import FillingSource, Source, as_slice
from gpu_dr.errors import InputError


def read_at(file: BinaryIO, offset: int, out: np.ndarray) -> None:
    """Fill a contiguous array with the bytes at `offset`. The file's position is then unknown."""
    rest = out.data.cast("B")
    while rest.nbytes:
        if sys.platform == "linux":  # one call, which threads can make side by side
            count = os.preadv(file.fileno(), [rest], offset)
        else:
            file.seek(offset)
            count = file.readinto(rest)  # type: ignore[attr-defined]
        if not count:
            raise InputError(
                f"{file.name} is truncated: it ends before its data does. "
                "Copy it again from its source."
            )
        rest, offset = rest[count:], offset + count


class ScratchSource(FillingSource):
    """Snapshots in a file without a name, which the system deletes however the process ends.

    Another process cannot open it, so it pickles as `original`, from which it is to be filled.
    """

    cheap_points = True

    def __init__(self, original: Source) -> None:
        self.original, self.shape, self.dtype = original, original.shape, original.dtype
        self._file: Any = tempfile.TemporaryFile(prefix="gpu_dr-")  # noqa: SIM115
        self._position_lock = threading.Lock()
        weakref.finalize(self, self._file.raw.close)

    def __reduce__(self) -> tuple[Any, ...]:
        return copy.copy, (self.original,)

    def append(self, rows: np.ndarray) -> None:
        self._file.write(np.ascontiguousarray(rows).data)  # unlike `tofile`, it reports a full disk
        self._file.flush()

    def read_into(self, out: np.ndarray, frames: np.ndarray, points: slice) -> None:
        for start, piece in _pieces(out, frames, points, self.n_points):
            with nullcontext() if sys.platform == "linux" else self._position_lock:
                read_at(self._file, start, piece)


def _pieces(
    out: np.ndarray, frames: np.ndarray, points: slice, n_points: int
) -> Iterator[tuple[int, np.ndarray]]:
    """The bytes of `out` that lie together in the file, each with the place where they start."""
    run = as_slice(frames)
    whole_rows = out.shape[1] == n_points and out.flags.c_contiguous
    in_one_piece = run is not None and run.step == 1 and whole_rows
    for frame, piece in [(frames[0], out)] if in_one_piece else zip(frames, out, strict=True):
        yield (int(frame) * n_points + points.start) * out.itemsize, piece.view(np.uint8)
