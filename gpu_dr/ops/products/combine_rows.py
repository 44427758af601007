"""Weighted sums of a few chosen rows each."""

import numpy as np
from scipy.sparse import csr_array

from gpu_dr.backend import twins
from gpu_dr.backend.arrays import Array, array_module, to_device_of, working_dtype
from gpu_dr.backend.matrix_launch import launch_over_matrix


def combine_rows(rows: Array, indices: Array, weights: Array) -> Array:
    """`out[i] = sum_j weights[i, j] * rows[indices[i, j]]`, in the precision of `rows`."""
    xp, real = array_module(rows), working_dtype(rows.dtype)
    rows = xp.ascontiguousarray(rows, real if rows.dtype.kind in "bf" else None)
    indices = xp.ascontiguousarray(to_device_of(rows, indices, np.int64))
    weights = xp.ascontiguousarray(to_device_of(rows, weights, real))
    (m, k), p = indices.shape, rows.shape[1]
    if xp is not np:
        out = xp.empty((m, p), real)
        arguments, types = (rows, indices, weights, out, k), {"sample": rows.dtype, "real": real}
        launch_over_matrix("combine_rows", "combine_rows", (m, p), *arguments, **types)
        return out
    converted = 0 if rows.dtype == real else rows.size  # SciPy would copy all rows as floats
    if compiled := twins.twin("ops.products.combine_rows", 2e-10 * m * k * p + 1e-8 * converted):
        return compiled.combine_rows(rows, indices, weights)
    mixing = csr_array((weights.ravel(), indices.ravel(), k * np.arange(m + 1)), (m, len(rows)))
    return mixing @ rows
