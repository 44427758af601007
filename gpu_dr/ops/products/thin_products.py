"""Products of a few vectors with a large matrix, as the eigensolvers and `encode` need them."""

import numpy as np

from gpu_dr.backend import twins
from gpu_dr.backend.arrays import Array, is_on_gpu
from gpu_dr.ops.products.short_sums import inner_products

_MOST_VECTORS, _SHORTEST_ROW = 16, 200


def times_transposed(vectors: Array, rows: Array, whole: int = 0) -> Array:
    """`vectors @ rows.T`, in short sums. `rows` may be one piece of `whole` entries."""
    thin = len(vectors) <= _MOST_VECTORS and rows.shape[1] >= _SHORTEST_ROW
    suits = thin and not is_on_gpu(rows) and rows.flags.c_contiguous and vectors.dtype == rows.dtype
    saved = 1.5e-10 * (whole or rows.size)
    if not (compiled := suits and twins.twin("ops.products.thin_products", saved)):
        dtype = np.result_type(vectors.dtype, rows.dtype)
        return inner_products(vectors, rows).astype(dtype, copy=False)
    out = np.empty((len(vectors), len(rows)), rows.dtype)
    compiled.times_transposed(np.ascontiguousarray(vectors), rows, out)
    return out
