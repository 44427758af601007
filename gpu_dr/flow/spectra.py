"""Power spectra, and the main frequency of each coordinate."""

from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import chdtri, fdtri

from gpu_dr.data.metadata import Metadata
from gpu_dr.data.stretches import Stretch, stretches_of
from gpu_dr.errors import InputError, whole_number

_SEGMENT = 512
_FINER = 16  # zero padding, to place a peak between the bins
_CHANCE, _BELOW = 0.003, 0.7
_PLAINLY_A_PEAK = 50  # times the level; a short series knows that too poorly to ask for more
_END_SHARE = 0.2
_STEADY = 0.05  # the speed's standard deviation over its mean
_PARTS = ("", "_at_start", "_at_end")


class Spectrum(NamedTuple):
    """Welch's one-sided power spectral density, from Hann windows that overlap by half.

    Attributes:
        frequencies: Above 0, in cycles for each unit of `dt`.
        density: With a row for each frequency.

    Examples:
        >>> frequencies, density = dr.POD(2).fit(dr.transient_wake(2000)[:500]).spectrum()
        >>> round(float(frequencies[density[:, 0].argmax()]) / 20) * 20
        440
    """

    frequencies: np.ndarray
    density: np.ndarray


def fourier_segments(
    series: np.ndarray, stretches: list[Stretch], padding: int = 1, length: int | None = None
) -> tuple[np.ndarray, np.ndarray, int]:
    """Frequencies above 0, lines (segments, frequencies, ...) whose mean square is the density, and
    the length of a segment.

    Only the whole series loses its mean, so that a slow drift keeps its energy. Stretches that are
    shorter than a segment, or have another step than the longest, take no part.
    """
    longest = max(stretches, key=len)
    length = max(2, length or min(len(longest), _segment_length(sum(map(len, stretches)))))
    window, series = np.hanning(length + 1)[:-1], series - series.mean(axis=0)
    pieces = [
        sliding_window_view(stretch.bridged(series), length, 0)[:: length - length // 2]
        for stretch in stretches
        if len(stretch) >= length and np.isclose(stretch.step, longest.step, rtol=1e-3, atol=0)
    ] or [np.zeros((1, *series.shape[1:], length))]
    lines = np.fft.rfft(np.concatenate(pieces) * window, padding * length)
    lines = np.moveaxis(lines, -1, 1)[:, 1:] * np.sqrt(2 * longest.step / (window @ window))
    if padding * length % 2 == 0:  # the highest frequency has no mirror image
        lines[:, -1] /= np.sqrt(2)
    return np.fft.rfftfreq(padding * length, longest.step)[1:], lines, length


def power_spectrum(
    series: np.ndarray, stretches: list[Stretch], length: int | None = None
) -> Spectrum:
    """Of each column of `series`, which has a row for each kept snapshot."""
    if length is not None:
        whole_number("block_size", length, least=4)
        if length > (longest := max(map(len, stretches))):
            raise InputError(
                f"block_size={length} is more than the {longest:,} snapshots of the record's "
                "longest even stretch. Use fewer."
            )
    frequencies, lines, _ = fourier_segments(series, stretches, length=length)
    return Spectrum(frequencies, np.mean(lines.real**2 + lines.imag**2, axis=0))


def _segment_length(n: int) -> int:
    return min(n, max(128, min(_SEGMENT, n // 8)))


def _peak(density: np.ndarray, n_segments: int, length: int) -> int | None:
    """The place of the maximum of a padded spectrum, unless noise could give it.

    Noise is white, or falls with frequency. So a peak must stand above the spectrum as a whole,
    and above its lower frequencies, by more than chance.
    """
    peak = int(density.argmax())
    if peak < 2 * _FINER:  # within the window's own width of 0: a drift, and no oscillation
        return None
    freedom = 2 + 1.8 * (n_segments - 1)  # segments overlap by half
    lower = density[: 1 + min(peak - 2 * _FINER, int(_BELOW * peak))]
    for level, chance in ((density, _CHANCE / length), (lower, _CHANCE * 2 * _FINER / peak)):
        estimates = max(1, len(level) / (2 * _FINER))
        typical = np.median(level) * freedom / chdtri(freedom, 0.5)
        needed = min(fdtri(freedom, freedom * estimates, 1 - chance), _PLAINLY_A_PEAK)
        if not density[peak] > needed * typical:
            return None
    return peak


def main_frequencies(
    z: np.ndarray, metadata: Metadata, length: float | None, speed: np.ndarray | None
) -> list[dict[str, Any]]:
    """For each column: over the record, its first fifth and its last. Lost snapshots are NaN."""
    rows: list[dict[str, Any]] = [{"coordinate": f"z{i + 1}"} for i in range(z.shape[1])]
    strouhal: list[dict[str, Any]] = [{} for _ in rows]
    end = max(4, round(_END_SHARE * len(z)))
    for suffix, part in zip(_PARTS, (slice(None), slice(end), slice(-end, None)), strict=True):
        chosen, is_lost = np.arange(len(z))[part], np.isnan(z[part, 0])
        if is_lost.all():
            chosen, is_lost = chosen[:1], np.zeros(1, bool)
        stretches = stretches_of(
            metadata.take(chosen, len(z)), len(chosen), np.flatnonzero(is_lost)
        )
        frequencies, lines, size = fourier_segments(z[chosen[~is_lost]], stretches, _FINER)
        density = np.mean(lines.real**2 + lines.imag**2, axis=0)
        for row, numbers, column in zip(rows, strouhal, density.T, strict=True):
            peak = _peak(column, len(lines), size)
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
