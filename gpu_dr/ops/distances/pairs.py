"""Exact squared distances of chosen pairs of rows."""

import numpy as np

from gpu_dr.backend import twins
from gpu_dr.backend.arrays import Array, array_module, to_device_of
from gpu_dr.backend.launch import launch
from gpu_dr.backend.threads import spans

_ENTRIES_IN_CACHE = 2**15
_ENTRIES_A_THREAD = 32


def pair_squared_distances(queries: Array, points: Array, rows: Array, columns: Array) -> Array:
    """`|queries[rows[i]] - points[columns[i]]|²` in float64, from direct differences.

    Both arrays have one dtype. It is fastest when `rows` is sorted.
    """
    xp = array_module(points)
    queries, points = xp.ascontiguousarray(queries), xp.ascontiguousarray(points)
    rows, columns = (
        xp.ascontiguousarray(to_device_of(points, i, np.int64)) for i in (rows, columns)
    )
    out, p = xp.zeros(len(rows), np.float64), points.shape[1]
    if xp is not np:
        threads = min(1024, 32 * (1 + p // (32 * _ENTRIES_A_THREAD)))
        arguments = queries, points, rows, columns, out, p
        types = {"sample": points.dtype}
        launch("pair_distances", "pair_distances", len(rows), threads, *arguments, types=types)
    elif compiled := twins.twin("ops.distances.pairs", 1e-9 * p * len(rows)):
        out = compiled.pair_distances(queries, points, rows, columns)
    else:
        for part in spans(p, _ENTRIES_IN_CACHE):
            for pairs in spans(len(rows), _ENTRIES_IN_CACHE // p):
                differences = queries[rows[pairs], part].astype(np.float64, copy=False)
                differences -= points[columns[pairs], part]
                out[pairs] += np.einsum("ij,ij->i", differences, differences)
    return out
