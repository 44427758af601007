"""Nearest neighbours among short rows: coordinates, or projections of snapshots."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from gpu_dr.backend.arrays import Array, to_host
from gpu_dr.backend.device import Device
from gpu_dr.backend.threads import map_parallel, spans
from gpu_dr.ops.rapids_neighbours import search_with_cuml
from gpu_dr.ops.staging import block_bytes
from gpu_dr.ops.topk import smallest_k

TREE_DIMENSIONS = 9
_NEIGHBOURS_A_TASK = 2**14


def nearest_by_products(
    products: Array, row_norms: np.ndarray, column_norms: Array, k: int
) -> tuple[np.ndarray, np.ndarray]:
    """Squared distances and indices of each row's k nearest columns, on the host."""
    scores, indices = smallest_k(products, k, column_norms, -2.0)
    return np.maximum(to_host(scores) + row_norms[:, None], 0), to_host(indices)


def without_self(
    squared: np.ndarray, indices: np.ndarray, selves: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Drop from each row the entry `selves` names, or else its last."""
    dropped = indices == selves[:, None]
    dropped[~dropped.any(axis=1), -1] = True
    return squared[~dropped].reshape(len(selves), -1), indices[~dropped].reshape(len(selves), -1)


class PointIndex:
    """A k-d tree in few dimensions on the CPU, and otherwise products in blocks, or cuML."""

    def __init__(self, points: np.ndarray, device: Device) -> None:
        self.n, self.device, self._points = len(points), device, points
        use_tree = points.shape[1] <= TREE_DIMENSIONS and (not device.is_gpu or self.n > 2**18)
        self._tree = KDTree(points, leafsize=24, balanced_tree=False) if use_tree else None
        if not use_tree:
            self._columns = device.put(np.ascontiguousarray(points.T))
            self._norms = device.put(_squared_norms(points))

    def nearest(self, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Squared distances and indices, (m, k) each, nearest first."""
        squared, indices = np.empty((len(queries), k)), np.empty((len(queries), k), np.int64)
        has_tree = self._tree is not None
        left = search_with_cuml(self._points, queries, self.device, has_tree, squared, indices)
        if len(left):
            search = self._in_tree if has_tree else self._by_products
            squared[left], indices[left] = search(queries[left], k)
        return squared, indices

    def _in_tree(self, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        def search(rows: slice) -> tuple[np.ndarray, np.ndarray]:
            distances, indices = self._tree.query(queries[rows], k)  # type: ignore[union-attr]
            return distances.reshape(-1, k) ** 2, indices.reshape(-1, k)

        return _joined(map_parallel(search, spans(len(queries), _NEIGHBOURS_A_TASK // k)))

    def _by_products(self, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Results stay on the device until the end, so that no block waits for a transfer."""
        device, xp = self.device, self.device.xp
        rows_there = device.put(queries, self._columns.dtype)

        def search(rows: slice) -> tuple[Array, Array]:
            return smallest_k(rows_there[rows] @ self._columns, k, self._norms, -2.0)

        line_bytes = self.n * self._columns.itemsize
        step = min(8192 if device.is_gpu else 192, block_bytes(device) // line_bytes)
        run = map if device.is_gpu else map_parallel
        scores, indices = map(to_host, _joined(run(search, spans(len(queries), step)), xp))
        return np.maximum(scores + _squared_norms(queries)[:, None], 0), indices


def _joined(pieces: Iterable[tuple[Array, Array]], xp: Any = np) -> tuple[Array, Array]:
    first, second = zip(*pieces, strict=True)
    return xp.concatenate(first), xp.concatenate(second)


def _squared_norms(rows: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", rows, rows, dtype=np.float64)
