"""The backgrounds that PIV programs offer: each pixel's minimum, mean or median in time."""

import functools
from dataclasses import dataclass

import numpy as np

from gpu_dr.backend.arrays import Array, array_module, working_dtype
from gpu_dr.backend.device import Device
from gpu_dr.io.stack import Stack
from gpu_dr.ops.staging import stage_for_passes
from gpu_dr.workflows.background import pixel_passes
from gpu_dr.workflows.background.estimate import Light, Modes

STATISTICS = ("min", "mean", "median")
_MEDIAN_SAMPLES = 2**18  # at once


@dataclass(eq=False, kw_only=True)
class StillImage(Modes):
    def strengths(self, block: Array) -> Array:
        return array_module(block).ones((len(block), 1))


def fit_still(method: str, frames: Stack, device: Device) -> StillImage:
    real, name = working_dtype(frames.dtype), f"{method} image"
    if method == "min":
        image = pixel_passes.fold_frames(name, _least, "fmin", frames, device)
    elif method == "mean":
        total, count = pixel_passes.fold_frames(name, _sum_and_count, "add", frames, device)
        image = total / device.xp.maximum(count, 1)
    else:
        image = device.xp.empty(frames.n_points, real)
        frames = stage_for_passes(frames, device)
        tile = _MEDIAN_SAMPLES * (64 if device.is_gpu else 1) // len(frames)
        pixel_passes.over_pixels(name, _median, frames, device, image, tile, 3 * real.itemsize)
    return StillImage(modes=image.astype(real)[None])


def sliding_light(
    method: str, frames: Stack, chosen: np.ndarray, window: int, device: Device
) -> Light:
    """The statistic over `window` frames centred on each chosen one, or the first or last such."""
    window = min(window, len(frames))
    starts = (chosen - window // 2).clip(0, len(frames) - window)
    needed = np.unique(starts[:, None] + np.arange(window))
    near = device.put(frames.read(needed))
    firsts = np.searchsorted(needed, starts).tolist()
    statistic = {"min": _least, "mean": _mean, "median": _median}[method]

    def light(pixels: slice) -> Array:
        image = functools.cache(lambda first: statistic(near[first : first + window, pixels]))
        return device.xp.stack([image(first) for first in firsts]).astype(working_dtype(near.dtype))

    return light


def _least(block: Array) -> Array:
    xp = array_module(block)
    return (xp.where(xp.isnan(block), np.inf, block) if block.dtype.kind == "f" else block).min(0)


def _sum_and_count(block: Array) -> Array:
    xp = array_module(block)
    result = xp.empty((2, block.shape[1]))
    if block.dtype.kind == "f":
        result[0], result[1] = xp.nansum(block, 0, np.float64), (~xp.isnan(block)).sum(axis=0)
    else:
        result[0], result[1] = block.sum(axis=0, dtype=np.float64), len(block)
    return result


def _mean(block: Array) -> Array:
    total, count = _sum_and_count(block)
    return total / array_module(block).maximum(count, 1)


def _median(block: Array) -> Array:
    """By sorting rows of floats, which is vectorised and puts NaN last."""
    xp = array_module(block)
    histories = block.T.astype(working_dtype(block.dtype), order="C")
    histories.sort(axis=1)
    if block.dtype.kind != "f":
        return (histories[:, (len(block) - 1) // 2] + histories[:, len(block) // 2]) / 2
    counts, pixels = (~xp.isnan(histories)).sum(axis=1), xp.arange(len(histories))
    return (histories[pixels, xp.maximum(counts - 1, 0) // 2] + histories[pixels, counts // 2]) / 2
