"""The twin of kernels/pair_distances.cu."""

import numpy as np

from gpu_dr.backend.jit import REORDER_SUMS, compiled
from gpu_dr.backend.threads import map_ahead, spans
from gpu_dr.backend.twins import on_all_cores

_BYTES_IN_CACHE = 2**22
_SHORTEST_READ = 2**13  # bytes; shorter ones leave the prefetcher behind
_RUNS = {"uint8": 256, "float32": 512}  # terms summed in float32; 256 squares of bytes are exact
_LONG_RUN = 4096


def pair_distances(
    queries: np.ndarray, points: np.ndarray, rows: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    run = _RUNS.get(points.dtype.name)
    if run is None:
        return _sums(queries, points, rows, columns, np.float64(0), _LONG_RUN)
    out = _sums(queries, points, rows, columns, np.float32(0), run)
    again = np.flatnonzero((out < 1e-25) | np.isinf(out))  # squares may have left float32's range
    if len(again) and points.dtype == np.float32:
        out[again] = _sums(queries, points, rows[again], columns[again], np.float64(0), _LONG_RUN)
    return out


def _sums(
    queries: np.ndarray,
    points: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    zero: np.floating,
    run: int,
) -> np.ndarray:
    """A few long rows go by ranges of coordinates, which stay in the cache."""
    p, piece = points.shape[1], _BYTES_IN_CACHE // max(1, len(points))
    out = np.zeros(len(rows))

    def over_pairs(pairs: slice) -> None:
        _add(queries, points, rows[pairs], columns[pairs], 0, p, zero, run, out[pairs])

    def over_coordinates(part: slice) -> np.ndarray:
        totals = np.zeros(len(rows))
        _add(queries, points, rows, columns, part.start, part.stop, zero, run, totals)
        return totals

    if _SHORTEST_READ <= piece < p * points.itemsize // 4:
        return sum(
            map_ahead(over_coordinates, spans(p, piece // points.itemsize // run * run)), out
        )
    on_all_cores(over_pairs, len(rows), 1e-10 * len(rows) * p)
    return out


@compiled(fastmath=REORDER_SUMS)
def _add(
    queries: np.ndarray,
    points: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    first: int,
    stop: int,
    zero: float,
    run: int,
    out: np.ndarray,
) -> None:
    """Sums runs in the precision of `zero`. Four pairs at once keep more reads in flight."""
    real, last = type(zero), len(rows) - 1
    for a in range(0, len(rows), 4):
        b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
        qa, qb, qc, qd = rows[a], rows[b], rows[c], rows[d]
        pa, pb, pc, pd = columns[a], columns[b], columns[c], columns[d]
        for start in range(first, stop, run):
            sa = sb = sc = sd = zero
            for j in range(np.uint64(start), np.uint64(min(start + run, stop))):
                sa += (real(queries[qa, j]) - real(points[pa, j])) ** 2
                sb += (real(queries[qb, j]) - real(points[pb, j])) ** 2
                sc += (real(queries[qc, j]) - real(points[pc, j])) ** 2
                sd += (real(queries[qd, j]) - real(points[pd, j])) ** 2
            for i, total in enumerate((sa, sb, sc, sd)):
                if a + i <= last:
                    out[a + i] += total
