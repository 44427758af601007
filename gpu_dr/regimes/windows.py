"""Following a long log through its changes of regime."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpu_dr.backend.threads import spans
from gpu_dr.errors import InputError, warn
from gpu_dr.regimes.engine import Engine
from gpu_dr.regimes.queries import FEWEST_SAMPLES, as_noise, check_clock, usable_samples
from gpu_dr.regimes.verdict import Classification

_SAMPLES_AT_ONCE = 2**18
_BYTES_PER_WINDOW = 200


class OutOfOrderError(InputError):
    """A piece of a log belongs to windows that are closed."""


@dataclass(frozen=True)
class Timeline(Classification):
    """A batch of answers, one for each window from `start` up to `stop`."""

    start: np.ndarray
    stop: np.ndarray


def follow(
    engine: Engine,
    pieces: Iterable[Sequence[np.ndarray]],
    window: float,
    step: float | None,
    noise: Any,
) -> tuple[Timeline, np.ndarray]:
    """Also gives which windows more noise would explain.

    The pieces follow in time. Only what the open windows need of them is kept.
    """
    step = window if step is None else step
    if not (0 < window < math.inf and 0 < step < math.inf):
        raise InputError(f"window and step must be positive times, not {window} and {step}.")
    windows = _Windows(engine, window, step, noise)
    for piece in pieces:
        windows.add(piece)
    return windows.finish()


def in_pieces(columns: Sequence[np.ndarray]) -> Iterator[list[np.ndarray]]:
    """A log that is in order of time needs no copy of its whole."""
    parts = spans(len(columns[2]), _SAMPLES_AT_ONCE * len(columns[2]) // max(1, columns[2].size))
    edges = [(columns[0][part].min(), columns[0][part].max()) for part in parts]
    in_order = all(before[1] <= after[0] for before, after in itertools.pairwise(edges))
    for part in parts if in_order else [slice(None)]:
        yield [column[part] for column in columns]


class _Windows:
    def __init__(self, engine: Engine, window: float, step: float, noise: Any) -> None:
        self._engine, self._window, self._step, self._noise = engine, window, step, noise
        self._held = [np.empty(0), np.empty(0, np.int64), np.empty(0)]  # times from the origin
        self._origin: float | None = None
        self._done = self._n_short = 0
        self._closed = self._latest = -math.inf
        self._parts: list[tuple[np.ndarray, ...]] = []

    def add(self, columns: Sequence[np.ndarray]) -> None:
        check_clock(columns[0], self._engine.shortest_period)
        times, sensors, values, valid = usable_samples(columns, self._engine.sensors)
        if not valid.any():
            return
        if self._origin is None:
            self._origin = float(times[valid].min())
        times = times[valid] - self._origin
        if times.min() < max(self._closed, 0):
            raise OutOfOrderError("The log goes back in time. Sort it, or give it in one piece.")
        self._close(self._count_until(self._latest - self._step), is_end=False)
        joined = [
            np.concatenate(both)
            for both in zip(self._held, (times, sensors[valid], values[valid]), strict=True)
        ]
        order = np.argsort(joined[0], kind="stable")
        self._held, self._latest = (
            [column[order] for column in joined],
            max(self._latest, times.max()),
        )

    def _count_until(self, end: float) -> int:
        return math.floor((end - self._window) / self._step) if end > self._window else 0

    def _close(self, count: int, is_end: bool) -> None:
        """Classify the windows before number `count`."""
        if count <= self._done:
            return
        self._engine.device.require(
            count * _BYTES_PER_WINDOW, f"{count:,} windows", "raise the step"
        )
        (times, sensors, values), starts = self._held, self._step * np.arange(self._done, count)
        # Samples lie on the edges.
        rounding = 1e-9 * self._window + 2 * np.spacing(abs(self._origin or 0) + self._latest)
        first, last = (
            np.searchsorted(times, at - rounding) for at in (starts, starts + self._window)
        )
        if is_end and self._step <= self._window:
            last[-1] = len(times)
        full = last - first >= FEWEST_SAMPLES
        self._done, self._n_short = count, self._n_short + int((~full).sum())
        self._closed = starts[-1] + self._window - rounding
        kept = np.searchsorted(times, count * self._step - rounding)
        self._held = [column[kept:] for column in self._held]
        starts, first, last = starts[full] + self._origin, first[full], last[full]
        for span in spans(len(starts), _SAMPLES_AT_ONCE // (last - first).max(initial=1)):
            rows = first[span, None] + np.arange((last - first)[span].max())
            inside = rows < last[span, None]
            rows = np.where(inside, rows, 0)
            batch = [times[rows], sensors[rows], np.where(inside, values[rows], np.nan)]
            answers = self._engine.answer(batch, as_noise(self._noise, len(rows)))
            found = answers.found
            columns = found.label, found.scores, found.known, found.noise, found.faulty
            self._parts.append((*columns, starts[span], answers.only_noisy))

    def finish(self) -> tuple[Timeline, np.ndarray]:
        if self._origin is not None:
            count = max(0, math.ceil((self._latest - self._window) / self._step - 1e-6)) + 1
            self._close(count, is_end=True)
        if not self._parts:
            raise InputError(
                f"Too few samples: no window of {self._window} holds {FEWEST_SAMPLES}. Use a "
                "longer window."
            )
        if self._n_short:
            warn(f"Left out {self._n_short} windows with fewer than {FEWEST_SAMPLES} samples.")
        label, scores, known, levels, faulty, starts, only_noisy = map(
            np.concatenate, zip(*self._parts, strict=True)
        )
        answers = label, scores, known, levels, self._engine.labels, faulty
        return Timeline(*answers, starts, starts + self._window), only_noisy
