"""Snapshots stored back to back in a file, as in .npy and contiguous HDF5."""

from pathlib import Path
from typing import Any

import numpy as np

from gpu_dr.errors import InputError
from gpu_dr.io.source import Source, as_slice


class RawSource(Source):
    """Reads with plain calls, so no file stays open and a shrunken file is an error."""

    cheap_points = True

    def __init__(self, path: Path, offset: int, shape: tuple[int, ...], dtype: Any) -> None:
        self.path, self.offset, self.shape = Path(path).absolute(), offset, tuple(shape)
        self._stored_dtype = np.dtype(dtype)
        self.dtype = self._stored_dtype.newbyteorder("=")
        claimed = offset + self.shape[0] * self.n_points * self.dtype.itemsize
        if claimed > (size := self.path.stat().st_size):
            raise InputError(
                f"{path} is truncated: its header claims {claimed:,} bytes, but it holds "
                f"{size:,}. Copy it again from its source."
            )

    def files(self) -> list[Path]:
        return [self.path]

    def read(self, frames: np.ndarray, points: slice) -> np.ndarray:
        block = np.empty((len(frames), points.stop - points.start), self._stored_dtype)
        run = as_slice(frames)
        in_one_piece = run is not None and run.step == 1 and block.shape[1] == self.n_points
        pieces = [(frames[0], block)] if in_one_piece else zip(frames, block, strict=True)
        with open(self.path, "rb") as file:
            for frame, piece in pieces:
                start = int(frame) * self.n_points + points.start
                file.seek(self.offset + start * self.dtype.itemsize)
                if file.readinto(piece.reshape(-1).view(np.uint8).data) != piece.nbytes:
                    raise InputError(f"{self.path} shrank while it was read. Load it again.")
        return block.astype(self.dtype, copy=False)
