"""Choosing the method and calibrating its answers, by queries from the end of each record."""

import math
import warnings

import numpy as np

from gpu_dr.backend.device import Device
from gpu_dr.errors import GpuDrWarning, warn
from gpu_dr.regimes import drawing
from gpu_dr.regimes.engine import METHODS, Engine
from gpu_dr.regimes.library import Run, learn_run, usable_points
from gpu_dr.regimes.queries import ESTIMATE
from gpu_dr.regimes.records import Record, labels_of
from gpu_dr.regimes.sensors import Sensors
from gpu_dr.regimes.verdict import Calibration, Drift

_TRAINING_SHARE = 0.7
_QUERIES = 300
_SAMPLES = 20
_NOISE = 0.2  # of the typical fluctuation
_POOR_ACCURACY = 0.8
_DESIGNS = (8, 3, 1), (20, 3, 1), (20, 64, 1), (80, 3, 2)  # samples, sensors, spans
_QUERIES_A_DESIGN = 60
_KNOWN_SHARE, _LOOSEST = 0.98, 6.0
_TEMPERATURES = np.array([1, 1.25, 1.5, 2, 3, 4, 6, 8])


def validate_library(
    records: list[Record], method: str, n_modes: float | str, drift: Drift, device: Device
) -> tuple[str, dict[str, float], Calibration]:
    """The method, the accuracy of each one that "auto" tried, and the method's calibration."""
    records = [record for record in records if len(record.stack) >= drawing.SHORTEST_TO_SPLIT]
    if not records:
        return METHODS[0] if method == "auto" else method, {}, Calibration()
    early, late = drawing.split_in_time(records, _TRAINING_SHARE)
    with warnings.catch_warnings(action="ignore", category=GpuDrWarning):  # said once already
        runs = [learn_run(record, n_modes, device) for record in early]
    sensors, accuracy = Sensors(usable_points(runs)), dict[str, float]()
    if method == "auto":
        method, accuracy = _best_method(runs, late, sensors, drift, device)
    return method, accuracy, _calibration(Engine(runs, sensors, method, drift, device), late)


def _best_method(
    runs: list[Run], late: list[Record], sensors: Sensors, drift: Drift, device: Device
) -> tuple[str, dict[str, float]]:
    """A later one must win beyond chance."""
    labels, rng = labels_of(runs), np.random.default_rng(0)
    if len(labels) < 2:
        return METHODS[0], {}
    queries = drawing.draw_queries(
        late,
        -(-_QUERIES // len(labels)),
        _SAMPLES,
        drawing.typical_span(runs),
        np.flatnonzero(sensors.usable),
        rng,
        device,
    ).noisy(_SAMPLES, _NOISE * drawing.typical_fluctuation(runs), rng)
    best, accuracy, to_beat = METHODS[0], {}, math.inf
    for method in METHODS:
        if to_beat <= 0 or not len(queries.truth):
            break
        found = Engine(runs, sensors, method, drift, device).classify(queries.columns, ESTIMATE)
        errors = int((found.scores.argmax(1) != queries.truth).sum())
        accuracy[method] = 1 - errors / len(queries.truth)
        if errors < to_beat:
            best, to_beat = method, errors - 3 * math.sqrt(errors)
    if accuracy and accuracy[best] < _POOR_ACCURACY:
        warn(
            f"Only {accuracy[best]:.0%} of the queries of {_SAMPLES} samples from the records' own "
            "ends got the right label. The regimes are alike, or a record has not settled: cut off "
            "transients, or evaluate how many samples a query needs."
        )
    return best, accuracy


def _calibration(engine: Engine, late: list[Record]) -> Calibration:
    """Each is only ever loosened: a few held-out seconds cannot show that a rule is too loose."""
    rng, usable = np.random.default_rng(1), np.flatnonzero(engine.sensors.usable)
    count, span = -(-_QUERIES_A_DESIGN // len(engine.labels)), drawing.typical_span(engine.runs)
    strangeness, losses = [], np.zeros(len(_TEMPERATURES))
    for m, n_sensors, spans in _DESIGNS:
        sensors = rng.permutation(usable)[:n_sensors]
        drawn = drawing.draw_queries(late, count, m, spans * span, sensors, rng, engine.device)
        queries = drawn.noisy(m, 0, rng)
        answers = engine.answer(queries.columns, None)
        strangeness.append(answers.strangeness[answers.found.scores.argmax(1) == queries.truth])
        softened = answers.found.scores ** (1 / _TEMPERATURES[:, None, None])
        right = softened[:, np.arange(len(queries.truth)), queries.truth] / softened.sum(2)
        losses -= np.log(right + 1e-3).sum(1)
    default, seen = Calibration(), np.minimum(np.concatenate(strangeness), _LOOSEST)
    limit = max(default.limit, np.quantile(seen, _KNOWN_SHARE)) if len(seen) else default.limit
    return Calibration(float(limit), float(_TEMPERATURES[(losses <= losses.min() + 2).argmax()]))
