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
_TOLERANCE = 0.5  # of the coefficients' own standard error
_MAX_STEPS = 50
_LONGEST_STEP = 1.9  # the basis is orthonormal, so any step under 2 descends
_THREADS = 128
WORTH_COMPILING = 2**20  # samples in a whole job
COPIES = 4  # of the samples, held during a fit


class RobustFit(NamedTuple):
    coefficients: Array  # (basis vectors, columns)
    noise: Array  # the standard deviation about the fit, for each column


def robust_fit(
    samples: Array, basis: Array, ceilings: Array, resolution: float, compiled: bool = True
) -> RobustFit:
    """Fit each column of `samples` with the orthonormal columns of `basis`.

    A row saturates at its entry of `ceilings`, and noise is taken to be at least `resolution`.
    Each column stops on its own, so its result does not depend on the others.
    """
    xp = array_module(samples)
    n_rows, n_columns = samples.shape
    transposed = xp.ascontiguousarray(basis.T)
    current = coefficients = transposed @ samples
    noise, active = xp.empty(n_columns, samples.dtype), xp.arange(n_columns)
    moving = xp.ones(n_columns, bool)
    for remaining in reversed(range(_MAX_STEPS)):
        pull = basis @ current if basis.shape[1] > 1 else basis * current
        levels, trusted = _pull(samples, pull, ceilings, resolution, basis.shape[1], compiled)
        step = transposed @ pull
        step *= moving * (n_rows / xp.maximum(trusted, n_rows / _LONGEST_STEP))
        current += step
        noise[active] = xp.where(moving, levels, noise[active])
        moving &= (step * step).sum(axis=0) > (_TOLERANCE * levels) ** 2
        n_moving = int(moving.sum()) if remaining else 0
        if 2 * n_moving <= len(active):  # gathering the rest now costs less than carrying all
            if current is not coefficients:
                coefficients[:, active] = current
            if n_moving == 0:
                break
            kept = xp.flatnonzero(moving)
            samples, current = samples.take(kept, axis=1), current.take(kept, axis=1)
            active, moving = active[kept], moving[kept]
    return RobustFit(coefficients, noise)


def without_outliers(
    samples: Array, basis: Array, ceilings: Array, resolution: float, compiled: bool = True
) -> tuple[Array, Array]:
    """The samples with the fit in place of each that it ignores, and each column's noise."""
    coefficients, noise = robust_fit(samples, basis, ceilings, resolution, compiled)
    fit = basis @ coefficients
    pull = fit.copy()
    _pull(samples, pull, ceilings, resolution, basis.shape[1], compiled)
    return fit + pull, noise


def _pull(
    samples: Array, fit: Array, ceilings: Array, resolution: float, rank: int, compiled: bool
) -> tuple[Array, Array]:
    """Overwrite `fit` with weighted residuals. Gives each column's noise and sum of weights."""
    xp, real = array_module(samples), samples.dtype.type
    n_rows, n_columns = samples.shape
    # A normal deviate lies sqrt(2/pi) from its mean on average, less the part that the fit absorbs.
    noise_per_depth = math.sqrt(math.pi / 2 * n_rows / max(1, n_rows - rank))
    # A few long columns would leave most of a GPU idle in the kernel.
    use_loops = n_columns >= n_rows // 16 or n_rows < 1024 if is_on_gpu(samples) else compiled
    if not use_loops:
        residual = xp.subtract(samples, fit, out=fit)
        saturated, under = samples >= ceilings[:, None], residual < 0
        counts = under & ~saturated
        depth = -(residual * counts).sum(axis=0) / xp.maximum(counts.sum(axis=0), 1).astype(real)
        noise = noise_per_depth * depth + resolution
        weights = ((_CUTOFF - residual / noise) / _FADE).clip(0, 1) * ~(under & saturated)
        residual *= weights
        return noise, weights.sum(axis=0)
    noise, trusted = xp.empty((2, n_columns), real)
    rule = map(real, (noise_per_depth, resolution, _CUTOFF, _FADE))
    arguments = samples, fit, ceilings, noise, trusted, n_rows, n_columns, *rule
    if is_on_gpu(samples):
        blocks = -(-n_columns // _THREADS)
        launch("robust_pull", "robust_pull", blocks, _THREADS, *arguments, types={"real": real})
    else:
        from gpu_dr.ops.cpu.robust_pull import robust_pull

        robust_pull(*arguments)
    return noise, trusted


def tile_width(n_rows: int, on_gpu: bool) -> int:
    """Columns to fit at once: what stays in a core's cache, or enough to fill a GPU."""
    return 2**18 if on_gpu else max(256, 2**18 // n_rows // 256 * 256)
