"""Locally linear embedding."""

from typing import Any

import numpy as np
import scipy.sparse as sparse

from gpu_dr.backend.arrays import to_host
from gpu_dr.backend.device import Device, select_device
from gpu_dr.backend.stages import stage
from gpu_dr.backend.threads import spans
from gpu_dr.data.stack import Stack
from gpu_dr.errors import positive_number
from gpu_dr.methods import checks
from gpu_dr.methods.decoders.base import Decoder
from gpu_dr.methods.memory import graph_bytes
from gpu_dr.methods.nonlinear import ManifoldReduction
from gpu_dr.ops.distances.snapshots import exact_distances, pair_distances
from gpu_dr.ops.eigen.smallest import smallest_singular_pairs
from gpu_dr.ops.neighbours.graph import joining_links
from gpu_dr.ops.neighbours.local_weights import barycentre_weights
from gpu_dr.ops.neighbours.search import check_neighbour_count, nearest_neighbours
from gpu_dr.ops.snapshots.view import Snapshots

_BYTES_A_LOCAL_ENTRY = 64


class LLE(ManifoldReduction):
    """Coordinates in which each snapshot is the same mix of its neighbours as in the data.

    Args:
        n_components: The number of coordinates. Each column has unit norm.
        n_neighbors: Each snapshot is mixed from this many nearest others.
        reg: Added to each local Gram matrix, as a share of its trace.
        decoder: "auto", or a decoder with your own settings.
        weights: As for `POD`, and so are the settings after it.

    Attributes:
        embedding_: The coordinates of the fitted snapshots, `(n_t, n_components)`.
        eigenvalues_: The cost of each coordinate, rising.

    Raises:
        InputError: From `fit`, if a setting or the data cannot be used.
        RankError: If the data has fewer components.
        MemoryLimitError: If the job cannot fit the budget.

    References:
        Roweis and Saul, Science 290, 2000.

    Examples:
        >>> model = dr.LLE(3, n_neighbors=12).fit(dr.transient_wake(200))
        >>> model.embedding_.shape, model.decode(model.embedding_[:5]).shape
        ((200, 3), (5, 2, 30, 71))
    """

    _encodes_by_mixing = True

    def __init__(
        self,
        n_components: int = 2,
        n_neighbors: int = 10,
        reg: float = 1e-3,
        *,
        decoder: str | Decoder = "auto",
        weights: Any = "grid",
        fill: str = "interpolate",
        min_valid: float = 0.5,
        outliers: str = "auto",
        device: str = "auto",
        memory_limit: float | None = None,
    ) -> None:
        self.n_components = n_components
        self.n_neighbors = n_neighbors
        self.reg = reg
        self.decoder = decoder
        self.weights = weights
        self.fill = fill
        self.min_valid = min_valid
        self.outliers = outliers
        self.device = device
        self.memory_limit = memory_limit

    def _check_settings(self, stack: Stack) -> None:
        super()._check_settings(stack)
        check_neighbour_count(self.n_neighbors, len(stack))
        positive_number("reg", self.reg)

    def _check_memory(self, stack: Stack, device: Device) -> None:
        n_bytes = graph_bytes(len(stack), self.n_neighbors)
        device.require(n_bytes, f"LLE of {len(stack):,} snapshots")

    def _embed(self, data: Snapshots) -> None:
        mixing = self._mixing_matrix(data)
        data.release_gram()
        host = select_device("cpu", self.memory_limit) if data.device.is_gpu else data.device
        residual = sparse.csr_array(sparse.eye_array(data.n) - mixing)
        pairs = smallest_singular_pairs(residual, self.n_components, host)
        self._set_embedding(pairs.vectors.T, pairs.values, pairs.next_eigenvalue)

    def _mixing_matrix(self, data: Snapshots) -> sparse.csr_array:
        squared, indices = nearest_neighbours(data, self.n_neighbors)
        if not data.norms.any():
            checks.enough_eigenvalues(self.n_components, 0)
        ends, other_ends = joining_links(data, indices)
        owners, partners = np.concatenate([ends, other_ends]), np.concatenate([other_ends, ends])
        links = np.bincount(owners, minlength=data.n)
        weights = self._local_weights(data, squared, indices) * (links == 0)[:, None]
        mixing = _as_matrix(np.arange(data.n), indices, weights, data.n)
        if len(owners):  # the end of a link takes the other end as one more neighbour
            lengths = exact_distances(data, data, owners, partners)
            indices = np.column_stack([indices[owners], partners])
            weights = self._local_weights(
                data, np.column_stack([squared[owners], lengths]), indices
            )
            mixing += _as_matrix(owners, indices, weights / links[owners, None], data.n)
        return mixing

    def _local_weights(
        self, data: Snapshots, squared: np.ndarray, indices: np.ndarray
    ) -> np.ndarray:
        """The local Gram matrices follow from distances: to the neighbours, and between them."""
        (m, k), put = indices.shape, data.device.put
        first, second = map(put, np.triu_indices(k, 1))
        weights = np.empty((m, k))
        step = min(data.device.spare // 4, 2**30) // (_BYTES_A_LOCAL_ENTRY * k * k)
        with stage("local weights"):
            for rows in spans(m, step):
                near, lengths = put(indices[rows]), put(squared[rows])
                between = pair_distances(data, near[:, first].ravel(), near[:, second].ravel())
                local = lengths[:, :, None] + lengths[:, None, :]
                local[:, first, second] -= between.reshape(len(near), len(first))
                local[:, second, first] = local[:, first, second]
                weights[rows] = to_host(barycentre_weights(local / 2, self.reg))
        return weights

    def _encode_prepared(self, queries: Snapshots) -> np.ndarray:
        data = self._cache["data"]
        squared, indices = nearest_neighbours(data, self.n_neighbors, queries)
        weights = self._local_weights(data, squared, indices)
        # The ridge would spread a fitted snapshot's weight over its neighbours.
        same = squared == 0
        fitted = same.any(axis=1)
        weights[fitted] = same[fitted] / same[fitted].sum(axis=1, keepdims=True)
        return np.einsum("ij,ijk->ik", weights, self._coordinates[indices])


def _as_matrix(
    rows: np.ndarray, indices: np.ndarray, weights: np.ndarray, n: int
) -> sparse.csr_array:
    places = np.repeat(rows, indices.shape[1]).astype(np.int32), indices.ravel().astype(np.int32)
    return sparse.csr_array((weights.ravel(), places), shape=(n, n))
