"""Running one method over any number of queries, in bounded memory."""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from gpu_dr.backend.device import Device
from gpu_dr.backend.stages import stage
from gpu_dr.backend.threads import map_parallel, spans, thread_count
from gpu_dr.regimes.library import Run
from gpu_dr.regimes.likelihood import Likelihood
from gpu_dr.regimes.queries import Samples, Sensors, check_clock, prepare
from gpu_dr.regimes.records import labels_of
from gpu_dr.regimes.verdict import Classification, Drift, Scorer

METHODS = ("phase", "gaussian", "lasso")
_SAMPLES_AT_ONCE = 2**18
_BYTES_PER_SAMPLE = 200  # while queries are checked and sorted
_CPU_BYTES = 2**24  # for each thread, to stay near the cache
_GPU_BYTES = 2**30


class Engine:
    """A library on a device, with one method of scoring."""

    def __init__(
        self, runs: list[Run], sensors: Sensors, method: str, drift: Drift, device: Device
    ) -> None:
        self.runs, self.sensors, self.drift, self.device = runs, sensors, drift, device
        self.labels = labels_of(runs)
        mixed = len({type(label) for label in self.labels}) > 1
        self._label_array = np.array(self.labels, object if mixed else None)
        self._label_of_run = np.array([self.labels.index(run.label) for run in runs])
        self._members = self._label_of_run[:, None] == np.arange(len(self.labels))
        self.shortest_period = min((run.period for run in runs if run.period), default=math.inf)
        self._scorer: Scorer
        if method == "lasso":
            from gpu_dr.regimes.sparse import SparseCoding

            self._scorer = SparseCoding(runs, drift, device)
        else:
            self._scorer = Likelihood(runs, drift, device, free=method == "gaussian")

    @functools.cached_property
    def _without_phases(self) -> Scorer:
        return Likelihood(self.runs, self.drift, self.device, free=True)

    def classify(self, columns: Sequence[np.ndarray], noise: np.ndarray | None) -> Classification:
        """The answers to `(batch, m)` times, sensors and values."""
        n_queries, m = columns[2].shape
        winners, known = np.empty(n_queries, int), np.empty(n_queries, bool)
        scores, levels = np.empty((n_queries, len(self.labels))), np.empty(n_queries)
        at_once = min(_SAMPLES_AT_ONCE, self.device.spare // (2 * _BYTES_PER_SAMPLE))
        run_jobs: Any = map if self.device.is_gpu or n_queries == 1 else map_parallel
        with stage("classify", total=n_queries) as running:
            for span in spans(n_queries, at_once // max(m, 1)):
                samples = self._prepare(columns, noise, span)
                jobs = list(self._jobs(samples))
                answers = run_jobs(functools.partial(self._judge, samples), jobs)
                for (rows, _, _), answer in zip(jobs, answers, strict=True):
                    rows = rows + span.start
                    winners[rows], scores[rows], known[rows], levels[rows] = answer
                running.done = span.stop
        label = self._label_array[self._label_of_run[winners]]
        return Classification(label, scores, known, levels, self.labels)

    def forecasts(
        self, columns: Sequence[np.ndarray], noise: np.ndarray | None, at: np.ndarray
    ) -> Iterator[tuple[Run, bool, np.ndarray, float, float]]:
        """For each query its run, whether that fits, and `Scorer.predict` at its row of `at`."""
        for row, times in enumerate(at):
            samples = self._prepare(columns, noise, slice(row, row + 1))
            (job,) = self._jobs(samples)
            (run,), _, (known,), _ = self._judge(samples, job)
            scorer, part, difficulty = self._work(samples, job)
            forecast = scorer.predict(part, difficulty, run, times - samples.origin[0])
            yield self.runs[run], known, *forecast

    def _prepare(
        self, columns: Sequence[np.ndarray], noise: np.ndarray | None, span: slice
    ) -> Samples:
        check_clock(columns[0][span], self.shortest_period)
        first = span.start if len(columns[2]) > 1 else None
        levels = None if noise is None else noise[span]
        return prepare([column[span] for column in columns], levels, self.sensors, first)

    def _jobs(self, samples: Samples) -> Iterator[tuple[np.ndarray, int, int]]:
        """Rows alike in length and difficulty, so that no answer depends on the other queries."""
        counts = samples.valid.sum(1)
        difficulties = self._scorer.difficulty(-2 * samples.times[:, 0])
        groups = 64 * difficulties + np.log2(counts).astype(int)
        threads = 1 if self.device.is_gpu or len(counts) == 1 else thread_count()
        preferred = _GPU_BYTES if self.device.is_gpu else _CPU_BYTES
        budget = min(preferred, self.device.spare // (2 * threads))
        for group in set(groups.tolist()):
            rows = np.flatnonzero(groups == group)
            length, difficulty = int(counts[rows].max()), int(difficulties[rows[0]])
            scorer = self._without_phases if difficulty < 0 else self._scorer
            n_bytes = scorer.bytes_per_query(length, max(difficulty, 0))
            self.device.require(n_bytes, f"A query of {length} samples", "use fewer samples")
            for span in spans(len(rows), budget // n_bytes):
                yield rows[span], length, difficulty

    def _work(
        self, samples: Samples, job: tuple[np.ndarray, int, int]
    ) -> tuple[Scorer, Samples, int]:
        rows, length, difficulty = job
        scorer = self._without_phases if difficulty < 0 else self._scorer
        return scorer, samples.part(rows, length, self.device), max(difficulty, 0)

    def _judge(self, samples: Samples, job: tuple[np.ndarray, int, int]) -> tuple[np.ndarray, ...]:
        """The best run, the labels' scores, and that run's fit and noise."""
        scorer, part, difficulty = self._work(samples, job)
        verdict = scorer.judge(part, difficulty)
        weights, shares = verdict.scores, self._members.astype(float)
        if verdict.logarithmic:  # every label is equally likely, however many runs it has
            weights = np.exp(weights - weights.max(1, keepdims=True))
            shares /= shares.sum(0)
        scores = weights @ shares + 1e-300
        scores /= scores.sum(1, keepdims=True)
        winners = np.where(self._members.T[scores.argmax(1)], weights, -1).argmax(1)
        rows = np.arange(len(winners))
        return winners, scores, verdict.known[rows, winners], verdict.noise[rows, winners]
