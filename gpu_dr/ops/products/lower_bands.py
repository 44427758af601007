"""A symmetric matrix in little more than half the memory."""

from typing import Any

import numpy as np

from gpu_dr.backend.threads import map_parallel
from gpu_dr.ops.products.thin_products import times_transposed


class LowerBands:
    """Bands of rows, each kept up to the end of its square on the diagonal. On the host."""

    def __init__(self, bands: list[slice], dtype: Any) -> None:
        self.dtype = np.dtype(dtype)
        self.pieces = [
            (rows, np.zeros((rows.stop - rows.start, rows.stop), dtype)) for rows in bands
        ]

    def __len__(self) -> int:
        return self.pieces[-1][0].stop

    def __getitem__(self, square: tuple[slice, slice]) -> np.ndarray:
        """A view of one band, over columns that it keeps."""
        rows, columns = square
        return next(piece for band, piece in self.pieces if band == rows)[:, columns]

    def diagonal(self) -> np.ndarray:
        return np.concatenate([piece[:, rows].diagonal() for rows, piece in self.pieces])

    def max(self) -> float:
        return float(max(map_parallel(np.max, [piece for _, piece in self.pieces])))

    def whole(self) -> np.ndarray:
        matrix = np.empty((len(self), len(self)), self.dtype)
        for rows, piece in self.pieces:
            matrix[rows, : rows.stop], matrix[: rows.start, rows] = piece, piece[:, : rows.start].T
        return matrix

    def times(self, vectors: np.ndarray) -> np.ndarray:
        """`vectors @ matrix`, in float64."""

        def of_band(band: tuple[slice, np.ndarray]) -> np.ndarray:
            rows, piece = band
            product = np.zeros(vectors.shape)
            product[:, rows] = times_transposed(vectors[:, : rows.stop], piece, len(self) ** 2)
            product[:, : rows.start] = vectors[:, rows] @ piece[:, : rows.start]
            return product

        return np.sum(map_parallel(of_band, self.pieces[::-1]), axis=0)


def pieces_of(matrix: Any) -> list[tuple[slice, Any]]:
    """The arrays that hold a symmetric matrix, whole or in bands, each with its rows."""
    return matrix.pieces if isinstance(matrix, LowerBands) else [(slice(0, len(matrix)), matrix)]
