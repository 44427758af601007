"""The twin of kernels/floyd.cu."""

import numpy as np

from gpu_dr.backend.jit import compiled
from gpu_dr.backend.lanes import LANE_BYTES, add, lesser, load, minimum, spread, store
from gpu_dr.backend.twins import on_all_cores

_STRIP = 64  # rows


@compiled()
def close(among: np.ndarray) -> None:
    through = np.empty(len(among), among.dtype)
    for pivot in range(len(among)):
        for j in range(len(among)):
            through[j] = among[pivot, j]
        for i in range(len(among)):
            for j in range(len(among)):
                among[i, j] = lesser(through[i] + through[j], among[i, j])


@compiled()
def close_small_graph(
    starts: np.ndarray, neighbours: np.ndarray, lengths: np.ndarray, out: np.ndarray
) -> bool:
    """All paths of a directed CSR graph taken as undirected; False if any entry needs a look."""
    n = len(out)
    if len(starts) != n + 1 or starts[0] != 0 or len(lengths) != len(neighbours):
        return False
    last_row = np.full(n, -1)
    for i in range(n):
        for j in range(n):
            out[i, j] = 0 if i == j else np.inf
    for i in range(n):
        if not starts[i] <= starts[i + 1] <= len(neighbours):
            return False
        for edge in range(starts[i], starts[i + 1]):
            j = neighbours[edge]
            if not (0 <= j < n and lengths[edge] >= 0) or last_row[j] == i:
                return False
            last_row[j] = i
            out[i, j] = out[j, i] = min(out[i, j], abs(lengths[edge]))
    close(out)
    return True


def min_plus(out: np.ndarray, left: np.ndarray, right: np.ndarray, upper_only: bool) -> None:
    def run(strips: slice) -> None:
        for strip in range(strips.start, strips.stop):
            first = strip * _STRIP
            rows = slice(first, first + _STRIP)
            _strip(out[rows], left[:, rows].T.copy(), right, first if upper_only else 0)

    on_all_cores(run, -(-len(out) // _STRIP), 1.5e-11 * out.size * len(left))


@compiled()
def _strip(out: np.ndarray, left: np.ndarray, right: np.ndarray, first_column: int) -> None:
    lanes, (depth, n) = LANE_BYTES // out.itemsize, right.shape
    packed, found = np.zeros(depth * lanes, out.dtype), np.empty(lanes, out.dtype)
    for start in range(first_column, n, lanes):
        whole = start + lanes <= n
        for k in range(depth):
            if whole:
                store(packed, k * lanes, load(right, k * n + start))
                continue
            for j in range(n - start):
                packed[k * lanes + j] = right[k, start + j]
        for i in range(len(out)):
            best = spread(out.dtype.type(np.inf))
            for k in range(depth):
                best = minimum(add(load(packed, k * lanes), spread(left[i, k])), best)
            if whole:
                store(out, i * n + start, minimum(best, load(out, i * n + start)))
                continue
            store(found, 0, best)
            for j in range(n - start):
                out[i, start + j] = min(found[j], out[i, start + j])
