"""Squared distances between chosen pairs of snapshots, free of cancellation."""

import numpy as np

from gpu_dr.backend.arrays import Array, to_host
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


def too_rough(squared: np.ndarray, norms: np.ndarray, rounding: Rounding, eps: float) -> np.ndarray:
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


def pair_distances(points: Snapshots, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Squared distances within one set: from its Gram matrix wherever that is accurate."""
    if "gram" not in points.cache:
        return exact_distances(points, points, rows, columns)
    products = to_host(points.gram()[points.device.put(rows), points.device.put(columns)])
    norms = points.norms[rows] + points.norms[columns]
    squared = norms - 2 * products.astype(np.float64)
    rough = too_rough(squared, norms, points.rounding, points.eps)
    squared[rough] = exact_distances(points, points, rows[rough], columns[rough])
    return squared


def exact_distances(
    queries: Snapshots, points: Snapshots, rows: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """Squared distances from the differences themselves, each distinct pair once."""
    if len(rows) == 0:
        return np.empty(0)
    if queries is points:
        rows, columns = np.minimum(rows, columns), np.maximum(rows, columns)
    keys, repeat = np.unique(rows.astype(np.int64) * points.n + columns, return_inverse=True)
    rows, columns = np.divmod(keys, points.n)
    left, right = resident_rows(queries.stack), resident_rows(points.stack)
    device = points.device
    direct = (
        left is not None
        and right is not None
        and left.dtype == right.dtype
        and left.dtype.name in _DIRECT_DTYPES
        and (left.dtype != np.float32 or points.dtype == np.float32)
        and queries.stack.source.on_gpu == points.stack.source.on_gpu == device.is_gpu
        and points.space.weights is None
    )
    if not direct:
        return streamed_distances(queries, points, rows, columns)[repeat]
    with stage("exact distances", flops=3 * len(keys) * points.p):
        squared = pair_squared_distances(left, right, device.put(rows), device.put(columns))
        return to_host(squared)[repeat]
