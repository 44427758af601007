"""Fitting a sum of exponentials to short rows, by variable projection.

The rates are in units of one step. They come as real ones and conjugate pairs, and each stretch
of the record has amplitudes of its own, which linear least squares eliminates.
"""

import math
from dataclasses import dataclass

import numpy as np
import scipy.fft
import scipy.linalg

type Piece = tuple[np.ndarray, np.ndarray]  # a stretch's ticks, and its rows at those

_MOST_STEPS, _SETTLED, _EXACT = 100, 1e-5, 1e-24
_FASTEST_DECAY, _MOST_GROWTH = -12.0, 150.0  # a step; over the longest stretch
_FINER = 4
_LEAST_RIDGE, _RIDGE = 1e-13, 1e-5  # the second, for each share of the energy that is not fitted


@dataclass(frozen=True)
class Rates:
    """Each of `values` with an imaginary part stands for a conjugate pair."""

    values: np.ndarray
    are_pairs: np.ndarray

    @classmethod
    def of(cls, eigenvalues: np.ndarray) -> "Rates":
        """From those of a real map over one step."""
        own = eigenvalues[eigenvalues.imag >= 0]
        growth = np.log(np.abs(own).clip(np.exp(_FASTEST_DECAY)))
        return cls(growth + 1j * np.angle(own) * (own.imag > 0), own.imag > 0)

    def __len__(self) -> int:
        return len(self.values) + int(self.are_pairs.sum())

    def with_conjugates(self) -> np.ndarray:
        return np.concatenate([self.values, self.values[self.are_pairs].conj()])

    def moved(self, step: np.ndarray, longest: int) -> "Rates":
        """By the changes of the growth rates, and then of the pairs' frequencies."""
        values, m = self.values + step[: len(self.values)], len(self.values)
        values[self.are_pairs] += 1j * step[m:]
        turn = np.abs(np.angle(np.exp(1j * values.imag)))  # a faster one would only be an alias
        return Rates(
            values.real.clip(_FASTEST_DECAY, _MOST_GROWTH / longest) + 1j * turn, self.are_pairs
        )


def _waves(ticks: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """`exp(ticks * rates)` from two short tables, as a product costs a tenth of an exponential."""
    side = math.isqrt(int(ticks[-1])) + 1
    fine, coarse = (np.exp(np.outer(step * np.arange(side), rates)) for step in (1, side))
    waves = (coarse[:, None] * fine).reshape(-1, len(rates))
    return waves[: len(ticks)] if ticks[-1] < len(ticks) else waves[ticks]


class Fit:
    """The least squares of given rates. Its real basis has the cosines, and then the sines."""

    def __init__(self, rates: Rates, pieces: list[Piece], ridge: float) -> None:
        self.rates, self.pieces, self.parts, self.error = rates, pieces, [], 0.0
        for ticks, rows in pieces:
            waves = _waves(ticks, rates.values)
            parts = waves.view(float)
            sizes = np.sqrt(np.einsum("ij,ij->j", parts, parts).reshape(-1, 2).sum(axis=1))
            parts *= np.repeat(1 / sizes, 2)
            basis = np.hstack([waves.real, waves.imag[:, rates.are_pairs]])
            inverse = np.linalg.inv(basis.T @ basis + ridge * np.eye(len(rates)))
            amplitudes = inverse @ (basis.T @ rows)
            left = rows - basis @ amplitudes
            self.error += float(np.vdot(left, left) + ridge * np.vdot(amplitudes, amplitudes))
            self.parts.append((sizes, basis, inverse, amplitudes, left))

    def normal_equations(self) -> tuple[np.ndarray, np.ndarray]:
        """Of Gauss and Newton, with Kaufman's Jacobian."""
        pairs, m = np.flatnonzero(self.rates.are_pairs), len(self.rates.values)
        cosine, sine = np.r_[np.arange(m), pairs], np.zeros(m, int)
        sine[pairs] = m + np.arange(len(pairs))
        sine = np.r_[sine, sine[pairs]]
        # A parameter moves two columns: its wave's cosine and, if there is one, its sine.
        # Growth changes each by time times itself, and frequency by time times the other.
        changes = np.r_[cosine[:m], sine[m:], sine[:m], cosine[m:]]
        signs = np.r_[np.ones(m), -np.ones(len(pairs)), self.rates.are_pairs, np.ones(len(pairs))]
        owners, size = np.r_[cosine, sine], len(self.rates)
        matrix, gradient = np.zeros((2 * size, 2 * size)), np.zeros(2 * size)
        for (ticks, _), (_, basis, inverse, amplitudes, left) in zip(
            self.pieces, self.parts, strict=True
        ):
            slopes = (ticks - ticks.mean())[:, None] * basis
            within, moved = basis.T @ slopes, amplitudes[owners] * signs[:, None]
            outside = slopes.T @ slopes - within.T @ inverse @ within
            matrix += outside[np.ix_(changes, changes)] * (moved @ moved.T)
            gradient += ((slopes.T @ left)[changes] * moved).sum(axis=1)
        return matrix.reshape(2, size, 2, size).sum(axis=(0, 2)), gradient.reshape(2, size).sum(0)

    def shares(self, piece: int) -> np.ndarray:
        """What each row has in the complex amplitude, at the first tick, of each of `values`."""
        sizes, basis, inverse, *_ = self.parts[piece]
        real, pairs = inverse @ basis.T, self.rates.are_pairs
        found = real[: len(pairs)].astype(complex)
        found[pairs] = (found[pairs] - 1j * real[len(pairs) :]) / 2
        return found / sizes[:, None]


def optimised(pieces: list[Piece], count: int, guess: Rates | None, noise_floor: float) -> Fit:
    """Up to `count` rates, from the better of `guess` and of the peaks of the spectrum.

    Fewer come back where they leave under `noise_floor` of the energy.
    """
    energy = sum(float(np.vdot(rows, rows)) for _, rows in pieces)
    longest = max(int(ticks[-1]) + 1 for ticks, _ in pieces)
    start = None
    if guess is not None and len(guess) == count:
        start = Fit(guess.moved(np.zeros(count), longest), pieces, _LEAST_RIDGE)
    if start is None or start.error > 1e-6 * energy:
        greedy = _from_peaks(pieces, count, longest, noise_floor * energy)
        start = greedy if start is None or greedy.error < start.error else start
    # On turbulence, two rates may close in on each other with huge amplitudes that cancel.
    ridge = _LEAST_RIDGE + _RIDGE * start.error / energy
    return _descend(Fit(start.rates, pieces, ridge), ridge, longest, _MOST_STEPS, _EXACT * energy)


def _from_peaks(pieces: list[Piece], count: int, longest: int, floor: float) -> Fit:
    """One wave at a time, each at the highest peak of what the others leave."""
    size = scipy.fft.next_fast_len(_FINER * longest, real=True)
    rates, left, fit = Rates(np.empty(0, complex), np.empty(0, bool)), pieces, None
    while fit is None or (len(rates) < count and fit.error > floor):
        power = np.zeros(size // 2 + 1)
        for ticks, rows in left:
            spread = np.zeros((rows.shape[1], ticks[-1] + 1), np.float32)
            spread[:, ticks] = rows.T / (np.abs(rows).max() or 1)
            lines = scipy.fft.rfft(spread, size).view(np.float32)
            squares = np.einsum("ij,ij->j", lines, lines).reshape(-1, 2).sum(axis=1, dtype=float)
            power += squares * np.abs(rows).max() ** 2 / len(ticks)
        peak = int(power[: -_FINER // 2].argmax())
        is_pair = peak > 0 and count - len(rates) > 1
        new = 2j * np.pi * peak / size if is_pair else -int((~rates.are_pairs).sum()) / longest + 0j
        if fit is not None and np.abs(rates.values - new).min() < 0.1 / longest:
            new -= 3 / longest  # a second wave at one frequency can only differ in its decay
        alone = _descend(
            Fit(Rates(np.array([new]), np.array([is_pair])), left, _LEAST_RIDGE),
            _LEAST_RIDGE,
            longest,
            2,
        )
        rates = Rates(
            np.append(rates.values, alone.rates.values), np.append(rates.are_pairs, is_pair)
        )
        fit = Fit(rates, pieces, 1e-9)
        if fit.error < 0.01 * sum(float(np.vdot(rows, rows)) for _, rows in left):
            fit = _descend(
                Fit(rates, pieces, _LEAST_RIDGE), _LEAST_RIDGE, longest, 10
            )  # it may be done
        rates = fit.rates
        left = [(ticks, part[-1]) for (ticks, _), part in zip(pieces, fit.parts, strict=True)]
    return fit


def _descend(fit: Fit, ridge: float, longest: int, most_steps: int, exact: float = 0.0) -> Fit:
    """Levenberg and Marquardt's steps, until the error stops falling."""
    damping = 1e-3
    for _ in range(most_steps):
        matrix, gradient = fit.normal_equations()
        scale = np.diag(
            np.abs(matrix.diagonal()) + 1e-14 * np.abs(matrix.diagonal()).max() + 1e-300
        )
        while damping < 1e6:
            step = np.linalg.solve(matrix + damping * scale, gradient)
            trial = Fit(fit.rates.moved(step, longest), fit.pieces, ridge)
            if trial.error < fit.error:
                break
            damping *= 8
        else:
            return fit
        gain, fit, damping = fit.error - trial.error, trial, max(damping / 5, 1e-9)
        if gain < _SETTLED * fit.error or fit.error <= exact:
            break
    return fit
