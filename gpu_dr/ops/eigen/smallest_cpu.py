"""A sparse matrix times vectors, one to each SIMD lane."""

import numpy as np

from gpu_dr.backend.jit import compiled
from gpu_dr.backend.lanes import LANE_BYTES, add, load, multiply, spread, store

LANES = LANE_BYTES // 8


@compiled()
def product(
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
