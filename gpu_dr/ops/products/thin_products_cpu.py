"""Inner products of a few vectors with many rows. BLAS would spend longer packing the rows."""

import numpy as np

from gpu_dr.backend.jit import REORDER_SUMS, compiled
from gpu_dr.ops.products.short_sums import LONGEST_SUM


@compiled(fastmath=REORDER_SUMS)
def times_transposed(vectors: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    """`out = vectors @ rows.T`, three rows by four vectors at a time: that fills the registers.

    At the edges the last row or vector stands in for those that are missing.
    """
    k, m, zero = len(vectors), len(rows), rows.dtype.type(0)
    sums = np.empty(((k + 3) // 4 * 4, 3))
    for i in range(0, m, 3):
        a, b, c = rows[i], rows[min(i + 1, m - 1)], rows[min(i + 2, m - 1)]
        for j in range(len(sums)):
            sums[j, 0] = sums[j, 1] = sums[j, 2] = 0
        for start in range(0, len(a), LONGEST_SUM):
            for j in range(0, k, 4):
                u, v = vectors[j], vectors[min(j + 1, k - 1)]
                w, x = vectors[min(j + 2, k - 1)], vectors[min(j + 3, k - 1)]
                au = av = aw = ax = bu = bv = bw = bx = cu = cv = cw = cx = zero
                for step in range(min(LONGEST_SUM, len(a) - start)):
                    t = np.uint64(start + step)  # unsigned, or each read tests for a negative index
                    au, bu, cu = au + a[t] * u[t], bu + b[t] * u[t], cu + c[t] * u[t]
                    av, bv, cv = av + a[t] * v[t], bv + b[t] * v[t], cv + c[t] * v[t]
                    aw, bw, cw = aw + a[t] * w[t], bw + b[t] * w[t], cw + c[t] * w[t]
                    ax, bx, cx = ax + a[t] * x[t], bx + b[t] * x[t], cx + c[t] * x[t]
                _add(sums, j, au, bu, cu)
                _add(sums, j + 1, av, bv, cv)
                _add(sums, j + 2, aw, bw, cw)
                _add(sums, j + 3, ax, bx, cx)
        for j in range(k):
            for row in range(min(3, m - i)):
                out[j, i + row] = sums[j, row]


@compiled(inline="always")
def _add(sums: np.ndarray, j: int, first: float, second: float, third: float) -> None:
    sums[j, 0] += first
    sums[j, 1] += second
    sums[j, 2] += third
