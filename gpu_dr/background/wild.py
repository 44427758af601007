"""Values in float frames that no light can give, such as 9.99e9 or -9999."""

import numpy as np

from gpu_dr.backend.arrays import Array, array_module, to_host
from gpu_dr.backend.device import Device
from gpu_dr.background.pixel_passes import over_frames
from gpu_dr.background.probes import spread
from gpu_dr.data.source import Source, WrappingSource
from gpu_dr.data.stack import Stack

_FRAMES, _PIXELS, _TAIL = 3, 2**16, 1e-3
_BELOW, _ABOVE = 2, 1e4  # times the range of the rest: only light is added


class _Within(WrappingSource):
    def __init__(self, inner: Source, low: float, high: float) -> None:
        super().__init__(inner)
        self.low, self.high = low, high

    def read(self, frames: np.ndarray, points: slice) -> Array:
        block = self.inner.read(frames, points)
        if not block.size or (self.low <= float(block.min()) and float(block.max()) <= self.high):
            return block
        inside = (block >= self.low) & (block <= self.high)
        return array_module(block).where(inside, block, block.dtype.type(np.nan))


def without_wild_values(frames: Stack, device: Device) -> Stack:
    """With NaN in their place, so that they take no part in a fit."""
    if frames.dtype.kind != "f":
        return frames
    every = 1 + frames.n_points // _PIXELS
    rows = [to_host(frames.read(n[None])[0, ::every]) for n in spread(len(frames), _FRAMES)]
    sample = np.concatenate(rows).astype(float)
    if not len(sample := sample[np.isfinite(sample)]):
        return frames
    least, most = np.quantile(sample, [_TAIL, 1 - _TAIL], method="nearest")
    size, limit = max(most - least, abs(most)), float(np.finfo(frames.dtype).max)
    low, high = max(least - _BELOW * size, -limit), min(most + _ABOVE * size, limit)
    if not size:
        return frames
    if frames.source.in_memory:  # a look is cheap, and a bare array has faster paths
        ends: list[np.ndarray] = []
        over_frames("find wild values", _ends, frames, device, lambda _, e: ends.append(to_host(e)))
        if low <= np.min(ends) and np.max(ends) <= high:
            return frames
    return Stack(_Within(frames.source, float(low), float(high)), frames.metadata)


def _ends(block: Array) -> Array:
    xp = array_module(block)
    if not xp.isfinite(ends := xp.stack([block.min(), block.max()])).all():
        ends = _ends(xp.where(xp.isfinite(block), block, 0))
    return ends
