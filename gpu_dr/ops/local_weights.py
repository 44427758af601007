"""Writing a point as a weighted sum of its neighbours: LLE's and the decoder's local step."""

import numpy as np

from gpu_dr.backend.arrays import Array, array_module, beside, to_host


def barycentre_weights(local_gram: Array, reg: float) -> Array:
    """(batch, k) weights that sum to 1, from Gram matrices of the differences to k neighbours."""
    gram = to_host(local_gram)
    k = gram.shape[1]
    trace = np.einsum("bii->b", gram)
    scaled = gram / np.where(trace > 0, trace, 1)[:, None, None] + max(reg, 1e-14) * np.eye(k)
    weights = np.linalg.solve(scaled, np.ones((len(gram), k, 1)))[..., 0]
    return beside(local_gram, weights / weights.sum(axis=1, keepdims=True))


def combine_rows(rows: Array, indices: Array, weights: Array) -> Array:
    """`out[i] = sum_j weights[i, j] * rows[indices[i, j]]`."""
    xp = array_module(rows)
    out = xp.zeros((len(indices), rows.shape[1]), rows.dtype)
    for j in range(indices.shape[1]):
        out += weights[:, j, None] * rows[indices[:, j]]
    return out
