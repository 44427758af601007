"""Lengths of the shortest paths through a graph."""

from typing import Any

import numpy as np
from scipy.sparse import csgraph

from gpu_dr.backend.arrays import Array, working_dtype
from gpu_dr.backend.device import Device


def shortest_paths(
    csr_graph: Any, method: str = "auto", *, device: str = "auto", memory_limit: float | None = None
) -> Array:
    """All path lengths through an undirected graph."""
    return csgraph.dijkstra(csr_graph, directed=False).astype(working_dtype(csr_graph.dtype))


def path_lengths(
    graph: Any, device: Device, dtype: Any, sources: np.ndarray | None = None, squared: bool = False
) -> Array:
    """Path lengths from `sources` (default: all) through a symmetric host CSR graph."""
    lengths = csgraph.dijkstra(graph, indices=sources)
    return device.put(lengths**2 if squared else lengths, dtype)
