"""The twin of kernels/topk.cu.

Columns are dealt into groups like cards. One vectorised pass finds each group's least score.
The k-th of those bounds the k-th score, so only about k groups need a second look, whatever the
order of the row.
"""

import numpy as np

from gpu_dr.backend.jit import compiled
from gpu_dr.ops.cpu.lanes import lesser


@compiled()
def select(
    matrix: np.ndarray,
    offsets: np.ndarray,
    factor: float,
    exclude: np.ndarray,
    values: np.ndarray,
    indices: np.ndarray,
) -> None:
    n, k = matrix.shape[1], values.shape[1]
    n_coarse = 32 * ((2 * k + 33) // 32)
    n_groups = n_coarse * max(1, int(np.sqrt(2 * k * n)) // n_coarse)
    least, coarse = np.empty(n_groups, values.dtype), np.empty(n_coarse, values.dtype)
    groups, columns = np.empty(n_groups + 1, np.int64), np.empty(n + 1, np.int64)
    infinity = values.dtype.type(np.inf)
    for i in range(len(matrix)):
        row = matrix[i]
        least[:] = infinity
        for start in range(0, n, n_groups):
            part, part_offsets = row[start : start + n_groups], offsets[start:]
            for j in range(len(part)):
                least[j] = lesser(factor * part[j] + part_offsets[j], least[j])
        coarse[:] = infinity
        for start in range(0, n_groups, n_coarse):
            for j in range(n_coarse):
                coarse[j] = lesser(least[np.uint64(start + j)], coarse[j])
        bound = _ranked(coarse, k + (exclude[i] >= 0))

        n_open = 0
        for group in range(n_groups):
            groups[n_open] = group
            n_open += least[group] <= bound
        n_found = 0
        for start in range(0, n, n_groups):
            for group in groups[:n_open]:
                j = start + group
                if j >= n:
                    break
                columns[n_found] = j  # in rising order, which settles ties
                n_found += (j != exclude[i]) & (not factor * row[j] + offsets[j] > bound)

        best, best_columns, size = values[i], indices[i], 0
        for j in columns[:n_found]:
            value = lesser(factor * row[j] + offsets[j], infinity)
            if size == k and value >= best[k - 1]:
                continue
            size = min(size + 1, k)
            place = size - 1
            while place and best[place - 1] > value:
                best[place], best_columns[place] = best[place - 1], best_columns[place - 1]
                place -= 1
            best[place], best_columns[place] = value, j


@compiled()
def _ranked(values: np.ndarray, rank: int) -> float:
    """The `rank`-th smallest value, by counting, which has no branches to mispredict."""
    found = values.dtype.type(np.inf)
    for value in values:
        if value < found:
            count = 0
            for j in range(len(values)):
                count += values[j] <= value
            if count >= rank:
                found = value
    return found
