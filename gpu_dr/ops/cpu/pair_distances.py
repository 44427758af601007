"""The twin of kernels/pair_distances.cu."""

import numpy as np

from gpu_dr.backend.jit import REORDER_SUMS, compiled
from gpu_dr.backend.threads import spans
from gpu_dr.ops.twins import on_all_cores

_RUN = 1024  # summed in the samples' own precision: a few dozen terms to a SIMD lane
_BYTES_IN_CACHE = 2**23
_SHORTEST_READ = 4096  # bytes; shorter ones leave the prefetcher behind


def pair_distances(
    queries: np.ndarray, points: np.ndarray, rows: np.ndarray, columns: np.ndarray, out: np.ndarray
) -> None:
    """Add to `out`, a range of coordinates at a time, so that rows come again from the cache."""
    n_used = max(1, min(len(points), len(rows)))
    width = max(_SHORTEST_READ, _BYTES_IN_CACHE // n_used) // points.itemsize // 128 * 128
    parts = spans(points.shape[1], width)
    edges = np.array([0, *(part.stop for part in parts)])

    def add(pairs: slice) -> None:
        _add_parts(queries, points, rows[pairs], columns[pairs], edges, out[pairs])

    on_all_cores(add, len(rows), 2e-10 * len(rows) * points.shape[1])


@compiled(fastmath=REORDER_SUMS)
def _add_parts(
    queries: np.ndarray,
    points: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    edges: np.ndarray,
    out: np.ndarray,
) -> None:
    for part in range(len(edges) - 1):
        for pair in range(len(rows)):
            row, column, total = rows[pair], columns[pair], 0.0
            for start in range(edges[part], edges[part + 1], _RUN):
                run = np.uint64(start), np.uint64(min(start + _RUN, edges[part + 1]))
                if isinstance(points[0, 0], np.uint8):
                    whole = np.int32(0)
                    for j in range(run[0], run[1]):
                        step = np.int32(queries[row, j]) - np.int32(points[column, j])
                        whole = np.int32(whole + step * step)
                    total += whole
                    continue
                if isinstance(points[0, 0], np.float32):
                    short = np.float32(0)
                    for j in range(run[0], run[1]):
                        gap = np.float32(queries[row, j] - points[column, j])
                        short += gap * gap
                    if 1e-25 < short < np.inf:  # else the squares left float32's range
                        total += short
                        continue
                for j in range(run[0], run[1]):
                    difference = np.float64(queries[row, j]) - np.float64(points[column, j])
                    total += difference * difference
            out[pair] += total
