"""A few pixels that stand for the whole frame where only time matters."""

import functools

import numpy as np

from gpu_dr.backend.arrays import Array, array_module, to_host, working_dtype
from gpu_dr.backend.device import Device
from gpu_dr.backend.passes import Part
from gpu_dr.io.stack import Stack
from gpu_dr.workflows.background.pixel_passes import over_frames

_PROBES = 2**14


def spread(length: int, count: int) -> np.ndarray:
    """Up to `count` indices from first to last, unevenly spaced lest a regular pattern alias."""
    if length <= count:
        return np.arange(length)
    edges = np.arange(count + 1) * length // count
    chosen = np.random.default_rng(0).integers(edges[:-1], edges[1:])
    chosen[[0, -1]] = 0, length - 1
    return chosen


def choose_probes(frames: Stack, shape: tuple[int, ...], device: Device) -> tuple[Array, float]:
    """Flat indices of the probes, and the largest value in the frames.

    Half are spread over the image. The others are the brightest pixel of each cell of a grid,
    so that no thin reflection is missed.
    """
    total, peaks = device.xp.zeros(frames.n_points, working_dtype(frames.dtype)), []

    def add(_: Part, result: tuple[Array, float]) -> None:
        total[...] += result[0]
        peaks.append(result[1])

    over_frames("find bright pixels", _sum_and_peak, frames, device, add)
    probes = spread(frames.n_points, _PROBES)
    if len(probes) < frames.n_points:
        probes = np.union1d(probes[::2], _brightest(to_host(total).reshape(shape)))
    return device.put(probes), max(peaks)


def read_pixels(frames: Stack, pixels: Array, device: Device) -> Array:
    """The history of these pixels, `(frames, pixels)`."""
    histories = device.xp.empty((len(frames), len(pixels)), frames.dtype)

    def keep(part: Part, rows: Array) -> None:
        histories[part.frames] = rows

    over_frames("read probes", functools.partial(_take, pixels), frames, device, keep)
    return histories


def _sum_and_peak(block: Array) -> tuple[Array, float]:
    xp = array_module(block)
    if block.dtype.kind == "f":
        block = xp.where(xp.isfinite(block), block, 0)
    return block.sum(axis=0, dtype=working_dtype(block.dtype)), float(block.max())


def _take(pixels: Array, block: Array) -> Array:
    return block.take(pixels, axis=1)


def _brightest(image: np.ndarray) -> np.ndarray:
    side = int(np.ceil(np.sqrt(2 * image.size / _PROBES)))
    margins = [(0, -length % side) for length in image.shape]
    padded = np.pad(image, margins, constant_values=-np.inf)
    cells = padded.reshape(-1, side, padded.shape[1] // side, side).swapaxes(1, 2)
    down, across = np.divmod(cells.reshape(*cells.shape[:2], -1).argmax(axis=2), side)
    rows, columns = np.indices(down.shape) * side
    return ((rows + down) * image.shape[1] + columns + across).ravel()
