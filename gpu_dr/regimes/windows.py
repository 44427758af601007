"""Following a long log through its changes of regime."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gpu_dr.backend.threads import spans
from gpu_dr.errors import InputError, warn
from gpu_dr.regimes.engine import Engine
from gpu_dr.regimes.queries import FEWEST_SAMPLES, as_noise, check_clock, prepare
from gpu_dr.regimes.verdict import Classification

_SAMPLES_AT_ONCE = 2**18
_BYTES_PER_WINDOW = 200


@dataclass(frozen=True)
class Timeline(Classification):
    """A batch of answers, one for each window from `start` up to `stop`."""

    start: np.ndarray
    stop: np.ndarray


def follow(
    engine: Engine,
    columns: Sequence[np.ndarray],
    window: float,
    step: float | None,
    noise: float | None,
) -> Timeline:
    step = window if step is None else step
    if not (0 < window < math.inf and 0 < step < math.inf):
        raise InputError(f"window and step must be positive times, not {window} and {step}.")
    check_clock(columns[0], engine.shortest_period)
    log = prepare([column.reshape(1, -1) for column in columns], None, engine.sensors, None)
    times, sensors, values = (column[log.valid] for column in (log.times, log.sensors, log.values))
    duration = times[-1] - times[0]
    n_windows = max(0, math.ceil((duration - window) / step - 1e-6)) + 1
    engine.device.require(n_windows * _BYTES_PER_WINDOW, f"{n_windows:,} windows", "raise the step")
    starts = times[0] + step * np.arange(n_windows)
    rounding = 1e-9 * window + 2 * np.spacing(abs(log.origin[0]))  # samples lie on the edges
    first, last = (np.searchsorted(times, edges - rounding) for edges in (starts, starts + window))
    if step <= window:
        last[-1] = len(times)
    full = last - first >= FEWEST_SAMPLES
    if not full.any():
        raise InputError(
            f"Too few samples: no window of {window} holds {FEWEST_SAMPLES}. Use a longer window."
        )
    if not full.all():
        warn(f"Left out {(~full).sum()} windows with fewer than {FEWEST_SAMPLES} samples.")
    starts, first, last = starts[full] + log.origin[0], first[full], last[full]
    parts = []
    for span in spans(len(starts), _SAMPLES_AT_ONCE // (last - first).max()):
        rows = first[span, None] + np.arange((last - first)[span].max())
        inside = rows < last[span, None]
        rows = np.where(inside, rows, 0)
        batch = [times[rows], sensors[rows], np.where(inside, values[rows], np.nan)]
        found = engine.classify(batch, as_noise(noise, len(rows)))
        parts.append((found.label, found.scores, found.known, found.noise))
    label, scores, known, levels = map(np.concatenate, zip(*parts, strict=True))
    return Timeline(label, scores, known, levels, engine.labels, starts, starts + window)
