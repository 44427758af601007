"""The lazy result: frames less their background, or the background alone."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpu_dr.backend.arrays import Array, copy_into
from gpu_dr.backend.device import Device
from gpu_dr.backend.threads import spans
from gpu_dr.background.lasers import Laser
from gpu_dr.background.tracks import Track
from gpu_dr.data.planner import block_bytes
from gpu_dr.data.source import WrappingSource, as_slice, new_block
from gpu_dr.data.stack import Stack

_MOST_AT_ONCE = 32  # snapshots


class Separated(WrappingSource):
    """Frames less their background, or that alone. They are saved under the frames' names."""

    def __init__(
        self,
        images: Stack,
        tracks: Sequence[tuple[Laser, Track]],
        device: Device,
        dtype: Any,
        *,
        subtract: bool,
        recipe: str,
    ) -> None:
        super().__init__(images.source)
        self.tracks, self.device, self.subtract, self.recipe = tracks, device, subtract, recipe
        self.dtype = np.dtype(dtype)
        self.cheap_points = self.in_memory = False
        self.on_gpu = self.inner.on_gpu and device.is_gpu
        snapshot_bytes = self.n_points * (images.dtype.itemsize + self.dtype.itemsize)
        self._at_once = min(_MOST_AT_ONCE, block_bytes(device) // snapshot_bytes)
        self.memory_limit = device.memory_limit

    def fingerprint(self) -> str:
        return f"{self.inner.fingerprint()} {self.recipe} {self.subtract} {self.dtype}"

    def read(self, frames: np.ndarray, points: slice) -> Array:
        allocate = self.device.xp.empty if self.on_gpu else new_block
        out = allocate((len(frames), points.stop - points.start), self.dtype)
        self.read_into(out, frames, points)
        return out

    def read_into(self, out: Array, frames: np.ndarray, points: slice) -> None:
        in_place = not self.device.is_gpu and out.shape[1] == self.n_points
        for span in spans(len(frames), self._at_once):
            shape = span.stop - span.start, self.n_points
            whole = out[span] if in_place else self.device.xp.empty(shape, self.dtype)
            self._fill(whole, frames[span])
            if not in_place:
                copy_into(out[span], whole[:, points])

    def _fill(self, out: Array, frames: np.ndarray) -> None:
        block = self.device.put(self.inner.read(frames, slice(0, self.n_points)))
        for laser, track in self.tracks:
            own = np.flatnonzero(frames % laser.step == laser.first)
            for run in track.runs(frames[own] // laser.step) if len(own) else ():
                for rows in _slices(own[run]):
                    place, numbers = (rows, laser.points), frames[rows] // laser.step
                    track.separate(block[place], numbers, out[place], self.subtract)


def _slices(rows: np.ndarray) -> list[slice]:
    """Slices give views, which can be written to."""
    together = as_slice(rows)
    return [together] if together else [slice(row, row + 1) for row in rows.tolist()]
