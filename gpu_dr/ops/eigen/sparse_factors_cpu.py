"""Solving with SuperLU's factors, a right-hand side to each SIMD lane."""

from typing import Any

import numpy as np

from gpu_dr.backend.jit import compiled
from gpu_dr.backend.lanes import LANE_BYTES, add, load, multiply, spread, store
from gpu_dr.backend.threads import spans

_LANES = LANE_BYTES // 8


class LaneFactors:
    """Takes the place of a float64 `SuperLU` object, which solves for one side after another."""

    def __init__(self, factors: Any) -> None:
        self._places = factors.perm_r.copy(), factors.perm_c.copy()  # views would keep it alive
        self._lower, self._upper = (
            (part.indptr, part.indices.view(np.uint32), part.data, 1 / part.diagonal())
            for part in (factors.L, factors.U)
        )

    def solve(self, columns: np.ndarray, trans: str) -> np.ndarray:
        entering, leaving = self._places[:: 1 if trans == "N" else -1]
        result = np.empty(columns.shape)
        for span in spans(columns.shape[1], _LANES):
            state, width = np.zeros((len(columns), _LANES)), span.stop - span.start
            state[entering, :width] = columns[:, span]
            if trans == "N":
                _substitute(*self._lower, state, 1)
                _substitute(*self._upper, state, -1)
            else:
                _substitute_transposed(*self._upper, state, 1)
                _substitute_transposed(*self._lower, state, -1)
            result[:, span] = state[leaving, :width]
        return result


@compiled()
def _substitute(
    starts: np.ndarray,
    rows: np.ndarray,
    values: np.ndarray,
    inverse_diagonal: np.ndarray,
    state: np.ndarray,
    direction: int,
) -> None:
    """Columns include their diagonal entry, whose effect the last store undoes."""
    for step in range(len(state)):
        j = step if direction > 0 else len(state) - 1 - step
        solved = multiply(load(state, j * _LANES), spread(inverse_diagonal[j]))
        negated = multiply(solved, spread(-1.0))
        for entry in range(np.uint64(starts[j]), np.uint64(starts[j + 1])):
            at = rows[entry] * _LANES
            store(state, at, add(load(state, at), multiply(negated, spread(values[entry]))))
        store(state, j * _LANES, solved)


@compiled()
def _substitute_transposed(
    starts: np.ndarray,
    rows: np.ndarray,
    values: np.ndarray,
    inverse_diagonal: np.ndarray,
    state: np.ndarray,
    direction: int,
) -> None:
    """The unknown is 0 while its column is summed, which leaves the diagonal entry out."""
    for step in range(len(state)):
        j = step if direction > 0 else len(state) - 1 - step
        total = multiply(load(state, j * _LANES), spread(-1.0))
        store(state, j * _LANES, spread(0.0))
        for entry in range(np.uint64(starts[j]), np.uint64(starts[j + 1])):
            total = add(total, multiply(load(state, rows[entry] * _LANES), spread(values[entry])))
        store(state, j * _LANES, multiply(total, spread(-inverse_diagonal[j])))
