"""The spectral lines of a record, and the few independent frequencies that generate them."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import fft

from gpu_dr.backend.threads import spans

_MOST_PEAKS = 24
MOST_BASES = 3
_LEAST_CYCLES = 1.5
_WEAKEST_TONE = 1e-4  # share of the fluctuation's energy
_WEAKEST_BASE = 5e-3  # a weaker one costs an unknown phase and explains next to nothing
_ABOVE_SIDELOBES = 1e-2  # Hann's highest is 7e-4 of its peak
_LINE_CONTRAST = 40.0  # over the spectrum around it; chance gets there once in a million
_NEIGHBOURHOOD_BINS = 8
_SEGMENTS, _LONGEST_SEGMENT = 6, 2**14
_HUMP_CONTRAST, _WEAKEST_HUMP = 4.0, 0.04
_BLOCK_ROWS = 2**14


@dataclass(frozen=True)
class Tones:
    """Mode coefficients as `centre + Re(exp(i orders @ angles) @ amplitudes)`.

    Each of the angles advances at its own base frequency: one for a periodic flow, two or
    three for a quasi-periodic one, none for a broadband one.
    """

    bases: np.ndarray  # (n_bases,) angular frequencies
    orders: np.ndarray  # (n_tones, n_bases) whole numbers
    amplitudes: np.ndarray  # (n_tones, n_modes) complex
    centre: np.ndarray  # (n_modes,)

    @classmethod
    def silent(cls, n_modes: int) -> "Tones":
        return cls(
            np.zeros(0), np.zeros((0, 0)), np.zeros((0, n_modes), complex), np.zeros(n_modes)
        )

    def at(self, angles: np.ndarray) -> np.ndarray:
        return self.centre + (np.exp(1j * angles @ self.orders.T) @ self.amplitudes).real


def energy_of(amplitudes: np.ndarray) -> np.ndarray:
    """The mean square of each sinusoid, summed over the modes."""
    return (np.abs(amplitudes) ** 2).sum(-1) / 2


def _phasors(n_rows: int, omega: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """Blocks of exp(i omega t), with t in steps from the middle of the record."""
    first = np.exp(1j * np.outer(np.arange(min(n_rows, _BLOCK_ROWS)) - (n_rows - 1) / 2, omega))
    for rows in spans(n_rows, _BLOCK_ROWS):
        yield rows, first[: rows.stop - rows.start] * np.exp(1j * omega * rows.start)


def fit_sinusoids(
    series: np.ndarray, omega: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Least-squares complex amplitudes, the constant, and what is left."""
    size = 2 * len(omega) + 1
    normal, right = np.zeros((size, size)), np.zeros((size, series.shape[1]))
    for rows, phasors in _phasors(len(series), omega):
        design = np.column_stack([phasors.real, -phasors.imag, np.ones(len(phasors))])
        normal += design.T @ design
        right += design.T @ series[rows]
    solution = np.linalg.lstsq(normal, right, rcond=1e-8)[0]
    amplitudes = solution[: len(omega)] + 1j * solution[len(omega) : -1]
    rest = series - solution[-1]
    for rows, phasors in _phasors(len(series), omega):
        rest[rows] -= (phasors @ amplitudes).real
    return amplitudes, solution[-1], rest


def _spectrum(series: np.ndarray, padding: int) -> tuple[np.ndarray, float]:
    """A Hann spectrum in which a sinusoid peaks at its amplitude, and its step in omega."""
    window = np.hanning(len(series) + 2)[1:-1]
    length = fft.next_fast_len(padding * len(series), real=True)
    tapered = (series * (2 * window / window.sum())[:, None]).astype(np.float32)
    return fft.rfft(tapered, length, axis=0), 2 * np.pi / length


def find_peaks(series: np.ndarray) -> np.ndarray:
    """The strongest spectral peaks in radians a step, refined between the bins."""
    width, total = 2 * np.pi / len(series), (series**2).sum(1).mean()
    found: list[float] = []
    rest = series
    while total > 0 and len(found) < _MOST_PEAKS:
        spectrum, step = _spectrum(rest / np.sqrt(total), 8 if len(series) < 2**14 else 2)
        power = energy_of(spectrum).astype(float) + 1e-30
        tops = 1 + np.flatnonzero((power[1:-1] > power[:-2]) & (power[1:-1] >= power[2:]))
        tops = tops[power[tops] > max(_WEAKEST_TONE, _ABOVE_SIDELOBES * power.max())]
        n_before = len(found)
        for top in tops[np.argsort(-power[tops])][: 2 * _MOST_PEAKS]:
            left, middle, right = np.log(power[top - 1 : top + 2])
            omega = step * (top + (left - right) / (2 * (left - 2 * middle + right)))
            inside = _LEAST_CYCLES * width < omega < np.pi - width / 2
            if inside and all(abs(omega - other) > 1.5 * width for other in found):
                found.append(omega)
        if len(found) == n_before:
            break
        del found[_MOST_PEAKS:]
        rest = fit_sinusoids(series, np.array(found))[2]
    return np.array(found)


def _lines_among(series: np.ndarray, omega: np.ndarray) -> list[tuple[float, float, float]]:
    """Energy, frequency and contrast of the peaks that stand clear of their surroundings.

    Taking out a hump's peaks makes each look sharp, so the doubtful go back until none is left.
    """
    scale = np.sqrt((series**2).sum(1).mean())
    while len(omega):
        amplitudes, _, rest = fit_sinusoids(series / scale, omega)
        spectrum, step = _spectrum(rest, 1)
        energy, contrast = energy_of(amplitudes), np.empty(len(omega))
        for k, middle in enumerate(np.rint(omega / step).astype(int)):
            near = spectrum[max(middle - _NEIGHBOURHOOD_BINS, 0) : middle + _NEIGHBOURHOOD_BINS + 1]
            shape = amplitudes[k].conj() / np.linalg.norm(amplitudes[k])
            floor = energy_of(near @ shape[:, None]).mean() + energy_of(near).mean() / 10
            contrast[k] = energy[k] / (floor + 1e-30)
        if (contrast > _LINE_CONTRAST).all():
            return sorted(zip(energy, omega, contrast, strict=True), reverse=True)
        omega = omega[contrast > _LINE_CONTRAST]
    return []


def _combination(bases: np.ndarray, omega: float, tolerance: float) -> np.ndarray | None:
    """The simplest whole multiples of the bases that add up to `omega`, or to an alias of it."""
    choices = [
        np.eye(len(bases), dtype=int)[d] * n for d in range(len(bases)) for n in range(2, 13)
    ]
    choices += [np.array(n) for n in itertools.product(range(-3, 4), repeat=len(bases))]
    for orders in sorted(choices, key=lambda n: np.abs(n).sum()):
        frequency, complexity = orders @ bases, np.abs(orders).sum()
        plausible = complexity <= 5 or (np.count_nonzero(orders) == 1 and frequency < np.pi)
        folded = abs((frequency + np.pi) % (2 * np.pi) - np.pi)
        if frequency > 0 and plausible and abs(folded - omega) < tolerance:
            return orders
    return None


def _relate(lines: list[tuple[float, float, float]], width: float) -> tuple[np.ndarray, np.ndarray]:
    """Base frequencies, and each line's multiples of them. Lines come strongest first."""
    bases, orders = np.zeros(0), np.zeros((0, 0))
    for energy, omega, contrast in lines:
        tolerance = width * (0.04 + 2 / np.sqrt(contrast))
        row = _combination(bases, omega, tolerance) if len(bases) else None
        if row is None and energy > _WEAKEST_BASE:
            ratios = np.rint(bases / omega)
            divides = (ratios >= 2) & (ratios <= 4) & (abs(bases - ratios * omega) < tolerance)
            if divides.any():  # a harmonic was stronger than its fundamental
                base = divides.argmax()
                bases[base] /= ratios[base]
                orders[:, base] *= ratios[base]
                row = np.eye(len(bases))[base]
            elif len(bases) < MOST_BASES:
                bases, orders = np.append(bases, omega), np.pad(orders, [(0, 0), (0, 1)])
                row = np.eye(len(bases))[-1]
        if row is not None and not (orders == row).all(1).any():
            orders = np.vstack([orders, row])
    return bases, orders


def find_tones(series: np.ndarray, peaks: np.ndarray, dt: float) -> tuple[Tones, np.ndarray]:
    """The lines among `peaks` as tones, and the series without them."""
    bases, orders = _relate(_lines_among(series, peaks), 2 * np.pi / len(series))
    if not len(bases):
        return Tones.silent(series.shape[1]), series
    time = np.arange(len(series)) - (len(series) - 1) / 2
    amplitudes, centre, rest = fit_sinusoids(series, orders @ bases)
    for _ in range(2):  # Gauss-Newton; about the middle, frequency and phase are independent
        normal, right = np.zeros((len(bases),) * 2), np.zeros(len(bases))
        for rows, phasors in _phasors(len(series), orders @ bases):
            turned = (1j * time[rows, None] * phasors) @ (orders.T[:, :, None] * amplitudes)
            slopes = turned.real.reshape(len(bases), -1)
            normal += slopes @ slopes.T
            right += slopes @ rest[rows].ravel()
        bases = bases + np.linalg.lstsq(normal, right)[0]
        amplitudes, centre, rest = fit_sinusoids(series, orders @ bases)
    return Tones(bases / dt, orders, amplitudes, centre), rest


def wandering_tone(series: np.ndarray, rest: np.ndarray) -> np.ndarray:
    """(0 or 1, 2): the frequency and the width, in cycles a step, of the strongest hump in the
    spectrum, if the lines leave most of it in `rest`."""
    length = min(len(series) // _SEGMENTS, _LONGEST_SEGMENT)
    if length < 32 or not rest.any():
        return np.empty((0, 2))
    unit, starts = np.abs(series).max(), range(0, len(series) - length + 1, length // 2)
    whole, left = (
        np.mean(
            [energy_of(_spectrum(each[at : at + length] / unit, 1)[0]) for at in starts], axis=0
        )
        for each in (series, rest)
    )
    step, humps = 1 / fft.next_fast_len(length, real=True), []
    tops = 1 + np.flatnonzero((whole[1:-1] > whole[:-2]) & (whole[1:-1] >= whole[2:]))
    for top in tops[np.argsort(-whole[tops])][:_MOST_PEAKS]:
        start, near = top // 2, whole[top // 2 : 2 * top]
        sides = near[: top - start], near[top - start + 1 :]
        if top < 4 or whole[top] < near.max() or not all(map(len, sides)):
            continue
        floor = max(np.quantile(side, 0.25) for side in sides)
        if whole[top] > _HUMP_CONTRAST * floor:
            high = start + np.flatnonzero(near > (whole[top] + floor) / 2)
            humps.append(((whole[high] - floor).sum(), high))
    energy, high = max(humps, key=lambda hump: hump[0], default=(0, None))
    if (
        high is None
        or energy < _WEAKEST_HUMP * whole.sum()
        or left[high].sum() < whole[high].sum() / 2
    ):
        return np.empty((0, 2))
    return step * np.array([[np.average(high, weights=whole[high]), len(high)]])
