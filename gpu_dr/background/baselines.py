"""The backgrounds that PIV programs offer: each pixel's minimum, mean or median in time."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from gpu_dr.backend.arrays import Array, array_module, working_dtype
from gpu_dr.backend.device import Device
from gpu_dr.background import pixel_passes
from gpu_dr.background.estimate import Modes
from gpu_dr.data.planner import cache_for_passes
from gpu_dr.data.stack import Stack
from gpu_dr.io.stored.state_check import Numbers


@dataclass(eq=False, kw_only=True)
class StillImage(Modes):
    form: ClassVar = {"modes": Numbers("f", "1 pixels", gaps=True)}

    def strengths(self, images: Array) -> Array:
        return array_module(images).ones((len(images), 1))


def fit_still(method: str, frames: Stack, device: Device) -> StillImage:
    real, name = working_dtype(frames.dtype), f"{method} image"
    if method == "min":
        image = pixel_passes.fold_frames(name, least, "fmin", frames, device)
    elif method == "mean":
        image = _quotient(*pixel_passes.fold_frames(name, _sum_and_count, "add", frames, device))
    else:
        image = device.xp.empty(frames.n_points, real)
        frames = cache_for_passes(frames, device)
        tile = device.sizes.median_samples // len(frames)
        pixel_passes.over_pixels(name, _median, frames, device, image, tile, 3 * real.itemsize)
    return StillImage(modes=image.astype(real)[None])


def least(block: Array) -> Array:
    """Like the other statistics it passes over what is not finite, and is NaN if all is."""
    if block.dtype.kind != "f":
        return block.min(axis=0)
    xp = array_module(block)
    image = xp.where(xp.isfinite(block), block, np.inf).min(axis=0)
    return xp.where(xp.isinf(image), np.nan, image)


def _sum_and_count(block: Array) -> Array:
    xp = array_module(block)
    result = xp.empty((2, block.shape[1]))
    if block.dtype.kind == "f":
        valid = xp.isfinite(block)
        result[0], result[1] = xp.where(valid, block, 0).sum(0, np.float64), valid.sum(axis=0)
    else:
        result[0], result[1] = block.sum(axis=0, dtype=np.float64), len(block)
    return result


def _quotient(total: Array, count: Array) -> Array:
    return total / array_module(count).where(count > 0, count, np.nan)


def _mean(block: Array) -> Array:
    return _quotient(*_sum_and_count(block))


def _median(block: Array) -> Array:
    """By sorting rows of floats, which is vectorised and puts NaN last."""
    xp = array_module(block)
    histories = block.T.astype(working_dtype(block.dtype), order="C")
    if block.dtype.kind == "f":
        histories = xp.where(xp.isinf(histories), np.nan, histories)
    histories.sort(axis=1)
    if block.dtype.kind != "f":
        return (histories[:, (len(block) - 1) // 2] + histories[:, len(block) // 2]) / 2
    counts, pixels = (~xp.isnan(histories)).sum(axis=1), xp.arange(len(histories))
    return (histories[pixels, xp.maximum(counts - 1, 0) // 2] + histories[pixels, counts // 2]) / 2


STATISTICS = {"min": least, "mean": _mean, "median": _median}
