"""The lazy result: frames less their background, or the background alone."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpu_dr.backend.arrays import Array, array_module, beside, to_host
from gpu_dr.backend.device import Device
from gpu_dr.backend.threads import spans
from gpu_dr.io.source import WrappingSource, as_slice
from gpu_dr.io.stack import Stack
from gpu_dr.workflows.background.estimate import Light, tiles
from gpu_dr.workflows.background.lasers import Laser
from gpu_dr.workflows.background.tracks import Track

_FRAMES_AT_ONCE = 32


class Separated(WrappingSource):
    """Stands for the frames that it is made from, and is saved under their names."""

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

    def fingerprint(self) -> str:
        return f"{self.inner.fingerprint()} {self.recipe} {self.subtract} {self.dtype}"

    def read(self, frames: np.ndarray, points: slice) -> Array:
        out = self.device.xp.empty((len(frames), self.n_points), self.dtype)
        self._fill(out, frames)
        return out[:, points] if self.on_gpu else to_host(out[:, points])

    def read_into(self, out: np.ndarray, frames: np.ndarray, points: slice) -> None:
        if self.device.is_gpu or out.shape[1] != self.n_points:
            super().read_into(out, frames, points)
        else:
            self._fill(out, frames)

    def _fill(self, out: Array, frames: np.ndarray) -> None:
        for span in spans(len(frames), _FRAMES_AT_ONCE):
            block = self.device.put(self.inner.read(frames[span], slice(0, self.n_points)))
            for laser, track in self.tracks:
                own = np.flatnonzero(frames[span] % laser.step == laser.first)
                numbers = frames[span][own] // laser.step
                for run in track.runs(numbers) if len(own) else ():
                    rows = as_slice(own[run]) or beside(block, own[run])
                    images = block[rows, laser.points]
                    self._write(images, track.light(images, numbers[run]), out[span], rows, laser)

    def _write(self, images: Array, light: Light, out: Array, rows: Any, laser: Laser) -> None:
        xp, target = array_module(images), out[:, laser.points]
        for pixels in tiles(images):
            values = light(pixels)
            if self.subtract:
                xp.subtract(images[:, pixels], values, out=values)
            if self.dtype.kind != "f":
                if images.dtype.kind == "f":
                    values[xp.isnan(values)] = 0
                xp.rint(values.clip(*_limits(self.dtype, values.dtype), out=values), out=values)
            target[rows, pixels] = values


@functools.cache
def _limits(integer: np.dtype, real: np.dtype) -> tuple[float, float]:
    """The range of `integer`, narrowed where its top would round up in `real` and wrap."""
    low, high = np.iinfo(integer).min, np.iinfo(integer).max
    top = real.type(high)
    return float(low), float(top if int(top) <= high else np.nextafter(top, real.type(0)))
