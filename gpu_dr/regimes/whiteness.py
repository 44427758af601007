"""Whether a misfit is noise, or a wave that the regime lacks.

With the noise level unknown, a misfit of any size could be noise. Only its shape can tell.
"""

import numpy as np
from scipy.special import fdtri

from gpu_dr.backend.arrays import Array, array_module, to_host
from gpu_dr.regimes.verdict import FALSE_ALARMS

N_SHAPES = 3
N_FREQUENCIES = 64  # up to 20 cycles in the samples' span
_FITTED_BEFORE = 4  # phase, frequency, gain and offset


def wave_angles(times: Array, valid: Array) -> tuple[Array, Array]:
    """`(batch, m)` angles at the first frequency, and `(batch, N_FREQUENCIES, m)` at all."""
    xp, elapsed = array_module(times), (times - times[:, :1]) * valid
    turns = 2 * elapsed / (elapsed.max(1, keepdims=True) + 1e-300)
    multiples = xp.arange(N_FREQUENCIES, dtype=np.float32)[:, None]
    return turns, turns.astype(np.float32)[:, None] * multiples


def wave_energy(times: Array, shapes: Array, misfit: Array, valid: Array) -> Array:
    """What one wave of any frequency explains of each `(batch, m)` misfit; 0 if chance could.

    `shapes`, `(batch, m, N_SHAPES)`, are the modes that may carry it, at the samples' sensors.
    """
    xp = array_module(misfit)
    shapes, misfit = shapes * valid[..., None], misfit * valid
    shapes = shapes / xp.sqrt((shapes * shapes).sum(1, keepdims=True) + 1e-300)
    turns, angles = wave_angles(times, valid)
    weighted = shapes * misfit[..., None]
    power = ((xp.cos(angles) @ weighted) ** 2 + (xp.sin(angles) @ weighted) ** 2).sum(-1)
    best = (turns * power.argmax(1)[:, None])[..., None]

    columns = xp.concatenate([shapes * xp.cos(best), shapes * xp.sin(best)], axis=-1)
    across, n_columns = columns.swapaxes(1, 2), 2 * N_SHAPES
    overlap = across @ misfit[..., None]
    weights = xp.linalg.inv(across @ columns + 1e-9 * xp.eye(n_columns)) @ overlap
    explained, total = (weights * overlap).sum((1, 2)), (misfit * misfit).sum(1)
    degrees = to_host(valid.sum(1)) - n_columns - _FITTED_BEFORE
    ratio = fdtri(n_columns, degrees.clip(1), 1 - FALSE_ALARMS / N_FREQUENCIES)
    least_share = np.where(degrees > 0, ratio / (ratio + degrees.clip(1) / n_columns), 2)
    return explained * (explained > xp.asarray(least_share) * total)
