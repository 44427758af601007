"""A minimum, mean or median over the frames around each frame."""

import itertools
from collections.abc import Iterator

import numpy as np

from gpu_dr.backend.arrays import Array, array_module, working_dtype
from gpu_dr.backend.device import Device
from gpu_dr.backend.threads import spans
from gpu_dr.background import baselines
from gpu_dr.background.mode_sums import pixel_tiles, store_less
from gpu_dr.background.tracks import split_where
from gpu_dr.data.planner import block_bytes, cache_for_passes
from gpu_dr.data.stack import Stack

_BAND_BYTES = 2**25
_WORKING_BYTES = 8  # for each sample of a band, beside the sample


class Sliding:
    """The window is centred on its frame, or is the first or the last that the recording has."""

    def __init__(self, method: str, frames: Stack, window: int, device: Device) -> None:
        self.method, self.window, self.device = method, min(window, len(frames)), device
        self.frames = frames if frames.source.cheap_points else cache_for_passes(frames, device)
        self._band_samples = min(
            _BAND_BYTES // frames.dtype.itemsize,
            block_bytes(device) // (frames.dtype.itemsize + _WORKING_BYTES),
        )

    def runs(self, frames: np.ndarray) -> Iterator[slice]:
        return split_where(np.abs(np.diff(frames)) > self.window // 2)

    def separate(self, images: Array, frames: np.ndarray, out: Array, subtract: bool) -> None:
        starts = (frames - self.window // 2).clip(0, len(self.frames) - self.window)
        needed = slice(int(starts.min()), int(starts.max()) + self.window)
        firsts, which = np.unique(starts - needed.start, return_inverse=True)
        which = self.device.put(which)
        for band in spans(images.shape[1], self._band_samples // (needed.stop - needed.start)):
            near = self.device.put(self.frames.read(needed, band))
            for pixels in pixel_tiles(near):
                light = self._statistics(near[:, pixels], firsts.tolist())[which]
                minuend = images[:, band][:, pixels] if subtract else None
                store_less(out[:, band][:, pixels], minuend, light)

    def _statistics(self, near: Array, firsts: list[int]) -> Array:
        """An image for each window. The minimum and the mean share the work of their overlaps."""
        xp, window = array_module(near), self.window
        if self.method == "min" and firsts[-1] < window:
            shared = baselines.least(near[firsts[-1] : window])[None]
            edges = ((near[at : firsts[-1]], shared, near[window : at + window]) for at in firsts)
            images = [baselines.least(xp.concatenate(parts)) for parts in edges]
        elif self.method == "mean" and near.dtype.kind != "f":  # whole numbers add up exactly
            totals = [near[:window].sum(axis=0, dtype=np.float64)]
            for before, at in itertools.pairwise(firsts):
                gained = near[before + window : at + window].sum(axis=0, dtype=np.float64)
                totals.append(totals[-1] + gained - near[before:at].sum(axis=0, dtype=np.float64))
            images = [total / window for total in totals]
        else:
            statistic = baselines.STATISTICS[self.method]
            images = [statistic(near[at : at + window]) for at in firsts]
        return xp.stack(images).astype(working_dtype(near.dtype))
