"""What each sensor of a query reads, by itself: whether it is faulty, and whether it has a zero."""

from dataclasses import replace

import numpy as np

from gpu_dr.regimes.library import Run
from gpu_dr.regimes.queries import FEWEST_SAMPLES, Samples
from gpu_dr.regimes.verdict import Drift

MOST_ZEROS = 16
_OFTEN = 4  # readings that earn a zero, among sensors that are mostly read once
_STUCK = 5  # equal readings at different times
_FAR, _LOUD = 6, 30  # in standard deviations; and in the other sensors' variance
_QUIET = (6, 1 / 60), (10, 1 / 15), (25, 1 / 8)  # from so many readings, the same for a dead one


class _Readings:
    """Sums over each sensor's samples, `(batch, sensors of the query)`, padded with counts of 0."""

    def __init__(self, samples: Samples, step: float) -> None:
        batch, m = samples.valid.shape
        rows = np.arange(batch)[:, None]
        order = np.argsort(np.where(samples.valid, samples.sensors, 2**62), axis=1, kind="stable")
        sensors, times = samples.sensors[rows, order], samples.times[rows, order]
        same = (sensors[:, 1:] == sensors[:, :-1]) & samples.valid[:, 1:]
        numbers = np.zeros((batch, m), np.int64)
        np.cumsum(~same & samples.valid[:, 1:], axis=1, out=numbers[:, 1:])
        self.shape = batch, int(numbers[:, -1].max()) + 1
        self.numbers, self.repeats = np.empty_like(numbers), np.zeros((batch, m), np.int8)
        self.numbers[rows, order] = numbers
        values = samples.values[rows, order]
        again = same & (times[:, 1:] - times[:, :-1] < 0.75 * step)
        changes = same & (values[:, 1:] != values[:, :-1])
        self.repeats[rows, order[:, 1:]] = again * (1 + changes)
        self._places = (numbers + rows * self.shape[1]).ravel()
        self.counts, self.sensors = self._sums(samples.valid), np.zeros(self.shape, np.int64)
        self.sensors[rows, numbers[:, ::-1]] = sensors[:, ::-1]  # the first of each is written last
        self.means = self._sums(values) / np.maximum(self.counts, 1)
        deviations = (values - self.means[rows, numbers]) * samples.valid
        self.variances = self._sums(deviations**2) / np.maximum(self.counts - 1, 1)
        self.distinct = self.counts - self._sums(self.repeats[rows, order] > 0)

    def _sums(self, terms: np.ndarray) -> np.ndarray:
        return np.bincount(self._places, terms.ravel(), np.prod(self.shape)).reshape(self.shape)

    def of_samples(self, of_sensors: np.ndarray) -> np.ndarray:
        return of_sensors[np.arange(self.shape[0])[:, None], self.numbers]


class SensorCheck:
    """A sensor is faulty if it is stuck, or if it alone is grossly at odds with every run."""

    def __init__(self, runs: list[Run], drift: Drift) -> None:
        self._drift, self._step = drift, min(run.dt for run in runs)
        self._means = np.nan_to_num([run.mean for run in runs])
        self._variances = np.array([run.variance for run in runs])
        self._typical = self._variances.mean(1)[:, None, None]
        self._moves = (np.array([run.steps + run.noise for run in runs]) > 0).all(0)

    def __call__(self, samples: Samples) -> tuple[Samples, dict[int, np.ndarray]]:
        """The samples of the sound sensors, with their slots; and each row's faulty sensors."""
        readings = _Readings(samples, self._step)
        faulty = self._faulty(readings, samples)
        faulty &= ((readings.counts * ~faulty).sum(1) >= FEWEST_SAMPLES)[:, None]
        named = {
            int(row): readings.sensors[row, faulty[row]] for row in np.flatnonzero(faulty.any(1))
        }
        if named:
            samples = replace(
                samples, valid=samples.valid & ~readings.of_samples(faulty)
            ).in_order()
            readings = _Readings(samples, self._step)
        slots = self._slots(readings) if self._drift.zero else None
        slots = None if slots is None else np.where(samples.valid, readings.of_samples(slots), -1)
        return replace(samples, slots=slots, repeats=readings.repeats), named

    @staticmethod
    def _slots(readings: _Readings) -> np.ndarray:
        """A zero shows as what a sensor's readings share. In a single one it passes for noise."""
        counts = readings.counts
        few_sensors = counts.sum(1, keepdims=True) >= 2 * (counts > 0).sum(1, keepdims=True)
        ranks = np.argsort(np.argsort(-counts, axis=1, kind="stable"), axis=1)
        return np.where(
            (counts >= np.where(few_sensors, 1, _OFTEN)) & (ranks < MOST_ZEROS), ranks, -1
        )

    def _faulty(self, readings: _Readings, samples: Samples) -> np.ndarray:
        present, drift = readings.counts > 0, self._drift
        stuck = readings.variances <= (1e-12 * readings.means) ** 2
        stuck &= (readings.distinct >= _STUCK) & self._moves[readings.sensors]
        stuck &= (present & ~stuck).any(1, keepdims=True)
        judged = present & ~stuck
        noise = 0 if samples.noise is None else samples.noise[:, None] ** 2
        means, variances = self._means[:, readings.sensors], self._variances[:, readings.sensors]
        lenient = variances + 0.1 * self._typical + noise + 1e-300
        departures = readings.means - means
        shared, level = _median(np.stack([departures, means]), judged)
        departures = np.abs(departures - shared)
        allowed = 2 * (drift.zero + drift.gain * np.abs(means - level)) + _FAR * np.sqrt(lenient)
        gross = judged & (departures > allowed)
        if gross.any():  # noise that nobody stated scatters all sensors alike
            gross &= departures > allowed + _FAR * _median(departures, judged) * (
                judged.sum(1, keepdims=True) > 4
            )
        if (often := judged & (readings.distinct >= _QUIET[0][0])).any():
            least = np.select(
                [readings.distinct >= n for n, _ in _QUIET[::-1]], [s for _, s in _QUIET[::-1]]
            )
            ratios = readings.variances / lenient
            usual, enough = _median(ratios, often), often & (often.sum(1, keepdims=True) > 2)
            gross |= enough & (readings.variances < least * variances * np.minimum(usual, 2))
            gross |= enough & (ratios > _LOUD * np.maximum(usual, 1))
        if not gross.any(2).all(0).any():  # for each query, some run has no objection
            return stuck
        # The run that explains most sensors, and those best, has the say.
        strain = (
            np.minimum(departures / allowed, 1)
            + np.abs(np.log(readings.variances / lenient + 0.01)) * often / 4
        )
        best = (1e3 * gross.sum(2) + (strain * (judged & ~gross)).sum(2)).argmin(0)
        gross = gross[best, np.arange(len(best))]
        return stuck | (gross & (3 * gross.sum(1) <= judged.sum(1))[:, None])


def _median(values: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """Along the last axis of `(..., batch, n)`, which stays; the upper one of an even number."""
    ordered = np.sort(np.where(counted, values, np.inf), axis=-1)
    middle = ordered[..., np.arange(len(counted)), counted.sum(1) // 2, None]
    return np.where(counted.any(1, keepdims=True), middle, 0)
