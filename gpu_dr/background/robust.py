"""The default method: POD's temporal modes, refitted to each pixel without its particles."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from gpu_dr.backend import tuning
from gpu_dr.backend.arrays import Array, array_module, to_device_of, to_host, working_dtype
from gpu_dr.backend.device import Device
from gpu_dr.backend.stages import stage
from gpu_dr.backend.threads import spans
from gpu_dr.background.estimate import Modes
from gpu_dr.background.pixel_fit import REACH, PixelFitter, gapless, without_spots
from gpu_dr.background.pixel_passes import over_pixels
from gpu_dr.background.probes import (
    SHORT_LINES,
    choose_probes,
    device_for,
    extended_light,
    extended_shares,
    read_pixels,
    spread,
)
from gpu_dr.background.rank import (
    ModeChoice,
    check_mode_count,
    choose_modes,
    falling_eigenpairs,
    unrepeated,
)
from gpu_dr.background.robust_fit import WORTH_COMPILING, robust_fit
from gpu_dr.background.slow import LONG_LINES, has_slow_particles, restore_lines
from gpu_dr.data.planner import cache_for_passes
from gpu_dr.data.stack import Stack
from gpu_dr.io.stored.state_check import Numbers, require

FITTED_FRAMES = 128  # of a stretch; the others need only their strengths
_COPIES_OF_THE_PROBES = 6
_FEWEST_ROUNDS, _MOST_ROUNDS = 3, 6
_SATURATED_SAMPLES = 8  # a largest value that recurs this often is the camera's limit
_WILD = 1e4  # times the brightest background
_RESOLUTION = 1e-6  # of the largest value


@dataclass(eq=False, kw_only=True)
class RobustModes(Modes):
    """Strengths come from the probes, each divided by its noise, by the same robust fit."""

    form: ClassVar = {
        "modes": Numbers("f", "modes pixels"),
        "probes": Numbers("i", "probes", below="pixels"),
        "weights": Numbers("f", "probes"),
        "basis": Numbers("f", "probes vectors"),
        "to_strengths": Numbers("f", "vectors modes"),
        "typical": Numbers("f", "probes"),
        "compiled": bool,
    }
    probes: Array
    weights: Array
    basis: Array  # orthonormal, and spans the weighted modes at the probes
    to_strengths: Array
    typical: Array  # the weighted mean background at the probes, which stands in for a NaN
    compiled: bool

    def strengths(self, images: Array) -> Array:
        xp = array_module(images)
        samples = images.take(self.probes, axis=1) * self.weights
        if images.dtype.kind == "f":
            usable = xp.abs(samples - self.typical) < _WILD * (1 + xp.abs(self.typical).max())
            samples = xp.where(usable, samples, self.typical)
        ceilings = self.ceiling * self.weights
        fit = robust_fit(samples.T, self.basis, ceilings, _RESOLUTION, compiled=self.compiled)
        return fit.coefficients.T @ self.to_strengths

    @classmethod
    def restored(cls, values: dict[str, Any], n_pixels: int) -> Self:
        usable = values["weights"].dtype in (np.float32, np.float64) and values["basis"].size
        require(usable, "probes")
        return super().restored(values, n_pixels)


def fit_robust(frames: Stack, n_components: int | str, device: Device) -> RobustModes:
    frames = frames[spread(len(frames), FITTED_FRAMES)]
    check_mode_count(n_components, len(frames), len(frames) // 2)
    shape, frames = frames.shape[1:], cache_for_passes(frames, device)
    xp, real = device.xp, working_dtype(frames.dtype)
    probes, largest = choose_probes(frames, shape, device)
    where = device_for(len(frames) * len(probes), _COPIES_OF_THE_PROBES, device)
    histories = read_pixels(frames, where.put(probes), where)
    distinct = unrepeated([row.tobytes() for row in to_host(histories)], n_components)
    frames, histories = frames[distinct], histories[where.put(distinct)]
    compiled = len(frames) * frames.n_points >= WORTH_COMPILING
    # Array products round by the size of the block, which only float64 keeps out of the result.
    samples = gapless(histories).astype(real if compiled else np.float64)
    saturates = int((samples == largest).sum()) >= _SATURATED_SAMPLES
    guess = functools.cache(lambda: _guess_at(where.put(probes), frames, where))
    slow = has_slow_particles(samples, guess)
    lines = LONG_LINES[::2] if slow else SHORT_LINES
    extended = functools.cache(
        lambda: extended_light(frames, shape, where.put(probes), where, lines)
    )
    make_fitter = functools.partial(
        PixelFitter,
        ceiling=largest if saturates else np.inf,
        resolution=_RESOLUTION * (float(abs(samples).max()) or 1),
        compiled=compiled,
        slow=slow,
    )
    with stage("find temporal modes"):
        fitter, noise, choice = _temporal_modes(
            samples, extended if slow else guess, extended, n_components, make_fitter, where
        )
    fitter = replace(fitter, basis=device.put(fitter.basis))
    at_probes = 8 * (choice.count + 12) * len(probes) * device.is_gpu  # to find a frame's strengths
    n_rows = choice.count * (1 + slow)
    n_bytes = (n_rows + slow) * frames.n_points * real.itemsize + at_probes
    device.require(n_bytes, "The modes", "crop the frames")
    modes = xp.empty((n_rows, frames.n_points), real)
    reach = REACH * fitter.needs_guess
    refit = functools.partial(fitter.coefficients, fitter.needs_guess)
    tile = device.sizes.refit_pixels
    over_pixels("refit pixels", refit, frames, device, modes, tile, 6 * samples.itemsize, reach)
    if slow:
        modes, disputed = modes[: choice.count], modes[choice.count :]
        if choice.count > 1:
            restore_lines(modes, disputed, shape)
        modes = modes.copy()
    return RobustModes(
        choice=choice,
        modes=modes,
        probes=probes,
        floor=0 if frames.dtype.kind == "u" else -np.inf,
        ceiling=fitter.ceiling,
        compiled=compiled,
        **_probe_system(to_host(modes.take(probes, axis=1)).T, to_host(noise), fitter),
    )


def _guess_at(probes: Array, frames: Stack, device: Device) -> Array:
    around = (device.xp.arange(-REACH, REACH + 1)[:, None] + probes).clip(0, frames.n_points - 1)
    histories = read_pixels(frames, around.ravel(), device).reshape(len(frames), *around.shape)
    pieces = [
        gapless(histories[:, :, span]) for span in spans(len(probes), tuning.ON_CPU.refit_pixels)
    ]
    return device.xp.concatenate([without_spots(piece)[:, 0] for piece in pieces], axis=1)


def _temporal_modes(
    samples: Array,
    guess: Callable[[], Array],
    extended: Callable[[], Array],
    n_components: int | str,
    make_fitter: Callable[[Array], PixelFitter],
    device: Device,
) -> tuple[PixelFitter, Array, ModeChoice]:
    """A fitter with the temporal modes of the probes, the probes' noise, and the choice made.

    Taking the particles out lowers the plateau of the spectrum and uncovers weaker modes, so
    the two steps alternate until no more appear.
    """
    cleaned, noise, counts = samples, None, []
    while True:
        leading, choice = _leading_modes(cleaned, extended, n_components)
        fitter = make_fitter(to_device_of(samples, leading, samples.dtype))
        counts.append(choice.count)
        if len(counts) == _MOST_ROUNDS or (
            len(counts) >= _FEWEST_ROUNDS and counts[-1] <= counts[-2]
        ):
            return fitter, noise, choice
        cleaned, noise = _cleaned(samples, guess() if fitter.needs_guess else None, fitter, device)


def _leading_modes(
    cleaned: Array, extended: Callable[[], Array], n_components: int | str
) -> tuple[np.ndarray, ModeChoice]:
    wide = cleaned.astype(np.float64)
    energies, vectors = falling_eigenpairs(wide @ wide.T)

    def shares(leading: np.ndarray) -> np.ndarray:
        return extended_shares(leading, cleaned, extended())

    choice = choose_modes(energies, vectors, cleaned.shape[1], n_components, shares)
    return np.ascontiguousarray(vectors[:, : choice.count]), choice


def _cleaned(
    samples: Array, guess: Array | None, fitter: PixelFitter, device: Device
) -> list[Array]:
    def clean(span: slice) -> tuple[Array, Array]:
        return fitter.cleaned(
            samples[:, span], None if guess is None else guess[:, span].astype(samples.dtype)
        )

    pieces = device.map(clean, spans(samples.shape[1], device.sizes.refit_pixels))
    return [device.xp.concatenate(each, axis=-1) for each in zip(*pieces, strict=True)]


def _probe_system(modes: np.ndarray, noise: np.ndarray, fitter: PixelFitter) -> dict[str, Any]:
    """What turns the probes of a frame into the strengths of the modes."""
    # No probe may count for more than a typical one: a dead or masked pixel has no noise at all.
    lively = noise[noise > 10 * fitter.resolution]
    weights = 1 / np.maximum(noise, np.median(lively if len(lively) else noise), dtype=np.float64)
    weighted = modes * weights[:, None]
    basis, sizes, directions = np.linalg.svd(weighted, full_matrices=False)
    inverse = np.divide(1, sizes, out=np.zeros_like(sizes), where=sizes > _RESOLUTION * sizes[0])
    precision = fitter.basis.dtype
    return {
        "weights": weights.astype(precision),
        "basis": basis.astype(precision),
        "to_strengths": inverse[:, None] * directions,
        "typical": (weighted @ to_host(fitter.basis).mean(axis=0)).astype(precision),
    }
