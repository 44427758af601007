"""Least squares that ignores samples standing far above the fit, as particles do.

Particles only add light, so the samples below the fit give the noise level. A sample counts in
full up to one noise level above the fit, and not at all beyond three. A saturated sample says
only that the truth is no lower: it never pulls the fit down.
"""

import math
from typing import NamedTuple

from gpu_dr.backend.arrays import Array, array_module, is_on_gpu
from gpu_dr.backend.launch import launch

_CUTOFF, _FADE = 3.0, 2.0  # in noise levels: weights fall from 1 to 0 over the last `_FADE`
_LONGEST_STEP = 1.9  # the basis is orthonormal, so any step under 2 descends
_TOLERANCE = 1.2  # on a step, in standard errors of one coefficient
_SATURATED_TOLERANCE = 0.3  # where samples are hidden, each step covers less of the way
_MOST_STEPS = 50
_THREADS = 256
_LONG_COLUMN = 2048  # rows: past this a column has a block of threads, and not one
_KERNEL_VECTORS = 32  # what a thread can hold
WORTH_COMPILING = 2**20  # samples in a whole job


class RobustFit(NamedTuple):
    coefficients: Array  # (basis vectors, columns)
    noise: Array  # the standard deviation about the fit, for each column


def robust_fit(
    samples: Array,
    basis: Array,
    ceilings: Array,
    resolution: float,
    *,
    guess: Array | None = None,
    compiled: bool = True,
) -> RobustFit:
    """Fit each column of the finite `samples` with the orthonormal columns of `basis`.

    A row saturates at its entry of `ceilings`, and noise is taken to be at least `resolution`.
    The search starts from the plain fit of `guess`, or else of the samples. Each column stops on
    its own, whatever the others do. `compiled=False` spares a small CPU job the wait for numba.
    """
    xp, real = array_module(samples), samples.dtype.type
    (n_rows, n_columns), n_vectors = samples.shape, basis.shape[1]
    team = _THREADS if is_on_gpu(samples) and n_rows > _LONG_COLUMN else 1
    basis, ceilings = (xp.ascontiguousarray(a, real) for a in (basis, ceilings))
    samples = xp.asarray(samples, real, order="C" if team == 1 else "F")
    guess = samples if guess is None else xp.asarray(guess, real, order="C" if team == 1 else "F")
    # A normal deviate lies sqrt(2/pi) from its mean on average, less the part that the fit absorbs.
    noise_per_depth = math.sqrt(math.pi / 2 * n_rows / max(1, n_rows - n_vectors))
    if not (n_vectors <= _KERNEL_VECTORS if is_on_gpu(samples) else compiled):
        return _fit_with_arrays(samples, guess, basis, ceilings, noise_per_depth, resolution)
    fit = RobustFit(xp.empty((n_vectors, n_columns), real), xp.empty(n_columns, real))
    reals = noise_per_depth, resolution, _CUTOFF, _FADE, _LONGEST_STEP
    rule = *map(real, (*reals, _TOLERANCE, _SATURATED_TOLERANCE)), _MOST_STEPS
    if is_on_gpu(samples):
        padded = xp.zeros((n_rows, max(4, 1 << (n_vectors - 1).bit_length())), real)
        padded[:, :n_vectors] = basis
        launch(
            "robust_fit",
            "robust_fit",
            -(-n_columns * team // _THREADS),
            _THREADS,
            *(each if team == 1 else each.T for each in (samples, guess)),
            *(padded, ceilings, *fit, n_rows, n_columns, n_vectors, *rule),
            types={"real": real},
            constants={"MOST_VECTORS": padded.shape[1], "TEAM": team},
        )
    else:
        from gpu_dr.background import robust_fit_cpu as twin

        twin.robust_fit(samples, guess, basis, ceilings, *fit, *rule)
    return fit


def without_outliers(samples: Array, basis: Array, ceilings: Array, fit: RobustFit) -> Array:
    """The samples, with the fit in place of each that has less than half its weight."""
    fitted = basis @ fit.coefficients
    high = samples > fitted + (_CUTOFF - _FADE / 2) * fit.noise
    high |= (samples >= ceilings[:, None]) & (samples < fitted)
    fitted -= samples
    fitted *= high
    fitted += samples
    return fitted


def _fit_with_arrays(
    samples: Array,
    guess: Array,
    basis: Array,
    ceilings: Array,
    noise_per_depth: float,
    resolution: float,
) -> RobustFit:
    xp = array_module(samples)
    n_rows, n_columns = samples.shape
    coefficients, noise = basis.T @ guess, xp.empty(n_columns, samples.dtype)
    moving = xp.arange(n_columns)
    for _ in range(_MOST_STEPS):
        residuals = samples - basis @ coefficients[:, moving]
        under, saturated = residuals < 0, samples >= ceilings[:, None]
        below = (under & ~saturated).astype(samples.dtype)
        depth = -(residuals * below).sum(axis=0) / xp.maximum(below.sum(axis=0), 1)
        noise[moving] = level = noise_per_depth * depth + resolution
        hidden = under & saturated
        weights = (_CUTOFF / _FADE - residuals / (level * _FADE)).clip(0, 1) * ~hidden
        step = basis.T @ (weights * residuals)
        step *= n_rows / xp.maximum(weights.sum(axis=0), n_rows / _LONGEST_STEP)
        coefficients[:, moving] += step
        tolerance = xp.where(hidden.any(axis=0), _SATURATED_TOLERANCE, _TOLERANCE)
        going_on = xp.flatnonzero(((step / level) ** 2).sum(axis=0) > tolerance**2)
        if len(going_on) == 0:
            break
        samples, moving = samples.take(going_on, axis=1), moving[going_on]
    return RobustFit(coefficients, noise)
