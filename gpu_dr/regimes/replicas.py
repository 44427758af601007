"""How strange a query is beside the record itself, sampled in the same way at other times.

Turbulence and a wandering tone are far from Gaussian, so no formula says how large their misfit
may be. The record's own stretches do. These figures are compared with theirs: the misfit and the
energy, either of which can also be too small, and the strongest waves that are left.
"""

import numpy as np

from gpu_dr.backend.arrays import Array, array_module
from gpu_dr.regimes.whiteness import N_FREQUENCIES, wave_angles

N_REPLICAS = 96
_NOISE_ROWS = 512
_LEAST_DOUBT = 0.02  # of a figure's cube root: no record gives its own statistics exactly


class Replicas:
    """`history` (n_rows, n_modes) and `modes` (n_points, n_modes) are on the device."""

    def __init__(self, history: Array, modes: Array, dt: float) -> None:
        self._xp, self._history, self._modes, self._dt = array_module(history), history, modes, dt
        self._shares = self._xp.arange(N_REPLICAS) / N_REPLICAS
        normal = np.random.default_rng(0).standard_normal((_NOISE_ROWS, N_REPLICAS))
        self._noise = self._xp.asarray(normal)

    def draw(self, times: Array, sensors: Array, white: Array) -> tuple[Array, Array]:
        """`(batch, m, N_REPLICAS)` fluctuations with noise of variance `white`; and how much of
        the record each query spans."""
        xp, length = self._xp, len(self._history)
        steps = xp.maximum(xp.rint((times - times[:, :1]) / self._dt), 0)
        span = steps.max(1, keepdims=True)
        starts = self._shares * xp.where(span < length / 2, length - span, length)
        rows = (steps[..., None] % length + starts[:, None]).astype(np.int64) % length
        values = (self._history.take(rows, 0) @ self._modes.take(sensors, 0)[..., None])[..., 0]
        noise = self._noise.take(xp.arange(times.shape[1]) % _NOISE_ROWS, 0)
        return values + xp.sqrt(white)[..., None] * noise, xp.minimum(span[:, 0] / length, 1)


def strongest_waves(
    times: Array, shapes: Array, pattern: Array, pulls: Array, valid: Array
) -> Array:
    """The power at the best frequency over the replicas' usual power there, `(2, batch, ...)`.

    First in any mix of the `shapes`, then in that of the run's own strongest wave, `pattern`.
    `pulls` are `(batch, m, 1 + N_REPLICAS)` misfits times their inverse covariance.
    """
    xp, (batch, m) = array_module(pulls), times.shape
    angles = wave_angles(times, valid)[1]
    waves = xp.concatenate([xp.cos(angles), xp.sin(angles)], axis=1)
    pulls = (pulls / (xp.abs(pulls).max((1, 2), keepdims=True) + 1e-300)).astype(np.float32)
    weighted = (shapes * valid[..., None]).astype(np.float32)[..., None] * pulls[:, :, None]
    parts = waves @ weighted.reshape(batch, m, -1)
    parts = parts.reshape(batch, 2, N_FREQUENCIES, shapes.shape[2], -1)
    (cos_real, cos_imaginary), (sin_real, sin_imaginary) = (pattern @ parts).transpose(
        1, 3, 0, 2, 4
    )
    own = (cos_real - sin_imaginary) ** 2 + (sin_real + cos_imaginary) ** 2
    powers = (parts * parts).sum(1), own[:, :, None]
    return xp.stack([_beside_usual(power).sum(2).max(1) for power in powers])


def _beside_usual(power: Array) -> Array:
    usual = power[..., 1:].mean(-1, keepdims=True)
    # The zeros take up all that is steady, and what they leave there is no wave.
    least = np.float32(0.1) * usual.mean(1, keepdims=True) + np.float32(1e-30)
    return power / array_module(power).maximum(usual, least)


def strangeness(
    figures: Array, unheard: Array, gains: Array, sureness: Array, spanned: Array
) -> Array:
    """The departure, in standard deviations, of `(4, batch, 1 + N_REPLICAS)` figures.

    `unheard`, `(2, batch)`, is the part of the first two that comes from noise: a query may have
    less of that than the record. The query may keep its fitted gain; or a gain of 1, which lies
    `sureness` deviations away.
    """
    xp = array_module(figures)
    roots = xp.cbrt(figures[..., 1:])
    usual = roots.mean(-1)
    # Long replicas overlap, so they differ less than new stretches would; and their waves are
    # measured against their own mean power, which a new stretch had no part in.
    variance = roots.var(-1) * (1 + spanned) / (1 - 0.8 * spanned)
    deviation = xp.sqrt(variance + (_LEAST_DOUBT * usual) ** 2) + 1e-300
    found = figures[..., 0] / xp.stack([xp.ones_like(gains), gains * gains])[:, None]
    found[:, 2:] /= (1 + 1.5 * (spanned - 3 / N_REPLICAS).clip(0)) ** 2
    above = (xp.cbrt(found) - usual) / deviation
    below = (usual[:2] - xp.cbrt(found[:, :2] + unheard)) / deviation[:2]
    as_recorded, with_gain = xp.hypot(above.max(1).clip(0), below.max(1).clip(0))
    return xp.minimum(xp.hypot(as_recorded, sureness), with_gain)
