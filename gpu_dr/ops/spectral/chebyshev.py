"""A Chebyshev polynomial in `matrix.T @ matrix`, which damps all but its smallest eigenvalues."""

from functools import partial
from typing import Any

import numpy as np

from gpu_dr.backend.threads import map_parallel


class Damper:
    """`compiled` is the module `ops.cpu.sparse_product`, or None to leave products to SciPy."""

    def __init__(self, matrix: Any, compiled: Any) -> None:
        self._matrix, self._transposed, self._compiled = matrix, matrix.T.tocsr(), compiled
        self.lanes = compiled.LANES if compiled else 8

    def __call__(self, rows: np.ndarray, low: float, high: float, degree: int) -> np.ndarray:
        """The polynomial stays within 1 from `low` to `high`. Give a multiple of `lanes` rows."""
        groups = np.split(rows, len(rows) // self.lanes)
        return np.concatenate(map_parallel(partial(self._damp, low, high, degree), groups))

    def _damp(self, low: float, high: float, degree: int, rows: np.ndarray) -> np.ndarray:
        current = rows.T.copy()
        earlier, halfway = np.zeros_like(current), np.zeros_like(current)
        for step in range(degree):
            scale = (2 if step else 1) / (high - low)
            self._product(self._matrix, current, 1.0, current, 0.0, halfway, 0.0)
            shift = (high + low) * scale
            self._product(self._transposed, halfway, -2 * scale, current, shift, earlier, -1.0)
            earlier, current = current, earlier
        return current.T

    def _product(self, matrix: Any, *terms: Any) -> None:
        if self._compiled:
            columns = matrix.indices.view(f"u{matrix.indices.itemsize}")
            self._compiled.product(matrix.indptr, columns, matrix.data, *terms)
        else:
            x, a, y, b, out, c = terms
            out[...] = a * (matrix @ x) + b * y + c * out
