"""Decoders that mix the few training snapshots whose coordinates are nearest."""

from abc import abstractmethod
from typing import Self

import numpy as np

from gpu_dr.backend.arrays import to_host
from gpu_dr.backend.device import Device
from gpu_dr.backend.threads import spans
from gpu_dr.methods import checks
from gpu_dr.methods.decoders.base import Decoder, Mixture
from gpu_dr.ops.local_weights import barycentre_weights
from gpu_dr.ops.nearest import PointIndex, without_self
from gpu_dr.ops.neighbours import check_neighbour_count

_LOCAL_ENTRIES = 2**22


class _LocalDecoder(Decoder):
    n_neighbors: int | None
    reg: float

    def check(self) -> None:
        if self.n_neighbors is not None:
            checks.whole_number("The decoder's n_neighbors", self.n_neighbors)
        checks.positive_number("The decoder's reg", self.reg)

    def fit(self, z: np.ndarray, device: Device) -> Self:
        self.n_neighbors_ = self.n_neighbors or min(3 * z.shape[1] + 4, len(z) - 1)
        check_neighbour_count(self.n_neighbors_, len(z), "The decoder's n_neighbors")
        self._z, self._index, self._device = z, PointIndex(z, device), device
        return self

    def mixture(self, z: np.ndarray, selves: np.ndarray | None = None) -> Mixture:
        k = self.n_neighbors_
        squared, indices = self._index.nearest(z, k + (selves is not None))
        if selves is not None:
            _, indices = without_self(squared, indices, selves)
        weights = np.empty(indices.shape)
        for rows in spans(len(z), _LOCAL_ENTRIES // (k * max(k, z.shape[1]))):
            weights[rows] = self._weights(self._z[indices[rows]] - z[rows, None])
        return Mixture(None, indices, weights)

    @abstractmethod
    def _weights(self, offsets: np.ndarray) -> np.ndarray:
        """From the neighbours' coordinates less the query's, (m, k, d), nearest first."""


class NeighborDecoder(_LocalDecoder):
    """The mix of neighbours that reproduces the coordinates, as in Mendez (2023).

    It suits clean, well-sampled manifolds. On noisy data a small `reg` can do worse than the mean.

    Args:
        n_neighbors: How many training snapshots are mixed.
        reg: Added to each local Gram matrix, as a share of its trace.
    """

    name = "neighbor"

    def __init__(self, n_neighbors: int = 10, reg: float = 1e-6) -> None:
        self.n_neighbors = n_neighbors
        self.reg = reg

    def _weights(self, offsets: np.ndarray) -> np.ndarray:
        offsets = self._device.put(offsets)
        return to_host(barycentre_weights(offsets @ offsets.transpose(0, 2, 1), self.reg))


class TaylorDecoder(_LocalDecoder):
    """The nearest snapshot plus a gradient fitted to the next nearest (Farzamnik et al., 2023).

    Args:
        n_neighbors: How many snapshots take part. By default 3 a coordinate, plus 4.
        reg: Damps the gradient along directions in which the neighbours hardly differ.
    """

    name = "taylor"

    def __init__(self, n_neighbors: int | None = None, reg: float = 1e-9) -> None:
        self.n_neighbors = n_neighbors
        self.reg = reg

    def _weights(self, offsets: np.ndarray) -> np.ndarray:
        steps, to_query = offsets[:, 1:] - offsets[:, :1], -offsets[:, 0, :, None]
        normal = steps.transpose(0, 2, 1) @ steps
        trace = np.trace(normal, axis1=1, axis2=2)
        normal += self.reg * np.where(trace > 0, trace, 1)[:, None, None] * np.eye(steps.shape[2])
        others = (steps @ np.linalg.solve(normal, to_query))[:, :, 0]
        return np.column_stack([1 - others.sum(axis=1), others])
