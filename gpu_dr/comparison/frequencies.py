"""Power spectra, and the main frequency of each coordinate."""

from typing import Any

import numpy as np
from scipy.special import chdtri, fdtri

_SEGMENT = 512
_FINER = 16  # zero padding, to place a peak between the bins
_CHANCE, _BELOW = 0.003, 0.7
_PLAINLY_A_PEAK = 50  # times the level; a short series knows that too poorly to ask for more
_END_SHARE = 0.2
_STEADY = 0.05  # the speed's standard deviation over its mean
_PARTS = ("", "_at_start", "_at_end")


def power_spectrum(
    series: np.ndarray, dt: float, padding: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """Frequencies above 0, and Welch's one-sided density of each column of `series`.

    Only the whole series loses its mean, so that a slow drift keeps its energy.
    """
    length = _segment_length(len(series))
    window = np.hanning(length + 1)[:-1]
    segments = np.lib.stride_tricks.sliding_window_view(series - series.mean(axis=0), length, 0)
    segments = segments[:: length - length // 2] * window
    each = (np.abs(np.fft.rfft(segment, padding * length)) ** 2 for segment in segments)
    power = np.asarray(sum(each))
    density = np.moveaxis(power, -1, 0)[1:] * (2 * dt / (len(segments) * window @ window))
    if padding * length % 2 == 0:  # the highest frequency has no mirror image
        density[-1] /= 2
    return np.fft.rfftfreq(padding * length, dt)[1:], density


def _segment_length(n: int) -> int:
    return min(n, max(128, min(_SEGMENT, n // 8)))


def _peak(density: np.ndarray, n: int) -> int | None:
    """The place of the maximum of a padded spectrum of n samples, unless noise could give it.

    Noise is white, or falls with frequency. So a peak must stand above the spectrum as a whole,
    and above its lower frequencies, by more than chance.
    """
    peak, length = int(density.argmax()), _segment_length(n)
    if peak < 2 * _FINER:  # within the window's own width of 0: a drift, and no oscillation
        return None
    freedom = 2 + 1.8 * ((n - length) // (length - length // 2))  # segments overlap by half
    lower = density[: 1 + min(peak - 2 * _FINER, int(_BELOW * peak))]
    for level, chance in ((density, _CHANCE / length), (lower, _CHANCE * 2 * _FINER / peak)):
        estimates = max(1, len(level) / (2 * _FINER))
        typical = np.median(level) * freedom / chdtri(freedom, 0.5)
        needed = min(fdtri(freedom, freedom * estimates, 1 - chance), _PLAINLY_A_PEAK)
        if not density[peak] > needed * typical:
            return None
    return peak


def main_frequencies(
    z: np.ndarray, dt: float | None, length: float | None, speed: np.ndarray | None
) -> list[dict[str, Any]]:
    """For each column: over the record, its first fifth and its last. `speed` is a series."""
    rows: list[dict[str, Any]] = [{"coordinate": f"z{i + 1}"} for i in range(z.shape[1])]
    strouhal: list[dict[str, Any]] = [{} for _ in rows]
    end = max(4, round(_END_SHARE * len(z)))
    for suffix, part in zip(_PARTS, (slice(None), slice(end), slice(-end, None)), strict=True):
        frequencies, density = power_spectrum(z[part], dt or 1, _FINER)
        for row, numbers, column in zip(rows, strouhal, density.T, strict=True):
            peak = _peak(column, len(z[part]))
            found = None if peak is None else float(frequencies[peak])
            row[f"frequency{suffix}"] = found
            if length is not None and speed is not None:
                numbers[f"strouhal{suffix}"] = _strouhal(found, length, speed[part])
    return [row | numbers for row, numbers in zip(rows, strouhal, strict=True)]


def _strouhal(frequency: float | None, length: float, speed: np.ndarray) -> float | None:
    """None where the speed changes, as the peak may then belong to any part of its range."""
    if frequency is None or speed.std() > _STEADY * speed.mean():
        return None
    return frequency * length / float(speed.mean())
