"""How well a classifier does on times that it has not seen."""

import copy
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpu_dr.backend.stages import stage
from gpu_dr.errors import InputError
from gpu_dr.regimes import drawing
from gpu_dr.regimes.classifier import RegimeClassifier
from gpu_dr.regimes.queries import ESTIMATE, FEWEST_SAMPLES, as_noise
from gpu_dr.regimes.records import Record, as_records, screened

SAMPLE_COUNTS = (5, 10, 20, 40)
_NOISE_IN_FLUCTUATIONS = (0.0, 0.25, 0.5, 1.0)
_RANDOM_LAYOUTS = 20


@dataclass(frozen=True)
class Placement:
    """Accuracy when all samples come from a few sensors."""

    sensors: np.ndarray  # the proposed ones
    accuracy: float
    random_accuracies: np.ndarray  # of as many sensors, in each of several random layouts


@dataclass(frozen=True)
class Evaluation:
    model: RegimeClassifier  # fitted on the early part of each record
    samples: list[int]
    noise: list[float]
    span: float
    confusion: np.ndarray  # (samples, noise, true label, found label) counts
    placement: Placement | None

    @property
    def accuracy(self) -> np.ndarray:
        """`(samples, noise)`: the share of the queries that got the right label."""
        return np.einsum("snii->sn", self.confusion) / self.confusion.sum((2, 3)).clip(1)

    @property
    def middle(self) -> tuple[int, int]:
        """The sample count and the noise level, by number, of the one case shown in detail."""
        return len(self.samples) // 2, len(self.noise) // 2


def evaluate_regimes(
    records: Mapping[Any, Any],
    dt: Any = None,
    *,
    classifier: RegimeClassifier | None = None,
    sensor_names: Sequence[str] | None = None,
    samples: Sequence[int] = SAMPLE_COUNTS,
    noise: Sequence[float] | None = None,
    span: float | None = None,
    n_queries: int = 100,
    n_sensors: int | None = None,
    train_share: float = 0.6,
    seed: int = 0,
) -> Evaluation:
    """Fit a copy of a classifier on the start of each record, and query it from the rest.

    Args:
        records: As for `RegimeClassifier.fit`.
        dt: Likewise.
        classifier: Gives the settings. By default `RegimeClassifier()`.
        sensor_names: As for `fit`.
        samples: The sizes of query to try. Samples lie at random sensors and times.
        noise: Standard deviations to add, undisclosed. By default up to the typical fluctuation.
        span: The time that a query covers. By default three periods.
        n_queries: For each regime and case.
        n_sensors: Also set this many proposed sensors against as many random ones.
        train_share: The part of each record to learn from.
        seed: Of the random queries.

    Returns:
        The `accuracy`, `(samples, noise)`; the `confusion` counts; the fitted `model`; and with
        `n_sensors` the `placement`.

    Raises:
        InputError: If a record is too short to be split.

    Examples:
        >>> records, dt = dr.cylinder_pressure()
        >>> phase = dr.RegimeClassifier("phase")
        >>> cases = {"samples": [30], "noise": [0.01], "n_queries": 5}
        >>> found = dr.evaluate_regimes(records, dt, classifier=phase, **cases)
        >>> found.accuracy.shape
        (1, 1)
    """
    samples = sorted(set(samples))
    if not samples or samples[0] < FEWEST_SAMPLES:
        raise InputError(f"Too few samples: a query needs {FEWEST_SAMPLES} or more, not {samples}.")
    if n_queries < 1 or not (span is None or 0 <= span < np.inf):
        raise InputError(f"n_queries and span must be positive, not {n_queries} and {span}.")
    if noise is not None:
        as_noise(noise, max(len(noise), 1))
    early, late = drawing.split_in_time(as_records(records, dt), train_share)
    model = copy.copy(classifier or RegimeClassifier()).fit_records(early, sensor_names)
    engine, rng = model.engine, np.random.default_rng(seed)
    late = [screened(record, model.outliers, engine.device) for record in late]
    n_bytes = 64 * n_queries * len(engine.labels) * samples[-1]
    engine.device.require(n_bytes, "Drawing the queries", "ask for fewer")
    if noise is None:
        fluctuation = drawing.typical_fluctuation(model.runs_)
        noise = [float(f"{share * fluctuation:.2g}") for share in _NOISE_IN_FLUCTUATIONS]
    noise = sorted(set(noise))
    span = drawing.typical_span(model.runs_) if span is None else span
    span = min(span, max((len(record.stack) - 1) * record.dt for record in late))
    usable = np.flatnonzero(engine.sensors.usable)
    queries = drawing.draw_queries(late, n_queries, samples[-1], span, usable, rng, engine.device)
    confusion = np.zeros((len(samples), len(noise), *[len(engine.labels)] * 2), int)
    with stage("evaluate", total=len(samples) * len(noise)) as running:
        for (i, count), (j, level) in itertools.product(enumerate(samples), enumerate(noise)):
            asked = queries.noisy(count, engine.sensors.units.outward(level, shifted=False), rng)
            found = engine.classify(asked.columns, ESTIMATE).scores.argmax(1)
            np.add.at(confusion[i, j], (asked.truth, found), 1)
            running.done += 1
    placement = None
    if n_sensors is not None:
        case = n_queries, samples[len(samples) // 2], span, noise[len(noise) // 2]
        placement = _try_placement(model, late, n_sensors, *case, rng)
    return Evaluation(model, samples, noise, span, confusion, placement)


def _try_placement(
    model: RegimeClassifier,
    records: list[Record],
    n_sensors: int,
    n_queries: int,
    n_samples: int,
    span: float,
    noise: float,
    rng: np.random.Generator,
) -> Placement:
    engine = model.engine

    def accuracy(sensors: np.ndarray, count: int) -> float:
        queries = drawing.draw_queries(records, count, n_samples, span, sensors, rng, engine.device)
        asked = queries.noisy(n_samples, engine.sensors.units.outward(noise, shifted=False), rng)
        return float(
            np.mean(engine.classify(asked.columns, ESTIMATE).scores.argmax(1) == asked.truth)
        )

    proposed, usable = model.propose_sensors(n_sensors), np.flatnonzero(engine.sensors.usable)
    layouts = [rng.choice(usable, n_sensors, replace=False) for _ in range(_RANDOM_LAYOUTS)]
    others = [accuracy(layout, -(-n_queries // 4)) for layout in layouts]
    return Placement(proposed, accuracy(proposed, n_queries), np.array(others))
