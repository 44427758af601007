"""The CPU twin of kernels/robust_pull.cu. Columns are the SIMD lanes."""

import numpy as np

from gpu_dr.backend.jit import compiled


@compiled()
def robust_pull(
    samples: np.ndarray,
    fit: np.ndarray,
    ceilings: np.ndarray,
    noise: np.ndarray,
    trusted: np.ndarray,
    n_rows: int,
    n_columns: int,
    noise_per_depth: float,
    least_noise: float,
    cutoff: float,
    fade: float,
) -> None:
    zero, one = samples.dtype.type(0), samples.dtype.type(1)
    depth, below = np.zeros(n_columns, samples.dtype), np.zeros(n_columns, samples.dtype)
    for row in range(n_rows):
        values, fitted, ceiling = samples[row], fit[row], ceilings[row]
        for column in range(n_columns):
            residual = values[column] - fitted[column]
            counts = (residual < zero) & (values[column] < ceiling)
            depth[column] -= residual if counts else zero
            below[column] += one if counts else zero

    slope, top = depth, cutoff / fade
    for column in range(n_columns):
        noise[column] = noise_per_depth * depth[column] / max(below[column], one) + least_noise
        slope[column] = one / (noise[column] * fade)
        trusted[column] = zero

    for row in range(n_rows):
        values, fitted, ceiling = samples[row], fit[row], ceilings[row]
        for column in range(n_columns):
            residual = values[column] - fitted[column]
            weight = min(max(top - residual * slope[column], zero), one)
            weight = zero if (residual < zero) & (values[column] >= ceiling) else weight
            fitted[column] = weight * residual
            trusted[column] += weight
