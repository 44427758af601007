"""Choosing the method, by queries from the end of each training record."""

import math
import warnings

import numpy as np

from gpu_dr.backend.device import Device
from gpu_dr.errors import GpuDrWarning, warn
from gpu_dr.regimes import drawing
from gpu_dr.regimes.engine import METHODS, Engine
from gpu_dr.regimes.library import learn_run, usable_points
from gpu_dr.regimes.queries import Sensors
from gpu_dr.regimes.records import Record, labels_of
from gpu_dr.regimes.verdict import Drift

_TRAINING_SHARE = 0.7
_QUERIES = 300
_SAMPLES = 20
_NOISE = 0.2  # of the typical fluctuation
_POOR_ACCURACY = 0.8


def choose_method(
    records: list[Record], n_modes: float | str, drift: Drift, device: Device
) -> tuple[str, dict[str, float]]:
    """The method, and the accuracy of each one tried. A later one must win beyond chance."""
    records = [record for record in records if len(record.stack) >= drawing.SHORTEST_TO_SPLIT]
    labels = labels_of(records)
    if len(labels) < 2:
        return METHODS[0], {}
    early, late = drawing.split_in_time(records, _TRAINING_SHARE)
    with warnings.catch_warnings(action="ignore", category=GpuDrWarning):  # said once already
        runs = [learn_run(record, n_modes, device) for record in early]
    sensors, rng = Sensors(usable_points(runs), None), np.random.default_rng(0)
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
        found = Engine(runs, sensors, method, drift, device).classify(queries.columns, None)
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
