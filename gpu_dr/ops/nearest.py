"""Nearest neighbours among short rows: coordinates, or projections of snapshots."""

import numpy as np
from scipy.spatial import KDTree

from gpu_dr.backend.arrays import Array, to_host
from gpu_dr.backend.device import Device
from gpu_dr.backend.threads import map_parallel, spans, thread_count
from gpu_dr.ops.staging import block_bytes
from gpu_dr.ops.topk import smallest_k

TREE_DIMENSIONS = 9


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
    """A k-d tree in few dimensions on the CPU, and otherwise products in blocks."""

    def __init__(self, points: np.ndarray, device: Device) -> None:
        self.n, self.device = len(points), device
        use_tree = points.shape[1] <= TREE_DIMENSIONS and (not device.is_gpu or self.n > 2**18)
        self._tree = KDTree(points, leafsize=24, balanced_tree=False) if use_tree else None
        if not use_tree:
            self._points = device.put(np.ascontiguousarray(points.T))
            self._norms = device.put(_squared_norms(points))

    def nearest(self, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Squared distances and indices, (m, k) each, nearest first."""
        if self._tree is not None:
            workers = thread_count() if len(queries) > 256 else 1
            distances, indices = self._tree.query(queries, k, workers=workers)
            return distances.reshape(-1, k) ** 2, indices.reshape(-1, k)

        def search(rows: slice) -> tuple[np.ndarray, np.ndarray]:
            products = self.device.put(queries[rows], self._points.dtype) @ self._points
            return nearest_by_products(products, _squared_norms(queries[rows]), self._norms, k)

        line_bytes = self.n * self._points.itemsize
        step = min(8192 if self.device.is_gpu else 192, block_bytes(self.device) // line_bytes)
        run = map if self.device.is_gpu else map_parallel
        squared, found = zip(*run(search, spans(len(queries), step)), strict=True)
        return np.concatenate(squared), np.concatenate(found)


def _squared_norms(rows: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", rows, rows, dtype=np.float64)
