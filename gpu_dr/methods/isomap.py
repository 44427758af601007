"""Isomap: classical scaling of distances along the neighbour graph."""

from typing import Any

import numpy as np
import scipy.sparse as sparse

from gpu_dr.backend.arrays import Array
from gpu_dr.backend.device import Device
from gpu_dr.data.planner import bands
from gpu_dr.data.stack import Stack
from gpu_dr.methods import stored_form
from gpu_dr.methods.decoders.base import Decoder
from gpu_dr.methods.kernel_embedding import KernelEmbedding, apply_projection, embed_kernel
from gpu_dr.methods.landmarks import check_landmarks, choose_landmarks
from gpu_dr.methods.memory import matrix_bytes, require_matrix
from gpu_dr.methods.nonlinear import ManifoldReduction
from gpu_dr.ops.neighbours.graph import neighbour_graph, squared_paths_through
from gpu_dr.ops.neighbours.search import check_neighbour_count, nearest_neighbours
from gpu_dr.ops.paths.lengths import Geodesics, path_lengths
from gpu_dr.ops.snapshots.view import Snapshots


class Isomap(ManifoldReduction):
    """Coordinates whose distances match the shortest paths between snapshots.

    Args:
        n_components: The number of coordinates.
        n_neighbors: Each snapshot is linked to this many nearest others.
        n_landmarks: Find paths from this many snapshots only. The result is approximate.
        decoder: "auto", or a decoder with your own settings.
        weights: As for `POD`, and so are the settings after it.

    Attributes:
        embedding_: The coordinates of the fitted snapshots, `(n_t, n_components)`.
        eigenvalues_: Of the centred squared path lengths.
        geodesics_: The path lengths themselves.
        landmark_error_: With landmarks, an estimate of the error that they bring.

    Raises:
        InputError: From `fit`, if a setting or the data cannot be used.
        RankError: If the data has fewer components.
        MemoryLimitError: If the job cannot fit the budget.

    References:
        Tenenbaum, de Silva and Langford, Science 290, 2000.

    Examples:
        >>> model = dr.Isomap(3, n_neighbors=12).fit(dr.transient_wake(200))
        >>> model.embedding_.shape, model.decode(model.embedding_[:5]).shape
        ((200, 3), (5, 2, 30, 71))
    """

    _FORM = stored_form.KERNEL | {"edges": [np.ndarray]}

    def __init__(
        self,
        n_components: int = 2,
        n_neighbors: int = 10,
        n_landmarks: int | None = None,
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
        self.n_landmarks = n_landmarks
        self.decoder = decoder
        self.weights = weights
        self.fill = fill
        self.min_valid = min_valid
        self.outliers = outliers
        self.device = device
        self.memory_limit = memory_limit

    @property
    def geodesics_(self) -> Geodesics:
        """Path lengths between the fitted snapshots that are not lost, computed when asked for."""
        return Geodesics(self._graph(), self._device(), self._precision)

    def _check_settings(self, stack: Stack) -> None:
        super()._check_settings(stack)
        check_neighbour_count(self.n_neighbors, len(stack))
        check_landmarks(self.n_landmarks, self.n_components)

    def _check_memory(self, stack: Stack, device: Device) -> None:
        require_matrix("Isomap", stack, device, self.n_landmarks)

    def _embed(self, data: Snapshots) -> None:
        self._landmarks = choose_landmarks(data.n, self.n_landmarks)
        self.approximate_ = self._landmarks is not None
        found = data.in_enough_precision(lambda: self._embedding(data))
        signs = self._set_embedding(found.coordinates, found.eigenvalues, found.next_eigenvalue)
        self._projection, self._offset = found.projection * signs, found.offset * signs
        self.landmark_error_ = found.landmark_error

    def _embedding(self, data: Snapshots) -> KernelEmbedding:
        graph = neighbour_graph(data, *nearest_neighbours(data, self.n_neighbors))
        self._edges = graph.data, graph.indices, graph.indptr
        data.release_gram()
        squared = self._paths(data, squared=True)
        return embed_kernel(squared, self._landmarks, self.n_components, data, factor=-0.5)

    def _bytes_to_travel(self) -> int:
        paths = matrix_bytes(len(self._training), self._precision, self.n_landmarks)
        return super()._bytes_to_travel() + paths

    def _graph(self) -> sparse.csr_array:
        return sparse.csr_array(tuple(self._edges), shape=(len(self._edges[2]) - 1,) * 2)

    def _paths(self, data: Snapshots, squared: bool) -> Array:
        require_matrix("Isomap", data.stack, data.device, self.n_landmarks, data.dtype)
        data.make_room(matrix_bytes(data.n, data.dtype, self.n_landmarks))
        return path_lengths(self._graph(), data.device, data.dtype, self._landmarks, squared)

    def _encode_prepared(self, queries: Snapshots) -> np.ndarray:
        data = self._cache["data"]
        squared, indices = nearest_neighbours(data, self.n_neighbors, queries)
        if "paths" not in self._cache:
            paths = self._paths(data, squared=False)
            self._cache["paths"] = paths if self._landmarks is None else paths.T
        paths, results = self._cache["paths"], []
        for band in bands(queries.n, paths.shape[1], data.device, 2**22):
            rows = squared_paths_through(paths, indices[band], np.sqrt(squared[band]))
            results.append(apply_projection(rows, self._projection, self._offset, data.device))
        return np.concatenate(results)
