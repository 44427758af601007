"""The twin of kernels/combine_rows.cu."""

import numpy as np

from gpu_dr.backend.jit import compiled
from gpu_dr.backend.twins import on_all_cores

_WIDTH = 2048  # of the sums, which stay in L1


def combine_rows(rows: np.ndarray, indices: np.ndarray, weights: np.ndarray) -> np.ndarray:
    out = np.empty((len(indices), rows.shape[1]), weights.dtype)
    on_all_cores(
        lambda part: _combine(rows, indices[part], weights[part], out[part]),
        len(out),
        1e-10 * out.size * indices.shape[1],
    )
    return out


@compiled(fastmath={"contract"})
def _combine(rows: np.ndarray, indices: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    real = out.dtype.type
    k, p = indices.shape[1], out.shape[1]
    for start in range(0, p, _WIDTH):
        columns = range(np.uint64(start), np.uint64(min(start + _WIDTH, p)))
        for i in range(len(out)):
            for x in columns:
                out[i, x] = 0
            for j in range(0, k - 3, 4):
                a, b, c, d = indices[i, j : j + 4]
                wa, wb, wc, wd = weights[i, j : j + 4]
                for x in columns:
                    first = wa * real(rows[a, x]) + wb * real(rows[b, x])
                    out[i, x] += first + wc * real(rows[c, x]) + wd * real(rows[d, x])
            for j in range(k - k % 4, k):
                a, wa = indices[i, j], weights[i, j]
                for x in columns:
                    out[i, x] += wa * real(rows[a, x])
