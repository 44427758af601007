"""Lengths of the shortest paths through a graph."""

import sys
from typing import Any

import numpy as np
import scipy.sparse as sparse
from scipy.sparse import csgraph

from gpu_dr.backend import twins
from gpu_dr.backend.arrays import Array, to_host, working_dtype
from gpu_dr.backend.device import Device, select_device
from gpu_dr.backend.stages import chose, stage
from gpu_dr.backend.threads import spans
from gpu_dr.errors import InputError
from gpu_dr.ops.paths.floyd import PIVOTS, floyd_warshall
from gpu_dr.ops.paths.relaxation import relax_from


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


METHODS = ("auto", "dijkstra", "floyd")
_DENSE_SHARE = 0.1  # of all pairs: with more edges, Floyd-Warshall is the faster
_ENTRIES_AT_ONCE = 2**18
_BYTES_AN_EDGE = 16
_SMALL = 128  # nodes


def shortest_paths(
    csr_graph: Any, method: str = "auto", *, device: str = "auto", memory_limit: float | None = None
) -> Array:
    """The (n, n) lengths of the shortest paths through an undirected graph; inf where none leads.

    Args:
        csr_graph: Each stored entry is an edge, zeros included. Where the two directions differ,
            the shorter counts.
        method: "dijkstra" searches from many sources at once and suits sparse graphs, "floyd" is
            blocked Floyd-Warshall, and "auto" chooses by the number of edges.
        device: "auto", "cpu" or "cuda".
        memory_limit: The budget in bytes. By default 80% of the free memory.

    Raises:
        InputError: If the input cannot be used.
        MemoryLimitError: If the result cannot fit the budget.

    Examples:
        >>> x = np.array([[0.0, 0.0], [3.0, 4.0], [3.0, 5.0]])
        >>> dr.ops.shortest_paths(dr.ops.knn_graph(x, 1))[0].round(6).tolist()
        [0.0, 5.0, 6.0]
    """
    if method not in METHODS:
        raise InputError(f'method must be "auto", "dijkstra" or "floyd", not {method!r}.')
    gpu_sparse = sys.modules.get("cupyx.scipy.sparse")
    on_gpu = gpu_sparse is not None and gpu_sparse.issparse(csr_graph)
    chosen = select_device(device, memory_limit)
    if method != "dijkstra" and (lengths := _of_small_graph(csr_graph, chosen)) is not None:
        return lengths
    graph = _checked(csr_graph.get() if on_gpu else csr_graph)
    dtype = working_dtype(graph.dtype) if graph.dtype.kind == "f" else np.dtype(np.float64)
    lengths = path_lengths(_undirected(graph), chosen, dtype, method=method)
    return sys.modules["cupy"].asarray(lengths) if on_gpu else to_host(lengths)


def path_lengths(
    graph: Any,
    device: Device,
    dtype: Any,
    sources: np.ndarray | None = None,
    squared: bool = False,
    method: str = "auto",
) -> Array:
    """Path lengths on `device` from `sources` (default: all) through a symmetric host CSR graph."""
    n, dtype = graph.shape[0], np.dtype(dtype)
    if sources is None and method == "auto" and graph.nnz > _DENSE_SHARE * n * n:
        method = "floyd"
    sources = np.arange(n) if sources is None else np.asarray(sources, np.int64)
    if len(sources) and not 0 <= sources.min() <= sources.max() < n:
        raise InputError(f"Paths must start at nodes 0 to {n - 1}.")
    job = f"A {len(sources):,} x {n:,} matrix of path lengths"
    n_bytes = len(sources) * n * dtype.itemsize
    if device.is_gpu:  # the graph, and the rows at work: copies of the pivots', or one group's
        n_rows = 6 * PIVOTS if method == "floyd" else 48
        n_bytes += _BYTES_AN_EDGE * graph.nnz + n_rows * n * dtype.itemsize
    device.require(n_bytes, job, "use fewer points")
    spare = device.spare
    out = device.xp.empty((len(sources), n), dtype)
    if out.size == 0:
        return out
    scipy_seconds = len(sources) * (1e-7 * n + 3e-9 * graph.nnz)
    with stage("shortest paths", total=len(sources)) as running:
        if not device.is_gpu and not twins.twin(
            f"ops.paths.{'floyd' if method == 'floyd' else 'relaxation'}", scipy_seconds
        ):
            chose("route", "paths by SciPy")
            _with_scipy(graph, sources, squared, out)
        elif method == "floyd":
            chose("route", "paths by Floyd-Warshall")
            floyd_warshall(graph, squared, out, running)
        else:
            chose("route", "paths by relaxation")
            relax_from(graph, sources, squared, out, spare - out.nbytes, running)
    return out


def _of_small_graph(graph: Any, device: Device) -> np.ndarray | None:
    """In one compiled call, as checking and mirroring a sparse matrix would take far longer."""
    if device.is_gpu or not (sparse.issparse(graph) and graph.format == "csr"):
        return None
    n = graph.shape[0]
    suits = graph.shape == (n, n) and n <= _SMALL and graph.dtype in (np.float32, np.float64)
    if not (
        suits
        and 8 * n * n <= device.memory_limit
        and (twin := twins.twin("ops.paths.floyd", 1e-7 * n * n))
    ):
        return None
    out = np.empty((n, n), graph.dtype)
    return out if twin.close_small_graph(graph.indptr, graph.indices, graph.data, out) else None


def _with_scipy(graph: Any, sources: np.ndarray, squared: bool, out: np.ndarray) -> None:
    arrays = graph.data.astype(float), graph.indices.astype(np.int32), graph.indptr.astype(np.int32)
    graph = sparse.csr_array(arrays, graph.shape)
    for rows in spans(len(sources), _ENTRIES_AT_ONCE // graph.shape[0]):
        out[rows] = csgraph.dijkstra(graph, indices=sources[rows]) ** (2 if squared else 1)


def _checked(graph: Any) -> sparse.csr_array:
    """A copy in canonical form."""
    if not sparse.issparse(graph):
        raise InputError(
            f"The graph must be a sparse matrix, not {type(graph).__name__}. Convert it with "
            "scipy.sparse.csr_array, which takes zeros as missing edges."
        )
    if graph.ndim != 2 or graph.shape[0] != graph.shape[1]:
        raise InputError(f"The graph must be square, but its shape is {graph.shape}.")
    if graph.dtype.kind not in "biuf":
        raise InputError(f"Edge lengths must be real numbers, not {graph.dtype}.")
    try:
        graph = sparse.csr_array(graph, copy=True)
        graph.check_format(full_check=True)
    except ValueError as error:
        raise InputError(f"The graph's index arrays are inconsistent: {error}.") from error
    graph.sum_duplicates()
    if n_bad := np.count_nonzero(~(graph.data >= 0)):
        raise InputError(
            f"{n_bad:,} of the graph's {graph.nnz:,} edges have a negative or NaN length, so "
            "shortest paths are not defined. Remove them, or give them a length of 0 or more."
        )
    return graph


def _undirected(graph: sparse.csr_array) -> sparse.csr_array:
    """The shorter direction of each edge, both ways, with edges of length 0 kept.

    Sparse arithmetic takes a missing entry as 0. Floats from 0 up sort as their bits do, so
    counting those down from infinity makes a missing edge 0 and the shorter edge the larger.
    """
    infinity = np.float64(np.inf).view(np.int64)
    graph.data = infinity - np.abs(graph.data, dtype=np.float64).view(np.int64)
    graph = graph.maximum(graph.T)
    graph.data = (infinity - graph.data).view(np.float64)
    return graph
