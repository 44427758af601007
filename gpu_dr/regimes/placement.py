"""Where to put a few sensors."""

from typing import Any

import numpy as np

from gpu_dr.backend.device import Device
from gpu_dr.errors import InputError, is_whole
from gpu_dr.regimes.library import Run, usable_points

_NOISE = 0.05  # of the typical signal; also what orders the sensors beyond the library's rank


def propose_sensors(runs: list[Run], count: int, device: Device, allowed: Any = True) -> np.ndarray:
    """Flat indices, best first: QR with column pivoting and a ridge.

    The rows are what sets each regime's mean apart, and its modes at their own amplitudes. Each
    pivot is the point that the sensors chosen so far predict worst.
    """
    usable = np.flatnonzero(usable_points(runs) & allowed)
    if not len(usable):
        raise InputError("The region holds no valid point. Give x_min, x_max, y_min, y_max.")
    if not is_whole(count) or count > len(usable):
        raise InputError(f"Ask for 1 to {len(usable)} sensors, not {count!r}.")
    n_rows = sum(len(run.modes) + 1 for run in runs)
    device.require(16 * n_rows * len(usable), "Placing sensors", "keep fewer modes or points")
    means = np.array([run.mean[usable] for run in runs])
    rows = [means - means.mean(0)]
    for run in runs:
        amplitudes = np.linalg.norm(run.whole.patterns, axis=1)
        rows.append(amplitudes[:, None] * run.modes[:, usable])
    noise = np.sum([run.noise[usable] for run in runs], axis=0)
    energy = np.sum([run.variance[usable] for run in runs], axis=0) + (rows[0] ** 2).sum(0)
    signal = (1 - noise / (energy + 1e-300)).clip(0)
    # Noise tells nothing, however loud. But where all steps are large, the records are just slow.
    weights = (signal / np.median(signal)).clip(0, 1) if np.median(signal) > 0.5 else 1
    features = device.put(np.concatenate(rows) * weights)
    unexplained = (features * features).sum(0)
    ridge = _NOISE**2 * float(unexplained.mean()) or 1.0
    uncertainty = device.xp.eye(n_rows)
    chosen = []
    for _ in range(count):
        chosen.append(point := int(unexplained.argmax()))
        direction = uncertainty @ features[:, point]
        direction /= device.xp.sqrt(direction @ features[:, point] + ridge)
        uncertainty -= direction[:, None] * direction
        unexplained -= (direction @ features) ** 2
        unexplained[point] = -np.inf
    return usable[chosen]
