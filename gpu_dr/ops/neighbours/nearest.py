"""Nearest neighbours among short rows: coordinates, or projections of snapshots."""

from typing import Any

import numpy as np
from scipy.spatial import KDTree

from gpu_dr.backend import twins
from gpu_dr.backend.arrays import Array, array_module, to_device_of, to_host
from gpu_dr.backend.device import Device
from gpu_dr.backend.threads import map_parallel, spans
from gpu_dr.data.planner import block_bytes
from gpu_dr.errors import InputError
from gpu_dr.ops.neighbours.cuml import search_with_cuml
from gpu_dr.ops.neighbours.topk import smallest_k

TREE_DIMENSIONS = 9
_NEIGHBOURS_A_TASK = 2**14
_LARGEST_COMPILED_K = 200  # its insertions cost k²


def nearest_by_products(
    products: Array, row_norms: Array, column_norms: Array, k: int
) -> tuple[Array, Array]:
    """Squared distances and indices of each row's k nearest columns."""
    scores, indices = smallest_k(products, k, column_norms, -2.0)
    return (scores + to_device_of(scores, row_norms)[:, None]).clip(0, None), indices


def without_self(squared: Array, indices: Array, selves: Array) -> tuple[Array, Array]:
    """Drop from each row the entry `selves` names, or else its last."""
    xp = array_module(indices)
    after = (indices[:, :-1] == selves[:, None]).cumsum(axis=1, dtype=np.int32) > 0
    squared, indices = (xp.where(after, each[:, 1:], each[:, :-1]) for each in (squared, indices))
    return squared, indices


class PointIndex:
    """A k-d tree in few dimensions on the CPU, and otherwise products in blocks, or cuML."""

    def __init__(self, points: np.ndarray, device: Device) -> None:
        self.n, self.device, self._points = len(points), device, points
        few_dimensions = points.shape[1] <= TREE_DIMENSIONS
        self._uses_tree = few_dimensions and (not device.is_gpu or self.n > 2**18)
        self._trees: dict[Any, Any] = {}
        if not self._uses_tree:
            self._columns = device.put(np.ascontiguousarray(points.T))
            self._norms = device.put(_squared_norms(points))

    def nearest(self, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Squared distances and indices, (m, k) each, nearest first."""
        squared, indices = map(to_host, self.nearest_where_found(queries, k))
        return squared, indices

    def nearest_where_found(self, queries: np.ndarray, k: int) -> tuple[Array, Array]:
        """The same, left on the GPU if they were found there."""
        if not float(np.abs(queries).max(initial=0)) < 1e150:
            raise InputError("Coordinates hold NaN, infinity or values too large to square.")
        squared, indices = np.empty((len(queries), k)), np.empty((len(queries), k), np.int64)
        has_tree = self._uses_tree
        left = search_with_cuml(self._points, queries, self.device, has_tree, squared, indices)
        if len(left):
            found = (self._in_tree if has_tree else self._by_products)(queries[left], k)
            if len(left) == len(queries):
                return found
            squared[left], indices[left] = map(to_host, found)
        return squared, indices

    def _in_tree(self, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        saved = 2e-7 * len(queries) * k * 1.4 ** (queries.shape[1] - 3)
        compiled = k <= _LARGEST_COMPILED_K and twins.twin("ops.neighbours.nearest", saved)
        kind = compiled.BoxTree if compiled else _SciPyTree
        if kind not in self._trees:
            self._trees[kind] = kind(self._points)
        tree = self._trees[kind]
        order = tree.order if np.array_equal(queries, self._points) else np.arange(len(queries))
        squared, indices = np.empty((len(queries), k)), np.empty((len(queries), k), np.int64)

        def search(rows: slice) -> None:
            squared[order[rows]], indices[order[rows]] = tree.query(queries[order[rows]], k)

        map_parallel(search, spans(len(queries), _NEIGHBOURS_A_TASK // k))
        return squared, indices

    def _by_products(self, queries: np.ndarray, k: int) -> tuple[Array, Array]:
        device, xp = self.device, self.device.xp
        there, norms = device.put(queries, self._columns.dtype), device.put(_squared_norms(queries))

        def search(rows: slice) -> tuple[Array, Array]:
            return nearest_by_products(there[rows] @ self._columns, norms[rows], self._norms, k)

        line_bytes = self.n * self._columns.itemsize
        step = min(8192 if device.is_gpu else 192, block_bytes(device) // line_bytes)
        run = map if device.is_gpu else map_parallel
        pieces = zip(*run(search, spans(len(queries), step)), strict=True)
        squared, indices = map(xp.concatenate, pieces)
        return squared, indices


class _SciPyTree:
    def __init__(self, points: np.ndarray) -> None:
        self._tree = KDTree(points, leafsize=24, balanced_tree=False)
        self.order = self._tree.indices

    def query(self, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        distances, indices = self._tree.query(queries, k)
        return distances.reshape(-1, k) ** 2, indices.reshape(-1, k)


def _squared_norms(rows: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", rows, rows, dtype=np.float64)
