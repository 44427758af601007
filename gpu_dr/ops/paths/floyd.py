"""Blocked Floyd-Warshall for symmetric graphs, as a series of min-plus products.

For each block of pivots: close the paths among the pivots, extend them to the pivots' rows, and
offer those rows to every pair. By symmetry the rows also serve as the columns, and only the
tiles on and above the diagonal are kept up to date.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpu_dr.backend.arrays import Array, array_module
from gpu_dr.backend.launch import launch, paced
from gpu_dr.backend.stages import Stage
from gpu_dr.backend.threads import spans

PIVOTS = 64
_GPU_TILE = {4: 128, 8: 64}  # by the size of a float
_EDGES_AT_ONCE = 2**18


def floyd_warshall(graph: Any, squared: bool, out: Array, running: Stage) -> None:
    """Fill the (n, n) `out` with the path lengths of a symmetric host CSR graph."""
    xp, n = array_module(out), len(out)
    close: Callable[[Array], None] = _close_on_gpu
    min_plus: Callable[[Array, Array, Array, bool], None] = _min_plus_on_gpu
    if xp is np:
        from gpu_dr.ops.paths import floyd_cpu

        close, min_plus = floyd_cpu.close, floyd_cpu.min_plus
    _write_edges(graph, out)
    for pivots in (iter if xp is np else paced)(spans(n, PIVOTS)):
        rows = xp.empty((pivots.stop - pivots.start, n), out.dtype)
        rows[:, : pivots.start] = out[: pivots.start, pivots].T
        rows[:, pivots.start :] = out[pivots, pivots.start :]
        among, extended = rows[:, pivots].copy(), rows.copy()
        close(among)
        min_plus(extended, among, rows, False)
        min_plus(out, extended, extended, True)
        running.done += len(rows)
    for part in spans(n, PIVOTS):
        out[part, : part.start] = out[: part.start, part].T.copy()
    if squared:
        out *= out
    running.flops += n**3


def _write_edges(graph: Any, out: Array) -> None:
    xp, n = array_module(out), len(out)
    out.fill(np.inf)
    flat = out.reshape(-1)
    for rows in spans(n, _EDGES_AT_ONCE * n // max(1, graph.nnz)):
        starts = graph.indptr[rows.start : rows.stop + 1]
        edges = slice(starts[0], starts[-1])
        places = np.repeat(n * np.arange(rows.start, rows.stop), np.diff(starts))
        flat[xp.asarray(places + graph.indices[edges])] = xp.asarray(graph.data[edges], out.dtype)
    flat[:: n + 1] = 0


def _close_on_gpu(among: Array) -> None:
    launch("floyd", "close_paths", 1, (PIVOTS, 4), among, len(among), **_variant(among))


def _min_plus_on_gpu(out: Array, left: Array, right: Array, upper_only: bool) -> None:
    tiles = [-(-size // _GPU_TILE[out.itemsize]) for size in out.shape[::-1]]
    arguments = out, left, right, *out.shape, len(left), upper_only
    launch("floyd", "min_plus", tiles, (16, 16), *arguments, **_variant(out))


def _variant(array: Array) -> dict[str, Any]:
    constants = {"PIVOTS": PIVOTS, "TILE": _GPU_TILE[array.itemsize]}
    return {"types": {"real": array.dtype}, "constants": constants}
