"""The twin of kernels/topk.cu.

Columns are dealt into groups like cards. One vectorised pass finds each group's least score.
The k-th of those bounds the k-th score, so only about k groups need a second look, whatever the
order of the row.
"""

import numpy as np

from gpu_dr.backend.jit import compiled
from gpu_dr.backend.lanes import lesser


@compiled()
def select(
    matrix: np.ndarray,
    offsets: np.ndarray,
    factor: float,
    exclude: np.ndarray,
    values: np.ndarray,
    indices: np.ndarray,
) -> None:
    """Positions are unsigned, which spares numba's test for a negative index."""
    n, k, at = matrix.shape[1], values.shape[1], np.uint64
    n_coarse = 32 * ((2 * k + 33) // 32)
    n_groups = n_coarse * max(1, int(np.sqrt(4 * k * n)) // n_coarse)
    least, coarse = np.empty(n_groups, values.dtype), np.empty(n_coarse, values.dtype)
    groups = np.empty(n_groups + 1, np.uint64)
    scores, columns = np.empty(n_coarse, values.dtype), np.empty(n_coarse, np.int64)
    infinity = values.dtype.type(np.inf)
    for i in range(len(matrix)):
        for j in range(n_groups):
            least[j] = infinity
        for start in range(0, n, n_groups):
            for j in range(min(n_groups, n - start)):
                score = factor * matrix[i, at(start + j)] + offsets[at(start + j)]
                least[j] = lesser(score if score < infinity else infinity, least[j])
        for j in range(n_coarse):
            coarse[j] = least[j]
        for start in range(n_coarse, n_groups, n_coarse):
            for j in range(n_coarse):
                coarse[j] = lesser(least[at(start + j)], coarse[j])
        bound = infinity
        for j in range(n_coarse):
            if coarse[j] < bound and _rank(coarse, n_coarse, j) >= k - (exclude[i] < 0):
                bound = coarse[j]

        n_open, size, settled = at(0), at(0), False
        for j in range(n_groups):
            groups[n_open] = j
            n_open += at(least[j] <= bound)
        for start in range(0, n, n_groups):  # in rising order of column, which settles ties
            for group in range(n_open):
                column = at(start) + groups[group]
                if column >= at(n):
                    break
                score = factor * matrix[i, column] + offsets[column]
                score = score if score < infinity else infinity
                scores[size], columns[size] = score, column
                wanted = (score < bound) | ((score == bound) & (not settled))
                size += at(wanted & (np.int64(column) != exclude[i]))
                if size == at(n_coarse):
                    _keep_best(scores, columns, n_coarse, values[i], indices[i])
                    for j in range(k):
                        scores[j], columns[j] = values[i, j], indices[i, j]
                    size, bound, settled = at(k), scores[k - 1], True
        _keep_best(scores, columns, np.int64(size), values[i], indices[i])


@compiled()
def _keep_best(
    scores: np.ndarray, columns: np.ndarray, size: int, values: np.ndarray, indices: np.ndarray
) -> None:
    for j in range(size):
        rank = _rank(scores, size, j)
        if rank < len(values):
            values[rank], indices[rank] = scores[j], columns[j]


@compiled(inline="always")
def _rank(scores: np.ndarray, size: int, place: int) -> np.int32:
    """Where a stable sort would put one score. Counting has no branches to mispredict."""
    score, rank = scores[place], np.int32(0)
    for j in range(size):
        earlier = np.int32(j) < np.int32(place)
        rank = np.int32(rank + ((scores[j] < score) | ((scores[j] == score) & earlier)))
    return rank
