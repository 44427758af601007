"""A Chebyshev polynomial in `matrix.T @ matrix` times vectors, one to each SIMD lane."""

from functools import partial
from typing import Any

import numpy as np

from gpu_dr.backend.jit import compiled
from gpu_dr.backend.threads import map_parallel
from gpu_dr.ops.cpu.lanes import LANE_BYTES, add, load, multiply, spread, store

LANES = LANE_BYTES // 8


class Damper:
    def __init__(self, matrix: Any) -> None:
        self._matrix, self._transposed = (
            (csr.indptr, csr.indices.astype(np.uint32), csr.data)
            for csr in (matrix, matrix.T.tocsr())
        )

    def __call__(self, rows: np.ndarray, low: float, high: float, degree: int) -> np.ndarray:
        """The polynomial stays within 1 from `low` to `high`. Give a multiple of `LANES` rows."""
        groups = np.split(rows, len(rows) // LANES)
        return np.concatenate(map_parallel(partial(self._damp, low, high, degree), groups))

    def _damp(self, low: float, high: float, degree: int, rows: np.ndarray) -> np.ndarray:
        current = rows.T.copy()
        earlier, halfway = np.zeros_like(current), np.zeros_like(current)
        for step in range(degree):
            scale = (2 if step else 1) / (high - low)
            _product(*self._matrix, current, 1.0, current, 0.0, halfway, 0.0)
            _product(
                *self._transposed, halfway, -2 * scale, current, (high + low) * scale, earlier, -1.0
            )
            earlier, current = current, earlier
        return current.T


@compiled()
def _product(
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    x: np.ndarray,
    a: float,
    y: np.ndarray,
    b: float,
    out: np.ndarray,
    c: float,
) -> None:
    """`out = a * matrix @ x + b * y + c * out`."""
    for i in range(len(out)):
        total, at = spread(0.0), i * LANES
        for entry in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            total = add(total, multiply(load(x, columns[entry] * LANES), spread(values[entry])))
        kept = add(multiply(load(y, at), spread(b)), multiply(load(out, at), spread(c)))
        store(out, at, add(multiply(total, spread(a)), kept))
