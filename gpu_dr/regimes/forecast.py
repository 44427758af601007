"""A run's state at any time, and its standard deviation, given a fitted query."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gpu_dr.backend.arrays import to_host
from gpu_dr.backend.threads import spans
from gpu_dr.regimes.broadband import correlation_between, covariance
from gpu_dr.regimes.queries import Samples
from gpu_dr.regimes.templates import Templates
from gpu_dr.regimes.verdict import Forecast

_NEAREST_SAMPLES = 384
_TIMES_AT_ONCE = 256
_VALUES_AT_ONCE = 2**20


@dataclass(frozen=True)
class Fitted:
    """One query in one run. Its methods work on the host."""

    templates: Templates
    number: int
    samples: Samples
    unknowns: np.ndarray  # phases, slips, zeros, gain less one, offset
    covariance: np.ndarray  # of the unknowns
    noise: float  # the variance beyond that of the records

    @functools.cached_property
    def columns(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        samples = self.samples
        return to_host(samples.times[0]), to_host(samples.sensors[0]), to_host(samples.values[0])

    @functools.cached_property
    def zeroed(self) -> np.ndarray:
        """The sensors that the zeros belong to."""
        slots = np.empty(0) if self.samples.slots is None else to_host(self.samples.slots[0])
        return np.array([self.columns[1][slots == n][0] for n in range(self.samples.n_zeros)], int)

    def tones_at(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Mode coefficients `(times, modes)`, and their slopes by the phases and then the slips."""
        tones, n = self.templates.tones[self.number], self.templates.n_bases
        own = len(tones.bases)
        turning = np.outer(times, tones.bases)
        angles = self.unknowns[:own] + turning * (1 + self.unknowns[n : n + own])
        phasors = 1j * np.exp(1j * angles @ tones.orders.T)
        slopes = np.zeros((len(times), len(tones.centre), 2 * n))
        for base in range(own):
            slopes[..., base] = (phasors * tones.orders[:, base] @ tones.amplitudes).real
            slopes[..., n + base] = slopes[..., base] * turning[:, base, None]
        return tones.at(angles), slopes

    def steady_slopes(self, points: np.ndarray) -> np.ndarray:
        """By the zeros, the gain and the offset."""
        mean = self.templates.runs[self.number].mean[points] - self.templates.level
        return np.column_stack([points[:, None] == self.zeroed, mean, np.ones(len(points))])

    def neighbourhoods(
        self, at: np.ndarray
    ) -> Iterator[tuple[np.ndarray, slice, np.ndarray, np.ndarray]]:
        """For some times: their rows, their nearest samples, the inverse root of the broadband
        covariance of those, and each pattern's covariance with them, `(times, samples, patterns)`.
        """
        part, (times, sensors, _) = self.templates.broadband[self.number], self.columns
        white = self.templates.white[self.number][sensors] + self.noise
        if self.samples.repeats is not None:
            repeats = to_host(self.samples.repeats[0]) > 0
            white += 2 * self.templates.runs[self.number].steps[sensors] * repeats
        stride = _NEAREST_SAMPLES // 3
        starts = (np.searchsorted(times, at) // stride - 1) * stride
        starts = starts.clip(0, max(0, len(times) - _NEAREST_SAMPLES))
        for start in np.unique(starts):
            near = slice(start, start + _NEAREST_SAMPLES)
            patterns = self.templates.runs[self.number].modes[:, sensors[near]].T @ part.patterns
            matrix = covariance(part.correlation, part.tick, times[near], patterns)
            values, axes = np.linalg.eigh(matrix + np.diag(white[near]))
            root = axes / np.sqrt(np.maximum(values, white[near].min()))
            rows = np.flatnonzero(starts == start)
            for span in spans(len(rows), _TIMES_AT_ONCE):
                lagged = correlation_between(
                    part.correlation, part.tick, at[rows[span]], times[near]
                )
                yield rows[span], near, root, lagged * patterns.conj()


def forecast(fitted: Fitted, at: np.ndarray) -> Forecast:
    """The tones, plus what the samples still tell of the broadband part at each time."""
    templates, run = fitted.templates, fitted.templates.runs[fitted.number]
    gain = 1 + fitted.unknowns[-2]
    offset = fitted.unknowns[-1] - fitted.unknowns[-2] * templates.level
    series, zeros = fitted.tones_at(at)[0], fitted.unknowns[2 * templates.n_bases : -2]
    if fitted.number in templates.correlated:
        (times, sensors, values), patterns = (
            fitted.columns,
            templates.broadband[fitted.number].patterns,
        )
        expected = run.mean[sensors] + (fitted.tones_at(times)[0] * run.modes[:, sensors].T).sum(1)
        rest = (values - offset - (sensors[:, None] == fitted.zeroed) @ zeros) / gain - expected
        for rows, near, root, terms in fitted.neighbourhoods(at):
            series[rows] += (root @ (rest[near] @ root) @ terms @ patterns.T).real
    return Forecast(gain * series, gain, offset, fitted.zeroed, zeros)


def forecast_deviation(fitted: Fitted, at: np.ndarray) -> np.ndarray:
    """What the samples leave open of the broadband part and of the unknowns, and the noise."""
    templates, run = fitted.templates, fitted.templates.runs[fitted.number]
    (times, sensors, _), part = fitted.columns, templates.broadband[fitted.number]
    modes, n_steady = run.modes.astype(np.float64), len(fitted.zeroed) + 2
    series, slopes = fitted.tones_at(at)
    slopes = np.pad(slopes, [(0, 0), (0, 0), (0, n_steady)])
    slopes[..., -2] = series
    prior = (part.patterns @ part.patterns.conj().T).real
    variances = np.tile(run.leftover + ((prior @ modes) * modes).sum(0), (len(at), 1))
    if fitted.number in templates.correlated:
        seen, seen_slopes = (
            np.einsum("km,mk...->m...", modes[:, sensors], each) for each in fitted.tones_at(times)
        )
        seen_slopes = np.hstack([seen_slopes, fitted.steady_slopes(sensors)])
        seen_slopes[:, -2] += seen
        for rows, near, root, terms in fitted.neighbourhoods(at):
            told = root.T @ (terms @ part.patterns.T).real  # (times, samples, modes)
            slopes[rows] -= told.swapaxes(1, 2) @ (root.T @ seen_slopes[near])
            for row, explained in zip(rows, told.swapaxes(1, 2) @ told, strict=True):
                variances[row] -= ((explained @ modes) * modes).sum(0)
    steady = fitted.steady_slopes(np.arange(modes.shape[1]))
    for span in spans(len(at), _VALUES_AT_ONCE // (modes.shape[1] * slopes.shape[2])):
        at_points = modes.T @ slopes[span]
        at_points[..., -n_steady:] += steady
        # A phase that is wholly lost doubles the variance, and does no more.
        doubt = ((at_points @ fitted.covariance) * at_points).sum(-1)
        most = 2 * run.variance + (
            (steady @ fitted.covariance[-n_steady:, -n_steady:]) * steady
        ).sum(-1)
        variances[span] = variances[span].clip(0) * (1 + fitted.unknowns[-2]) ** 2 + np.minimum(
            doubt, most
        )
    return np.sqrt(variances)
