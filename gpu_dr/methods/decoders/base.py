"""What a decoder is."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator

from gpu_dr.backend.device import Device
from gpu_dr.methods import checks
from gpu_dr.methods.decoders.validation import Validation
from gpu_dr.ops.search.local_weights import combine_rows


@dataclass(frozen=True)
class Mixture:
    """Decoded snapshots are `features @ shares_ @ X` plus `weights` times the rows `indices` of X.

    Either half may be None. Each row's total share of the training snapshots X is 1.
    """

    features: np.ndarray | None = None
    indices: np.ndarray | None = None
    weights: np.ndarray | None = None


class Decoder(BaseEstimator, ABC):
    """Sees only coordinates, and answers with how to mix the training snapshots."""

    name: ClassVar[str]
    shares_: np.ndarray | None = None
    needs_float64 = False
    max_gain: float | None = None

    def check(self) -> None:
        """Refuse settings that cannot work."""
        if self.max_gain is not None:
            checks.positive_number("The decoder's max_gain", self.max_gain)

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
