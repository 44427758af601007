"""Products of a vector with chosen rows of a small matrix. `row_lanes` has their compiled twins.

Those work in whole blocks of `WIDTH`, so vectors are padded with zeros unless stated otherwise.
"""

import numpy as np

from gpu_dr.backend.lanes import LANE_BYTES

WIDTH = LANE_BYTES // 8  # of float64 lanes


def _row(matrix: np.ndarray, row: int) -> np.ndarray:
    """A vector serves as a matrix of one row."""
    return matrix if matrix.ndim == 1 else matrix[row]


def clear(vector: np.ndarray, length: int) -> None:
    vector[: length + -length % WIDTH] = 0


def copy(out: np.ndarray, vector: np.ndarray, length: int) -> None:
    out[: length + -length % WIDTH] = vector[: length + -length % WIDTH]


def block_peak(vector: np.ndarray, block: int) -> float:
    """The largest magnitude in one block."""
    return np.abs(vector[block * WIDTH : (block + 1) * WIDTH]).max()


def strike(vector: np.ndarray, block: int, peak: float) -> tuple[int, float]:
    """Zero the first entry of a block whose magnitude is `peak`: its index, and the next peak."""
    index = block * WIDTH + int((np.abs(vector[block * WIDTH :][:WIDTH]) == peak).argmax())
    vector[index] = 0
    return index, block_peak(vector, block)


def largest_magnitude(matrix: np.ndarray, row: int) -> float:
    """Of a row that needs no padding."""
    return np.abs(matrix[row]).max()


def scale_row(out: np.ndarray, matrix: np.ndarray, row: int, factor: float) -> None:
    """For a row that needs no padding."""
    out[: matrix.shape[1]] = factor * matrix[row]


def dot_row(matrix: np.ndarray, row: int, vector: np.ndarray, length: int) -> float:
    return _row(matrix, row)[:length].dot(vector[:length])


def add_to_row(
    matrix: np.ndarray, row: int, factor: float, vector: np.ndarray, length: int
) -> None:
    _row(matrix, row)[:length] += factor * vector[:length]


def add_rows(
    out: np.ndarray,
    matrix: np.ndarray,
    rows: np.ndarray,
    weights: np.ndarray,
    count: int,
    length: int,
) -> None:
    out[:length] += weights[:count] @ matrix[rows[:count], :length]


def add_all_rows(out: np.ndarray, matrix: np.ndarray, weights: np.ndarray) -> None:
    """In the precision of `matrix`, whose rows need no padding."""
    out[: matrix.shape[1]] += weights[: len(matrix)] @ matrix
