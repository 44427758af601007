"""A few pixels that stand for the whole frame where only time matters."""

import functools

import numpy as np

from gpu_dr.backend.arrays import Array, array_module, to_device_of, to_host, working_dtype
from gpu_dr.backend.device import Device, select_device
from gpu_dr.backend.threads import spans
from gpu_dr.background.pixel_fit import gapless
from gpu_dr.background.pixel_passes import over_frames
from gpu_dr.data.passes import Part
from gpu_dr.data.stack import Stack

_PROBES = 2**14
_BYTES_A_SAMPLE = 20  # while its gaps are filled
_SIDES = np.array([(0, 5), (4, 4), (5, 0), (4, -4)])  # rows and columns away: just past a particle
SHORT_LINES = np.stack([_SIDES, -_SIDES], axis=1)
_AT_ONCE = 2**18  # pixels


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
    xp = device.xp
    total, peak = xp.zeros((2, frames.n_points), _sum_dtype(frames.dtype))

    def add(_: Part, result: tuple[Array, Array]) -> None:
        xp.add(total, result[0], out=total)
        xp.maximum(peak, result[1], out=peak)

    over_frames("find bright pixels", _sum_and_peak, frames, device, add)
    probes = spread(frames.n_points, _PROBES)
    if len(probes) < frames.n_points:
        lasting = to_host(total - peak).reshape(shape)  # one bright particle is no reflection
        probes = np.union1d(probes[::2], _brightest(lasting))
    return device.put(probes), float(peak.max())


def device_for(n_samples: int, copies: int, device: Device) -> Device:
    """A GPU works on all the probes at once, so one with too little room leaves them to the CPU."""
    fits = 2 * 8 * copies * n_samples <= device.spare
    return select_device("cpu") if device.is_gpu and not fits else device


def read_pixels(frames: Stack, pixels: Array, device: Device) -> Array:
    """The history of these pixels, `(frames, pixels)`."""
    histories = device.xp.empty((len(frames), len(pixels)), frames.dtype)

    def keep(part: Part, rows: Array) -> None:
        histories[part.frames] = rows

    over_frames("read probes", functools.partial(_take, pixels), frames, device, keep)
    return histories


def extended_light(
    frames: Stack,
    shape: tuple[int, ...],
    probes: Array,
    device: Device,
    lines: np.ndarray = SHORT_LINES,
) -> Array:
    """The light at the probes that also lies to both sides of them, in some direction.

    That is all of a line or a patch, and little of a particle. `lines` are `(directions, points)`
    offsets in rows and columns.
    """
    at_once = min(_AT_ONCE, device.spare // (2 * (len(frames) * _BYTES_A_SAMPLE + 32)))
    parts = spans(len(probes), at_once // (1 + lines.size // 2))
    found = [_extended(frames, shape, probes[part], device, lines) for part in parts]
    return device.xp.concatenate(found, axis=1)


def _extended(
    frames: Stack, shape: tuple[int, ...], probes: Array, device: Device, lines: np.ndarray
) -> Array:
    xp, (height, width) = device.xp, shape
    down, across = xp.asarray([(0, 0), *lines.reshape(-1, 2).tolist()]).T[:, :, None]
    rows, columns = probes // width + down, probes % width + across
    pixels = rows.clip(0, height - 1) * width + columns.clip(0, width - 1)
    light = read_pixels(frames, pixels.ravel(), device)
    if light.dtype.kind != "u":
        light = gapless(light)
    light = light.reshape(len(frames), *pixels.shape)
    lasting = light.min(axis=0)
    light -= lasting
    around = light[:, 1:].reshape(len(frames), *lines.shape[:2], -1).min(axis=2).max(axis=1)
    return xp.minimum(around, light[:, 0]) + lasting[0]


def extended_shares(vectors: np.ndarray, samples: Array, extended: Array) -> np.ndarray:
    """For each temporal mode, the share of its pattern in `samples` that `extended` has too."""
    rows = to_device_of(samples, vectors.T, working_dtype(samples.dtype))
    whole, part = (to_host(rows @ each).astype(np.float64) for each in (samples, extended))
    return (whole * part).sum(axis=1) / np.maximum((whole**2).sum(axis=1), np.finfo(float).tiny)


def _sum_and_peak(block: Array) -> tuple[Array, Array]:
    xp = array_module(block)
    if block.dtype.kind == "f":
        block = xp.where(xp.isfinite(block), block, 0)
    return block.sum(axis=0, dtype=_sum_dtype(block.dtype)), block.max(axis=0)


def _sum_dtype(dtype: np.dtype) -> np.dtype:
    """Wide enough that the order of the sum, and so the size of the blocks, moves no probe."""
    return np.dtype(np.float64) if dtype.kind == "f" else working_dtype(dtype)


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
