"""The k smallest scores of each row."""

import numpy as np

from gpu_dr.backend.arrays import Array, beside, to_host


def smallest_k(
    matrix: Array,
    k: int,
    column_offsets: Array | None = None,
    factor: float = 1.0,
    exclude: Array | None = None,
) -> tuple[Array, Array]:
    """Values and columns of the k smallest `factor * matrix + column_offsets` in each row."""
    scores = factor * to_host(matrix)
    if column_offsets is not None:
        scores = scores + to_host(column_offsets)
    if exclude is not None:
        exclude = to_host(exclude)
        rows = np.flatnonzero(exclude >= 0)
        scores[rows, exclude[rows]] = np.nan
    indices = np.argsort(scores, axis=1, kind="stable")[:, :k].astype(np.int64)
    return beside(matrix, np.take_along_axis(scores, indices, 1)), beside(matrix, indices)
