"""Decoders that mix the few training snapshots whose coordinates are nearest."""

from abc import abstractmethod
from typing import Self

import numpy as np

from gpu_dr.backend.arrays import to_host
from gpu_dr.backend.device import Device
from gpu_dr.backend.threads import spans
from gpu_dr.errors import positive_number, whole_number
from gpu_dr.methods.decoders import base
from gpu_dr.methods.decoders.base import Decoder, Mixture
from gpu_dr.methods.decoders.validation import Validation
from gpu_dr.ops.neighbours.local_weights import barycentre_weights
from gpu_dr.ops.neighbours.nearest import PointIndex, without_self
from gpu_dr.ops.neighbours.search import check_neighbour_count
from gpu_dr.ops.products.combine_rows import combine_rows

_LOCAL_ENTRIES = 2**22
_LEAST_REG_IN_COORDINATES = 1e-4  # below it, the smaller system loses digits


class _LocalDecoder(Decoder):
    n_neighbors: int | None
    reg: float

    def check(self) -> None:
        if self.n_neighbors is not None:
            whole_number("The decoder's n_neighbors", self.n_neighbors)
        positive_number("The decoder's reg", self.reg)
        super().check()

    def neighbour_count(self, n: int, n_components: int) -> int:
        return self.n_neighbors or max(1, min(3 * n_components + 4, n - 1))

    def fit(self, z: np.ndarray, device: Device) -> Self:
        self.n_neighbors_ = self.neighbour_count(*z.shape)
        check_neighbour_count(self.n_neighbors_, len(z), "The decoder's n_neighbors")
        self._z, self._index, self._device = z, PointIndex(z, device), device
        return self

    def mixture(self, z: np.ndarray, selves: np.ndarray | None = None) -> Mixture:
        indices = nearest_others(self._index, z, self.n_neighbors_, selves)
        weights = self._all_weights(self._z, indices, z, self._device)
        wild = base.beyond(self.max_gain, weights)
        nearest = indices[wild, : base.FALLBACK_NEIGHBOURS]
        return base.with_means(Mixture(None, indices, weights), wild, nearest)

    def validate(self, trial: Validation) -> tuple[float, Decoder]:
        z, targets, tested = trial.z, trial.targets, trial.tested
        indices = trial.neighbours[:, : self.neighbour_count(trial.fewest, z.shape[1])]
        weights = self._all_weights(z, indices, z[tested], trial.device)
        return ((combine_rows(targets, indices, weights) - targets[tested]) ** 2).sum(), self

    def _all_weights(
        self, points: np.ndarray, indices: np.ndarray, queries: np.ndarray, device: Device
    ) -> np.ndarray:
        weights, k = np.empty(indices.shape), indices.shape[1]
        for rows in spans(len(queries), _LOCAL_ENTRIES // (k * max(k, points.shape[1]))):
            offsets = points.take(indices[rows], axis=0)
            offsets -= queries[rows, None]
            weights[rows] = self._weights(offsets, device)
        return weights

    @abstractmethod
    def _weights(self, offsets: np.ndarray, device: Device) -> np.ndarray:
        """From the neighbours' coordinates less the query's, (m, k, d), nearest first."""


class NeighborDecoder(_LocalDecoder):
    """The mix of neighbours that reproduces the coordinates, as in Mendez (2023).

    It suits clean, well-sampled manifolds. On noisy data a small `reg` can do worse than the mean.

    Args:
        n_neighbors: How many training snapshots are mixed.
        reg: Added to each local Gram matrix, as a share of its trace.
        max_gain: Where the mix would amplify the snapshots' noise by more than this, the mean
            of the nearest snapshots is given instead. None sets no limit.

    References:
        Mendez, Measurement Science and Technology 34, 2023.

    Examples:
        >>> model = dr.Isomap(3, decoder=dr.NeighborDecoder(8)).fit(dr.transient_wake(100))
        >>> model.decode([[0.0, 0.0, 0.0]]).shape
        (1, 2, 30, 71)
    """

    name = "neighbor"

    def __init__(
        self, n_neighbors: int = 10, reg: float = 1e-6, max_gain: float | None = None
    ) -> None:
        self.n_neighbors = n_neighbors
        self.reg = reg
        self.max_gain = max_gain

    def _weights(self, offsets: np.ndarray, device: Device) -> np.ndarray:
        _, k, d = offsets.shape
        if d < k and self.reg >= _LEAST_REG_IN_COORDINATES:  # d unknowns for k (Woodbury)
            weights = 1 - _damped_mix(offsets, np.ones(k) @ offsets, self.reg)
            return weights / weights.sum(axis=1, keepdims=True)
        offsets = device.put(offsets)
        return to_host(barycentre_weights(offsets @ offsets.transpose(0, 2, 1), self.reg))


class TaylorDecoder(_LocalDecoder):
    """The nearest snapshot plus a gradient fitted to the next nearest (Farzamnik et al., 2023).

    Args:
        n_neighbors: How many snapshots take part. By default 3 a coordinate, plus 4.
        reg: Damps the gradient along directions in which the neighbours hardly differ.
        max_gain: As for `NeighborDecoder`.

    References:
        Farzamnik and co-workers, Journal of Fluid Mechanics 955, 2023.

    Examples:
        >>> model = dr.Isomap(3, decoder=dr.TaylorDecoder()).fit(dr.transient_wake(100))
        >>> model.decode([[0.0, 0.0, 0.0]]).shape
        (1, 2, 30, 71)
    """

    name = "taylor"

    def __init__(
        self, n_neighbors: int | None = None, reg: float = 1e-9, max_gain: float | None = None
    ) -> None:
        self.n_neighbors = n_neighbors
        self.reg = reg
        self.max_gain = max_gain

    def _weights(self, offsets: np.ndarray, device: Device) -> np.ndarray:
        others = _damped_mix(offsets[:, 1:] - offsets[:, :1], -offsets[:, 0], self.reg)
        return np.column_stack([1 - others.sum(axis=1), others])


def nearest_others(
    index: PointIndex, z: np.ndarray, k: int, selves: np.ndarray | None
) -> np.ndarray:
    squared, indices = index.nearest(z, k + (selves is not None))
    return indices if selves is None else without_self(squared, indices, selves)[1]


def _damped_mix(steps: np.ndarray, goals: np.ndarray, reg: float) -> np.ndarray:
    """The least weights (m, k) with which `steps` (m, k, d) add up to `goals` (m, d)."""
    normal = steps.transpose(0, 2, 1) @ steps
    diagonal = np.einsum("mii->mi", normal)
    trace = diagonal.sum(axis=1, keepdims=True)
    diagonal += reg * np.where(trace > 0, trace, 1)
    return (steps @ np.linalg.solve(normal, goals[:, :, None]))[:, :, 0]
