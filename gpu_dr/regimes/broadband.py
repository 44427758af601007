"""Fluctuations without a fixed waveform, described by their covariance in space and time."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from gpu_dr.backend.arrays import Array, array_module

_TICKS_PER_STEP = 8
_MOST_LAG_STEPS = 2048
_MEMORY_IN_CORRELATION_TIMES = 16
_KEPT_ENERGY = 0.999
_BANDS = 32
_UNMIXING_STEPS = 20


@dataclass(frozen=True)
class Broadband:
    """Uncorrelated complex patterns, each with its own autocorrelation.

    They span the principal components of the analytic signal, so one holds a travelling wave.
    """

    patterns: np.ndarray  # (n_modes, n_patterns) complex, scaled by their standard deviations
    correlation: np.ndarray  # (2 n_lags + 1, n_patterns) complex; zero at both ends
    tick: float  # time between two rows of `correlation`

    @property
    def energy(self) -> float:
        return float((np.abs(self.patterns) ** 2).sum())


def learn_broadband(series: np.ndarray, dt: float) -> Broadband:
    n_rows = len(series)
    length = fft.next_fast_len(2 * n_rows, real=True)
    spectrum = fft.rfft(series, length, axis=0)
    spectrum[1 : (length + 1) // 2] *= np.sqrt(2)
    variances, vectors = np.linalg.eigh(spectrum.T @ spectrum.conj() / (length * n_rows))
    kept = np.cumsum(variances.clip(0)) > (1 - _KEPT_ENERGY) * variances.sum()
    variances, vectors = variances[kept], vectors[:, kept]
    if not kept.any():
        return Broadband(vectors, np.zeros((3, 0), complex), dt)
    whitened = spectrum @ (vectors.conj() / np.sqrt(variances))
    rotation = _unmix(whitened)
    patterns = vectors * np.sqrt(variances) @ rotation
    power = np.abs(whitened @ rotation.conj()) ** 2
    power /= power.sum(0)
    variances = (np.abs(patterns) ** 2).sum(0)

    # Long lags are mostly sampling error. Parzen's window drops them and keeps covariances valid.
    overall = np.abs(fft.ifft(power @ variances, length, norm="forward")[: n_rows // 2]) ** 2
    correlation_steps = overall[: n_rows // 4 + 1].sum() / overall[0]
    memory = min(n_rows / 2, _MEMORY_IN_CORRELATION_TIMES * correlation_steps)
    ticks = max(1, min(_TICKS_PER_STEP, int(_TICKS_PER_STEP * _MOST_LAG_STEPS / memory)))
    lags = np.arange(-(n_lags := int(memory * ticks)), n_lags + 1)
    reach = np.abs(lags) / n_lags
    parzen = np.where(reach < 0.5, 1 - 6 * reach**2 * (1 - reach), 2 * (1 - reach) ** 3)
    columns = [
        fft.ifft(column.astype(np.float32), length * ticks, norm="forward")[lags] * parzen
        for column in power.T
    ]
    correlation = np.stack(columns, axis=1).astype(np.complex64)
    return Broadband(patterns, correlation, dt / ticks)


def _unmix(whitened: np.ndarray) -> np.ndarray:
    """The rotation that gives each pattern its own part of the spectrum, as far as one can.

    Principal components mix waves of equal energy, or of overlapping shapes, whatever their
    frequencies. This diagonalises the cross-spectra of all bands jointly, by steps as in varimax.
    """
    energy = np.cumsum((np.abs(whitened) ** 2).sum(1))
    edges = np.searchsorted(energy, energy[-1] * np.arange(1, _BANDS) / _BANDS)
    bands = np.array([band.T @ band.conj() for band in np.split(whitened, edges)])
    rotation = np.linalg.eigh(np.tensordot(np.arange(_BANDS), bands, 1))[1]
    for _ in range(_UNMIXING_STEPS):
        mapped = bands @ rotation
        shares = (rotation.conj() * mapped).sum(1, keepdims=True).real
        left, _, right = np.linalg.svd((mapped * shares).sum(0))
        rotation = left @ right
    return rotation


def correlation_between(table: Array, tick: float, times: Array, others: Array) -> Array:
    """`(..., times, others, n_patterns)`. Rounding times, not lags, keeps it positive definite."""
    xp, middle = array_module(table), len(table) // 2
    lags = xp.rint(times / tick)[..., :, None] - xp.rint(others / tick)[..., None, :]
    return table.take((xp.clip(lags, -middle, middle) + middle).astype(np.int64), axis=0)


def covariance(table: Array, tick: float, times: Array, patterns: Array) -> Array:
    """Between samples at `times`, whose sensors see the patterns as `(..., m, n_patterns)`."""
    terms = correlation_between(table, tick, times, times)
    terms *= patterns.conj()[..., None, :, :]
    return (terms @ patterns[..., None])[..., 0].real.astype(np.float64)
