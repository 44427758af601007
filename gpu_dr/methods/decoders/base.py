"""What a decoder is."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator

from gpu_dr.backend.device import Device


@dataclass(frozen=True)
class Mixture:
    """Decoded snapshots are `features @ shares_ @ X` plus `weights` times the rows `indices` of X.

    Either half may be None. Each row's total share of the training snapshots X is 1.
    """

    features: np.ndarray | None = None
    indices: np.ndarray | None = None
    weights: np.ndarray | None = None


@dataclass(frozen=True)
class Fold:
    train: np.ndarray
    test: np.ndarray


class Decoder(BaseEstimator, ABC):
    """Sees only coordinates, and answers with how to mix the training snapshots."""

    name: ClassVar[str]
    shares_: np.ndarray | None = None
    needs_float64 = False

    @abstractmethod
    def check(self) -> None:
        """Refuse settings that cannot work."""

    @abstractmethod
    def fit(self, z: np.ndarray, device: Device) -> Self: ...

    @abstractmethod
    def mixture(self, z: np.ndarray, selves: np.ndarray | None = None) -> Mixture:
        """`selves` names, for each row, a training snapshot that must have no share in it."""

    @property
    def is_settled(self) -> bool:
        """Whether no setting is left to validation."""
        return True

    def validate(
        self, z: np.ndarray, targets: np.ndarray, folds: list[Fold], device: Device
    ) -> tuple[float, "Decoder"]:
        """The squared error on the folds' test rows, and this decoder with its settings settled."""
        error = 0.0
        for fold in folds:
            mixture = self.fit(z[fold.train], device).mixture(z[fold.test])
            error += ((self.apply(mixture, targets[fold.train]) - targets[fold.test]) ** 2).sum()
        return error, self

    def apply(self, mixture: Mixture, rows: np.ndarray) -> np.ndarray:
        """The mixture of short rows on the host that stand for the training snapshots."""
        from scipy.sparse import csr_array

        result = 0 if mixture.features is None else mixture.features @ (self.shares_ @ rows)
        if mixture.indices is not None and mixture.weights is not None:
            m, k = mixture.indices.shape
            parts = mixture.weights.ravel(), mixture.indices.ravel(), np.arange(m + 1) * k
            result = result + csr_array(parts, shape=(m, len(rows))) @ rows
        return np.asarray(result)
