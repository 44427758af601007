"""Running one method over any number of queries, in bounded memory."""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpu_dr.backend.device import Device
from gpu_dr.backend.stages import stage
from gpu_dr.backend.threads import map_parallel, spans, thread_count
from gpu_dr.regimes.faults import SensorCheck
from gpu_dr.regimes.library import Run
from gpu_dr.regimes.likelihood import Likelihood
from gpu_dr.regimes.queries import Noise, Samples, check_clock, prepare
from gpu_dr.regimes.records import labels_of
from gpu_dr.regimes.sensors import Sensors
from gpu_dr.regimes.verdict import Calibration, Classification, Drift, Forecast, Scorer, Verdict

METHODS = ("phase", "gaussian", "lasso")
_SAMPLES_AT_ONCE = 2**18
_BYTES_PER_SAMPLE, _BYTES_A_SAMPLE_AND_RUN = 300, 100  # while queries are checked and sorted

type _Job = tuple[np.ndarray, int, int]  # rows, their greatest length, and their difficulty


@dataclass(frozen=True)
class Answers:
    """A classification, and what lies behind it for each query."""

    found: Classification
    strangeness: np.ndarray
    only_noisy: np.ndarray


class Engine:
    """A library on a device, with one method of scoring."""

    def __init__(
        self,
        runs: list[Run],
        sensors: Sensors,
        method: str,
        drift: Drift,
        device: Device,
        calibration: Calibration | None = None,
    ) -> None:
        self.runs, self.sensors, self.drift, self.device = runs, sensors, drift, device
        self.labels, self.calibration = labels_of(runs), calibration or Calibration()
        mixed = len({type(label) for label in self.labels}) > 1
        self._label_array = np.array(self.labels, object if mixed else None)
        self._label_of_run = np.array([self.labels.index(run.label) for run in runs])
        self._members = self._label_of_run[:, None] == np.arange(len(self.labels))
        self.shortest_period = min((run.period for run in runs if run.period), default=math.inf)
        self._check_sensors = SensorCheck(runs, drift)
        self._likelihood = Likelihood(runs, drift, device, free=method == "gaussian")
        self._sparse: Scorer | None = None
        if method == "lasso":
            from gpu_dr.regimes.sparse import SparseCoding

            self._sparse = SparseCoding(runs, drift, device)

    @functools.cached_property
    def _without_phases(self) -> Likelihood:
        return Likelihood(self.runs, self.drift, self.device, free=True)

    def classify(self, columns: Sequence[np.ndarray], noise: Noise) -> Classification:
        """The answers to `(batch, m)` times, sensors and values."""
        return self.answer(columns, noise).found

    def answer(self, columns: Sequence[np.ndarray], noise: Noise) -> Answers:
        n_queries, m = columns[2].shape
        winners, only_noisy = np.empty(n_queries, int), np.empty(n_queries, bool)
        scores, (strangeness, levels) = (
            np.empty((n_queries, len(self.labels))),
            np.empty((2, n_queries)),
        )
        faulty = np.empty(n_queries, object)
        faulty.fill(())
        n_bytes = _BYTES_PER_SAMPLE + _BYTES_A_SAMPLE_AND_RUN * len(self.runs)
        at_once = min(_SAMPLES_AT_ONCE, self.device.spare // (2 * n_bytes))
        run_jobs: Any = map if self.device.is_gpu or n_queries == 1 else map_parallel
        with stage("classify", total=n_queries) as running:
            for span in spans(n_queries, at_once // max(m, 1)):
                samples, left_out = self._prepare(columns, noise, span)
                for row, sensors in left_out.items():
                    faulty[span.start + row] = tuple(map(self.sensors.name, sensors))
                jobs = list(self._jobs(samples))
                answers = run_jobs(functools.partial(self._judge, samples), jobs)
                for (rows, _, _), (verdict, shares) in zip(jobs, answers, strict=True):
                    rows = rows + span.start
                    winners[rows], scores[rows], levels[rows] = (
                        verdict.winners,
                        shares,
                        verdict.noise,
                    )
                    strangeness[rows], only_noisy[rows] = verdict.strangeness, verdict.only_noisy
                running.done = span.stop
        label, known = (
            self._label_array[self._label_of_run[winners]],
            strangeness < self.calibration.limit,
        )
        found = Classification(label, scores, known, levels, self.labels, faulty)
        return Answers(found, strangeness, only_noisy & ~known)

    def forecasts(
        self, columns: Sequence[np.ndarray], noise: Noise, at: np.ndarray, with_deviation: bool
    ) -> Iterator[tuple[Run, bool, Forecast, np.ndarray | None]]:
        """For each query: its run, whether that fits, and the forecast at its row of `at`."""
        for row, times in enumerate(at):
            samples, _ = self._prepare(columns, noise, slice(row, row + 1))
            (job,) = self._jobs(samples)
            verdict, _ = self._judge(samples, job)
            likelihood, part, difficulty = self._work(samples, job)
            query = part, difficulty, int(verdict.winners[0]), times - samples.origin[0]
            deviation = likelihood.deviation(*query) if with_deviation else None
            known = bool(verdict.strangeness[0] < self.calibration.limit)
            yield (
                self.runs[query[2]],
                known,
                (self._sparse or likelihood).predict(*query),
                deviation,
            )

    def _prepare(
        self, columns: Sequence[np.ndarray], noise: Noise, span: slice
    ) -> tuple[Samples, dict[int, np.ndarray]]:
        check_clock(columns[0][span], self.shortest_period)
        first = span.start if len(columns[2]) > 1 else None
        levels = noise[span] if isinstance(noise, np.ndarray) else noise
        return self._check_sensors(
            prepare([each[span] for each in columns], levels, self.sensors, first)
        )

    def _jobs(self, samples: Samples) -> Iterator[_Job]:
        """Rows alike in length and difficulty, so that no answer depends on the other queries."""
        counts = samples.valid.sum(1)
        difficulties = self._likelihood.difficulty(-2 * samples.times[:, 0])
        groups = 64 * difficulties + np.log2(counts).astype(int)
        threads = 1 if self.device.is_gpu or len(counts) == 1 else thread_count()
        budget = min(self.device.sizes.query_bytes, self.device.spare // (2 * threads))
        for group in set(groups.tolist()):
            rows = np.flatnonzero(groups == group)
            length, difficulty = int(counts[rows].max()), int(difficulties[rows[0]])
            scorers = self._without_phases if difficulty < 0 else self._likelihood, self._sparse
            n_bytes = max(
                each.bytes_per_query(length, max(difficulty, 0)) for each in scorers if each
            )
            self.device.require(n_bytes, f"A query of {length} samples", "use fewer samples")
            for span in spans(len(rows), budget // n_bytes):
                yield rows[span], length, difficulty

    def _work(self, samples: Samples, job: _Job) -> tuple[Likelihood, Samples, int]:
        rows, length, difficulty = job
        likelihood = self._without_phases if difficulty < 0 else self._likelihood
        return likelihood, samples.part(rows, length, self.device), max(difficulty, 0)

    def _judge(self, samples: Samples, job: _Job) -> tuple[Verdict, np.ndarray]:
        """Also gives the labels' scores."""
        likelihood, part, difficulty = self._work(samples, job)
        scores = np.empty((len(job[0]), len(self.labels)))

        def choose(weights: np.ndarray, logarithmic: bool) -> np.ndarray:
            shares = self._members.astype(float)
            if logarithmic:  # every label is equally likely, however many runs it has
                weights = np.exp(
                    (weights - weights.max(1, keepdims=True)) / self.calibration.temperature
                )
                shares /= shares.sum(0)
            scores[:] = weights @ shares + 1e-300
            scores[:] /= scores.sum(1, keepdims=True)
            return np.where(self._members.T[scores.argmax(1)], weights, -1).argmax(1)

        verdict = (self._sparse or likelihood).judge(part, difficulty, choose)
        if self._sparse and not samples.estimates_noise:  # a sparse fit has no model of turbulence
            verdict = likelihood.judge(part, difficulty, lambda *_: verdict.winners)
        return verdict, scores
