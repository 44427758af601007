"""Distances along a neighbour graph, as a matrix whose rows are found on demand."""

from typing import Any

import numpy as np
import scipy.sparse as sparse

from gpu_dr.backend.arrays import Array, to_host
from gpu_dr.backend.device import Device
from gpu_dr.ops.geodesic.paths import path_lengths


class Geodesics:
    """Index it for rows, or take `np.asarray` of it for all (n_t, n_t) distances."""

    ndim = 2

    def __init__(self, graph: sparse.csr_array, device: Device, dtype: Any) -> None:
        self.graph, self.device, self.dtype = graph, device, np.dtype(dtype)
        self.shape = graph.shape

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> np.ndarray:
        index, *columns = index if isinstance(index, tuple) else (index,)
        wanted = np.arange(len(self))[index]
        sources, places = np.unique(wanted, return_inverse=True)
        rows = to_host(self.on_device(sources))
        if isinstance(index, slice):
            return rows[:: -1 if (index.step or 1) < 0 else 1][(slice(None), *columns)]
        return rows[(places.reshape(np.shape(wanted)), *columns)]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(to_host(self.on_device(np.arange(len(self)))), dtype)

    def on_device(self, sources: np.ndarray) -> Array:
        """The rows of rising, distinct `sources`, left where they were found."""
        n_bytes = len(sources) * len(self) * self.dtype.itemsize
        self.device.require(n_bytes, f"{len(sources):,} rows of geodesics", "take fewer rows")
        chosen = None if len(sources) == len(self) else sources
        return path_lengths(self.graph, self.device, self.dtype, chosen)
