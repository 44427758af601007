"""Modes for filling gaps, by iterated POD with the rank chosen on hidden values."""

import numpy as np

from gpu_dr.backend.arrays import to_host
from gpu_dr.backend.device import Device
from gpu_dr.backend.stages import stage
from gpu_dr.io.stack import Stack
from gpu_dr.ops.data.staging import read_whole

_HIDDEN_SHARE = 0.02
_MOST_HIDDEN = 100_000
_MOST_SWEEPS = 40
_MOST_MODES = 256


def gappy_modes(
    stack: Stack, left_out: np.ndarray, point_means: np.ndarray, device: Device
) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the orthonormal modes that best predict valid values hidden from the fit."""
    n, p = len(stack), stack.n_points
    n_bytes = (26 + 8 * device.is_gpu) * n * p  # CuPy's products copy a transposed factor
    device.require(n_bytes + device.used, 'fill="gappy"', 'use fill="interpolate"')
    xp, random = device.xp, np.random.default_rng(0)
    data = read_whole(stack, device) - device.put(point_means)
    data[:, device.put(left_out)] = 0
    flat = data.reshape(-1)
    drawn = random.integers(n * p, size=min(_MOST_HIDDEN, int(_HIDDEN_SHARE * n * p) + 8))
    hidden = device.put(np.unique(drawn))
    hidden = hidden[~xp.isnan(flat[hidden])]
    truth = flat[hidden]
    flat[hidden] = np.nan
    unknown = xp.flatnonzero(xp.isnan(flat))
    flat[unknown] = 0

    modes = xp.empty((0, p))
    best_error, best = np.inf, (xp.zeros(p), modes)
    rank, setbacks = 0, 0
    with stage("gappy POD"):
        while setbacks < 3 and rank < min(n - 1, p - 1, _MOST_MODES):
            rank = min(rank + 1 + rank // 3, n - 1, p - 1)
            fresh = device.put(random.standard_normal((rank - len(modes), p)))
            modes = xp.concatenate([modes, fresh])
            error = np.inf
            for _ in range(_MOST_SWEEPS):
                mean = data.mean(axis=0)
                data -= mean
                temporal = xp.linalg.qr(data @ modes.T)[0]
                modes = xp.linalg.qr(data.T @ temporal)[0].T
                flat[unknown] = ((data @ modes.T) @ modes).reshape(-1)[unknown]
                data += mean
                previous, error = error, float(xp.linalg.norm(flat[hidden] - truth))
                if error > 0.995 * previous:
                    break
            setbacks = 0 if error < 0.99 * best_error else setbacks + 1
            if setbacks == 0:
                best_error, best = error, (mean, modes)
    return point_means + to_host(best[0]), to_host(best[1]) * ~left_out
