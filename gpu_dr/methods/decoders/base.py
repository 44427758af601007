"""Keeping a decoder from extrapolating wildly where it has no training snapshots.

A row's gain is the factor by which its mixture amplifies the training snapshots' noise.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator

from gpu_dr.backend.device import Device
from gpu_dr.errors import positive_number
from gpu_dr.methods.decoders.validation import Validation
from gpu_dr.ops.products.combine_rows import combine_rows


@dataclass(frozen=True)
class Mixture:
    """Decoded snapshots are `features @ shares_ @ X` plus `weights` times the rows `indices` of X.

    Either half may be None. Each row's total share of the training snapshots X is 1.
    """

    features: np.ndarray | None = None
    indices: np.ndarray | None = None
    weights: np.ndarray | None = None


class Decoder(BaseEstimator, ABC):
    """The way back from coordinates: it says how to mix the training snapshots."""

    name: ClassVar[str]
    shares_: np.ndarray | None = None
    needs_float64 = False
    max_gain: float | None = None

    def check(self) -> None:
        """Refuse settings that cannot work."""
        if self.max_gain is not None:
            positive_number("The decoder's max_gain", self.max_gain)

    @abstractmethod
    def fit(self, z: np.ndarray, device: Device) -> Self: ...

    @abstractmethod
    def mixture(self, z: np.ndarray, selves: np.ndarray | None = None) -> Mixture:
        """With `selves`, the rows are those training snapshots, and none has a share in itself."""

    def neighbour_count(self, n: int, n_components: int) -> int:
        """How many of `n` training snapshots it looks up for each row."""
        return 0

    @property
    def is_settled(self) -> bool:
        """Whether no setting is left to validation."""
        return True

    def validate(self, trial: Validation) -> tuple[float, "Decoder"]:
        """The squared error on the folds' test rows, and this decoder with its settings settled."""
        z, targets, error = trial.z, trial.targets, 0.0
        for fold in trial.folds:
            mixture = self.fit(z[fold.train], trial.device).mixture(z[fold.test])
            error += ((self.apply(mixture, targets[fold.train]) - targets[fold.test]) ** 2).sum()
        return error, self

    def apply(self, mixture: Mixture, rows: np.ndarray) -> np.ndarray:
        """The mixture of short rows on the host that stand for the training snapshots."""
        result = 0 if mixture.features is None else mixture.features @ (self.shares_ @ rows)
        if mixture.indices is not None and mixture.weights is not None:
            result = result + combine_rows(rows, mixture.indices, mixture.weights)
        return np.asarray(result)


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
