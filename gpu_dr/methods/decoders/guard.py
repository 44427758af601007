"""Keeping a decoder from extrapolating wildly where it has no training snapshots.

A row's gain is the factor by which its mixture amplifies the training snapshots' noise.
"""

import numpy as np

from gpu_dr.methods.decoders.base import Mixture

FALLBACK_NEIGHBOURS = 8
_LEAST_LIMIT, _TOLERATED_ERROR = 2.0, 0.2


def gain_limit(relative_error: float) -> float:
    """The less a decoder gets wrong among its snapshots, the further it may extrapolate."""
    return max(_LEAST_LIMIT, _TOLERATED_ERROR / max(relative_error, 1e-12))


def beyond(limit: float | None, rows: np.ndarray) -> np.ndarray:
    """The numbers of the rows whose norm exceeds the limit."""
    if limit is None:
        return np.empty(0, np.int64)
    return np.flatnonzero(~(np.einsum("ij,ij->i", rows, rows) <= limit**2))


def with_means(mixture: Mixture, rows: np.ndarray, neighbours: np.ndarray) -> Mixture:
    """The mixture, with each of `rows` replaced in place by the mean of its `neighbours`."""
    count = neighbours.shape[1]
    if mixture.features is not None:
        mixture.features[rows] = 0
    if mixture.indices is None or mixture.weights is None:
        assert mixture.features is not None
        indices, weights = (np.zeros((len(mixture.features), 0), t) for t in (np.int64, float))
    else:
        indices, weights = mixture.indices, mixture.weights
    padding = (0, 0), (0, max(0, count - indices.shape[1]))
    indices, weights = np.pad(indices, padding), np.pad(weights, padding)
    weights[rows] = 0
    indices[rows, :count], weights[rows, :count] = neighbours, 1 / count
    return Mixture(mixture.features, indices, weights)
