"""Squared distances between chosen pairs of snapshots, free of cancellation."""

from typing import Any

import numpy as np

from gpu_dr.backend.arrays import Array, array_module, beside, to_host
from gpu_dr.backend.stages import stage
from gpu_dr.ops.data.snapshots import Snapshots
from gpu_dr.ops.metric.kernel_matrix import gram_to_squared_distances
from gpu_dr.ops.metric.pair_distances import pair_squared_distances
from gpu_dr.ops.metric.streamed_distances import streamed_distances
from gpu_dr.ops.products.large_gram import resident_rows
from gpu_dr.ops.products.lower_bands import pieces_of
from gpu_dr.ops.products.short_sums import Rounding
from gpu_dr.ops.search.candidates import product_blocks

_DIRECT_DTYPES = ("float32", "float64", "uint8", "uint16", "int16")
_LONG_ROW = 2**13


def too_rough(squared: Array, norms: Array, rounding: Rounding, eps: float) -> Array:
    """Where a squared distance from inner products is too small for its sum of squared `norms`."""
    return rounding.usual * norms > (5e-5 if eps > 1e-10 else 1e-10) * squared


def all_squared_distances(points: Snapshots, half: bool = False) -> Array:
    """The (n, n) matrix, good to rounding of the norms. It takes the Gram matrix's place."""
    gram = points.take_gram(half)
    norms = gram.diagonal().astype(np.float64)
    for rows, piece in pieces_of(gram):
        gram_to_squared_distances(piece, norms[rows], norms[: rows.stop])
    return gram


def squared_distances_between(queries: Snapshots, points: Snapshots) -> Array:
    """The (m, n) matrix, good to rounding of the norms."""
    put = points.device.put
    points.make_room(queries.n * points.n * points.dtype.itemsize)
    result = points.device.xp.empty((queries.n, points.n), points.dtype)
    for span, products in product_blocks(queries, np.arange(queries.n), points):
        result[span] = gram_to_squared_distances(
            products.copy() if queries is points else products,  # it may be their Gram matrix
            put(queries.norms[span]),
            put(points.norms),
        )
    return result


def pair_distances(points: Snapshots, rows: Array, columns: Array) -> Array:
    """Squared distances within one set: from its Gram matrix wherever that is accurate.

    The pairs and the result are on the device.
    """
    if "gram" not in points.cache:
        return exact_distances(points, points, rows, columns)
    norms = points.device.put(points.norms)
    norms = norms[rows] + norms[columns]
    squared = norms - 2 * points.gram()[rows, columns].astype(np.float64)
    [rough] = too_rough(squared, norms, points.rounding, points.eps).nonzero()
    squared[rough] = exact_distances(points, points, rows[rough], columns[rough])
    return squared


def exact_distances(queries: Snapshots, points: Snapshots, rows: Array, columns: Array) -> Array:
    """Squared distances from the differences themselves. They come back where `rows` lie."""
    xp, device = array_module(rows), points.device
    if len(rows) == 0:
        return xp.empty(0)
    left, right = resident_rows(queries.stack), resident_rows(points.stack)
    direct = (
        left is not None
        and right is not None
        and left.dtype == right.dtype
        and left.dtype.name in _DIRECT_DTYPES
        and (left.dtype != np.float32 or points.dtype == np.float32)
        and queries.stack.source.on_gpu == points.stack.source.on_gpu == device.is_gpu
        and points.space.weights is None
    )
    repeat: Any = slice(None)
    # A GPU measures a pair again sooner than it sorts out those that recur, unless rows are long.
    if not (direct and device.is_gpu and points.p < _LONG_ROW):
        if queries is points:
            rows, columns = xp.minimum(rows, columns), xp.maximum(rows, columns)
        keys, repeat = xp.unique(rows.astype(np.int64) * points.n + columns, return_inverse=True)
        rows, columns = keys // points.n, keys % points.n
    if direct:
        with stage("exact distances", flops=3 * len(rows) * points.p):
            squared = pair_squared_distances(left, right, device.put(rows), device.put(columns))
    else:
        squared = streamed_distances(queries, points, to_host(rows), to_host(columns))
    return beside(rows, squared)[repeat]
