"""The twin of kernels/local_weights.cu."""

import numpy as np

from gpu_dr.backend.jit import REORDER_SUMS, compiled


@compiled(fastmath=REORDER_SUMS)
def barycentre_weights(gram: np.ndarray, ridge: float, weights: np.ndarray) -> None:
    """Solve by L D Lᵀ, which unlike Cholesky survives a pivot that rounding made negative."""
    k = gram.shape[1]
    lower = np.empty((k + 1, k))  # its last row is the right-hand side
    inverse_pivots, scaled = np.empty(k), np.empty(k)
    for b in range(len(gram)):
        trace = 0.0
        for i in range(k):
            trace += gram[b, i, i]
        unit = trace if trace > 0 else 1.0
        for i in range(k + 1):
            for j in range(min(i + 1, k)):
                lower[i, j] = gram[b, i, j] / unit if i < k else 1.0
        for j in range(k):
            for c in range(j):
                scaled[c] = lower[j, c] * inverse_pivots[c]
            for i in range(j, k + 1):
                known = 0.0
                for c in range(j):
                    known += lower[np.uint64(i), c] * scaled[c]
                lower[i, j] -= known
            pivot = lower[j, j] + ridge
            inverse_pivots[j] = 1 / (pivot if pivot != 0 else ridge)
        total = 0.0
        for i in range(k - 1, -1, -1):
            weight = weights[b, i] = lower[k, i] * inverse_pivots[i]
            total += weight
            for j in range(i):
                lower[k, j] -= lower[i, j] * weight
        for i in range(k):
            weights[b, i] /= total
