"""The default method: POD's temporal modes, refitted to each pixel without its particles."""

import functools
from dataclasses import dataclass

import numpy as np

from gpu_dr.backend.arrays import Array, array_module, beside, to_host, working_dtype
from gpu_dr.backend.device import Device
from gpu_dr.backend.passes import Part
from gpu_dr.backend.stages import stage
from gpu_dr.backend.threads import map_parallel, spans
from gpu_dr.io.stack import Stack
from gpu_dr.ops import robust_fit as op
from gpu_dr.workflows.background import pixel_passes
from gpu_dr.workflows.background.estimate import Light, Modes
from gpu_dr.workflows.background.rank import ModeChoice, check_mode_count, choose_modes

FITTED_FRAMES = 128  # of a stretch; the others need only their strengths
_PROBES = 2**14  # pixels that stand for the frame where only time matters
_FEWEST_ROUNDS, _MOST_ROUNDS = 3, 6
_LONE_LEVERAGE = 0.8
_SATURATED_SAMPLES = 8  # a largest value that recurs this often is the camera's limit
_RESOLUTION = 1e-6  # of the largest value


@dataclass(eq=False, kw_only=True)
class RobustModes(Modes):
    """Strengths come from the probes, each divided by its noise, by the same robust fit."""

    probes: Array
    weights: Array
    basis: Array  # orthonormal, and spans the weighted modes at the probes
    to_strengths: Array
    typical: Array  # the weighted mean background at the probes, which stands in for a NaN
    floor: float
    ceiling: float
    compiled: bool

    def strengths(self, block: Array) -> Array:
        xp = array_module(block)
        samples = xp.ascontiguousarray(block.take(self.probes, axis=1).T) * self.weights[:, None]
        if block.dtype.kind == "f":
            samples = xp.where(xp.isfinite(samples), samples, self.typical[:, None])
        ceilings = self.ceiling * self.weights
        fit = op.robust_fit(samples, self.basis, ceilings, _RESOLUTION, self.compiled)
        return fit.coefficients.T @ self.to_strengths

    def light(self, block: Array) -> Light:
        unclipped = super().light(block)

        def clipped(pixels: slice) -> Array:
            light = unclipped(pixels)
            return light.clip(self.floor, self.ceiling, out=light)

        return clipped


def fit_robust(frames: Stack, n_components: int | str, device: Device) -> RobustModes:
    frames = pixel_passes.held_if_it_fits(frames[spread(len(frames), FITTED_FRAMES)], device)
    check_mode_count(n_components, len(frames), len(frames) // 2)
    xp, real = device.xp, working_dtype(frames.dtype)
    probes, samples, largest = _probe(frames, device)
    saturates = int((samples == largest).sum()) >= _SATURATED_SAMPLES
    fitter = _Fitter(
        ceiling=largest if saturates else np.inf,
        resolution=_RESOLUTION * (float(xp.abs(samples).max()) or 1),
        compiled=len(frames) * frames.n_points >= op.WORTH_COMPILING,
    )
    with stage("find temporal modes"):
        kept, basis, noise, choice = _temporal_modes(samples, n_components, fitter, device)
    modes = xp.empty((choice.count, frames.n_points), real)
    pixel_passes.over_pixels(
        "refit pixels",
        functools.partial(fitter.coefficients, basis),
        frames[kept],
        device,
        modes,
        op.tile_width(len(kept), device.is_gpu),
        op.COPIES * real.itemsize,
    )
    # No probe may count for more than a typical one: a dead or masked pixel has no noise at all.
    noise = to_host(noise).astype(np.float64)
    lively = noise[noise > 10 * fitter.resolution]
    weights = 1 / np.maximum(noise, np.median(lively if len(lively) else noise))
    at_probes = to_host(modes.take(probes, axis=1)).T
    left, sizes, right = np.linalg.svd(at_probes * weights[:, None], full_matrices=False)
    inverse = np.divide(1, sizes, out=np.zeros_like(sizes), where=sizes > _RESOLUTION * sizes[0])
    return RobustModes(
        choice=choice,
        modes=modes,
        probes=probes,
        weights=weights,
        basis=left,
        to_strengths=inverse[:, None] * right,
        typical=at_probes @ to_host(basis).mean(axis=0) * weights,
        floor=0 if frames.dtype.kind == "u" else -np.inf,
        ceiling=fitter.ceiling,
        compiled=fitter.compiled,
    )


def spread(length: int, count: int) -> np.ndarray:
    """Up to `count` indices from first to last, unevenly spaced lest a flicker alias."""
    if length <= count:
        return np.arange(length)
    edges = np.arange(count + 1) * length // count
    chosen = np.random.default_rng(0).integers(edges[:-1], edges[1:])
    chosen[[0, -1]] = 0, length - 1
    return chosen


@dataclass(frozen=True)
class _Fitter:
    ceiling: float
    resolution: float
    compiled: bool

    def coefficients(self, basis: Array, histories: Array) -> Array:
        return op.robust_fit(_gapless(histories), *self._settings(basis)).coefficients

    def cleaned(self, basis: Array, samples: Array) -> tuple[Array, Array]:
        xp = array_module(samples)
        return op.without_outliers(xp.ascontiguousarray(samples), *self._settings(basis))

    def _settings(self, basis: Array) -> tuple[Array, Array, float, bool]:
        ceilings = array_module(basis).full(len(basis), self.ceiling, basis.dtype)
        return basis, ceilings, self.resolution, self.compiled


def _gapless(histories: Array) -> Array:
    """Floats in which a sample that is not finite takes the mean of its pixel."""
    xp = array_module(histories)
    samples = histories.astype(working_dtype(histories.dtype), order="C")
    if histories.dtype.kind == "f" and not (valid := xp.isfinite(samples)).all():
        counts = xp.maximum(valid.sum(axis=0), 1).astype(samples.dtype)
        return xp.where(valid, samples, xp.where(valid, samples, 0).sum(axis=0) / counts)
    return samples


def _probe(frames: Stack, device: Device) -> tuple[Array, Array, float]:
    """Chosen pixels, their histories, and the largest value in the frames.

    Each cell of the image gives one pixel at random and its brightest, so that a thin
    reflection is not missed.
    """
    xp = device.xp
    total, peaks = xp.zeros(frames.n_points, working_dtype(frames.dtype)), []

    def add(_: Part, result: tuple[Array, float]) -> None:
        total[...] += result[0]
        peaks.append(result[1])

    pixel_passes.over_frames("find bright pixels", _sum_and_peak, frames, device, add)
    probes = xp.asarray(_choose_probes(to_host(total).reshape(frames.shape[1:])))
    samples = xp.empty((len(frames), len(probes)), frames.dtype)

    def keep(part: Part, rows: Array) -> None:
        samples[part.frames] = rows

    pixel_passes.over_frames("read probes", functools.partial(_take, probes), frames, device, keep)
    return probes, _gapless(samples), max(peaks)


def _sum_and_peak(block: Array, _: Part) -> tuple[Array, float]:
    xp = array_module(block)
    if block.dtype.kind == "f":
        block = xp.where(xp.isfinite(block), block, 0)
    return block.sum(axis=0, dtype=working_dtype(block.dtype)), float(block.max())


def _take(probes: Array, block: Array, _: Part) -> Array:
    return block.take(probes, axis=1)


def _choose_probes(image: np.ndarray) -> np.ndarray:
    if image.size <= _PROBES:
        return np.arange(image.size)
    side = int(np.ceil(np.sqrt(2 * image.size / _PROBES)))
    padded = np.pad(
        image, [(0, -length % side) for length in image.shape], "constant", constant_values=-np.inf
    )
    cells = padded.reshape(-1, side, padded.shape[1] // side, side).swapaxes(1, 2)
    down, across = np.divmod(cells.reshape(*cells.shape[:2], -1).argmax(axis=2), side)
    rows, columns = np.indices(down.shape) * side
    brightest = (rows + down) * image.shape[1] + columns + across
    return np.union1d(brightest, spread(image.size, _PROBES // 2))


def _temporal_modes(
    samples: Array, n_components: int | str, fitter: _Fitter, device: Device
) -> tuple[np.ndarray, Array, Array, ModeChoice]:
    """The frames to fit, their temporal modes, each probe's noise, and the choice made.

    Taking the particles out lowers the plateau of the spectrum and uncovers weaker modes, so
    the two steps alternate.
    """
    xp, kept, cleaned, counts = device.xp, np.arange(len(samples)), samples, []
    columns = spans(samples.shape[1], op.tile_width(len(samples), device.is_gpu))
    run = map if device.is_gpu else map_parallel
    while len(counts) < _MOST_ROUNDS:
        wide = cleaned.astype(np.float64)
        energies, vectors = np.linalg.eigh(to_host(wide @ wide.T))
        choice = choose_modes(energies[::-1] / samples.size, n_components)
        leading = vectors[:, ::-1][:, : choice.count]
        # A frame with a mode to itself would be fitted exactly, particles and all.
        common = (leading**2).sum(axis=1) < _LONE_LEVERAGE
        if max(3, 2 * choice.count) <= common.sum() < len(kept):
            rows = beside(samples, np.flatnonzero(common))
            kept, samples, cleaned = kept[common], samples[rows], cleaned[rows]
            continue
        basis = beside(samples, np.ascontiguousarray(leading), samples.dtype)
        counts.append(choice.count)
        if len(counts) >= _FEWEST_ROUNDS and counts[-1] <= counts[-2]:
            break
        pieces = run(functools.partial(fitter.cleaned, basis), [samples[:, c] for c in columns])
        cleaned, noise = (xp.concatenate(each, axis=-1) for each in zip(*pieces, strict=True))
    return kept, basis, noise, choice
