"""Squared distances between chosen pairs of snapshots, free of cancellation."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from gpu_dr.backend import rapids
from gpu_dr.backend.arrays import Array, array_module, to_device_of, to_host
from gpu_dr.backend.stages import stage
from gpu_dr.backend.threads import spans
from gpu_dr.data.planner import block_bytes
from gpu_dr.ops.distances.kernel_matrix import gram_to_squared_distances
from gpu_dr.ops.distances.pairs import pair_squared_distances
from gpu_dr.ops.distances.streamed import streamed_distances
from gpu_dr.ops.products.large_gram import resident_rows
from gpu_dr.ops.products.lower_bands import pieces_of
from gpu_dr.ops.products.raw_products import cross_products
from gpu_dr.ops.products.short_sums import Rounding
from gpu_dr.ops.snapshots.view import Snapshots

_MOST_ENTRIES = 2**31 - 1  # cuVS counts in 32 bits


def distances_with_cuvs(data: Snapshots) -> Array | None:
    """All squared distances, good to rounding of the norms; None if cuVS is not to run.

    It saves only one sweep over the result and sums long rows in their own precision, so it runs
    only when forced.
    """
    device, n = data.device, data.n
    if not (distance := rapids.library("cuvs.distance", device, seconds_saved=0)):
        return None
    data.check()
    n_bytes = n * (n + 2 * data.p) * np.dtype(data.dtype).itemsize
    device.require(n_bytes, "Finding distances with cuVS", f"unset {rapids.SETTING}")
    with stage("distances (cuVS)"):
        rows, squared = data.rows(slice(None), weighted=True), device.xp.empty((n, n), data.dtype)
        bands = spans(n, _MOST_ENTRIES // max(n, data.p))
        rapids.hand_over()
        for band in bands:
            distance.pairwise_distance(rows[band], rows, out=squared[band], metric="sqeuclidean")
    return squared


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
    if not points.has_gram:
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
    return to_device_of(rows, squared)[repeat]


def is_wide(points: Snapshots) -> bool:
    """Whether a query's products take less room than the query, which then stays on disk."""
    return points.p > points.n and points.stack.cluster is None


def product_blocks(
    queries: Snapshots, rows: np.ndarray, points: Snapshots
) -> Iterator[tuple[slice, Array]]:
    """Inner products of chosen queries with all points, a span of `rows` at a time."""
    device, wide = points.device, is_wide(points) and queries.stack.source.cheap_points
    room = block_bytes(device) if wide else device.spare // 8
    if points.stack.source.in_memory:
        room = min(room, device.sizes.product_bytes)
    step = room // (8 * points.n if wide else 8 * (points.n + points.p))
    if queries is points and points.has_gram and len(rows) == points.n:
        yield slice(0, points.n), points.gram()
        return
    for span in spans(len(rows), step):
        if (known := queries.known_products(rows[span], points)) is not None:
            yield span, known
        elif wide:
            queries.check()
            points.check()
            chosen = queries.stack[rows[span]]
            centring = replace(points.centring(), dtype=np.result_type(queries.dtype, points.dtype))
            yield span, cross_products(chosen, points.stack, centring, device)
        else:
            dtype = np.float64 if points.p > points.n else points.dtype  # it then adds up tiles
            yield span, points.products(queries.rows(rows[span]), dtype)
