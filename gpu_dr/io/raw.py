"""Snapshots stored back to back in a file, as in .npy and contiguous HDF5."""

import threading
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from gpu_dr.data.scratch import _pieces, read_at
from gpu_dr.data.source import FillingSource
from gpu_dr.io.damage import check_claim, check_unchanged, stamp_of

# Threads that make many short reads at once spend longer handing over the GIL than reading.
_SHORT_READ_BYTES, _in_turn = 2**13, threading.Lock()


class RawSource(FillingSource):
    """Reads with plain calls, so no file stays open and a shrunken file is an error."""

    cheap_points = True

    def __init__(self, path: Path, offset: int, shape: tuple[int, ...], dtype: Any) -> None:
        self.path, self.offset, self.shape = Path(path).absolute(), offset, tuple(shape)
        self._stored_dtype = np.dtype(dtype)
        self.dtype = self._stored_dtype.newbyteorder("=")
        claimed = offset + self.shape[0] * self.n_points * self.dtype.itemsize
        self._stamp = stamp_of(self.path)
        check_claim(path, claimed, self._stamp.size)

    def files(self) -> list[Path]:
        return [self.path]

    def read_into(self, out: np.ndarray, frames: np.ndarray, points: slice) -> None:
        is_scattered = out.shape[1] < self.n_points and out[:1].nbytes < _SHORT_READ_BYTES
        with (
            _in_turn if is_scattered else nullcontext(),
            open(self.path, "rb", buffering=0) as file,
        ):
            check_unchanged(self.path, self._stamp, file.fileno())
            for start, piece in _pieces(out, frames, points, self.n_points):
                read_at(file, self.offset + start, piece)
        if not self._stored_dtype.isnative:
            out[...] = out.view(self._stored_dtype)
