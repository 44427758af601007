"""Solving with a sparse matrix by its LU factors, and guessing what those will cost."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse as sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import splu

from gpu_dr.backend.device import Device
from gpu_dr.backend.stages import stage
from gpu_dr.backend.threads import thread_count
from gpu_dr.ops import twins

# Takes right-hand sides as rows, and whether to solve with the transposed matrix.
type Solver = Callable[[np.ndarray, bool], np.ndarray]
_SECONDS_SAVED_AN_ENTRY = 1e-7  # of the factors, by the twin, over a whole iteration
_FULL_FILL = 8  # from this `fill_of`, one core factors a dense copy as fast
_LEAST_ENVELOPE = 0.03  # thinner ones come from curves and sheets, whose factors stay far sparser


def fill_of(matrix: sparse.csr_array) -> float:
    """The time to factor it as a sparse matrix over that as a dense one, roughly.

    The envelope of a banded order bounds the work, and the longer the rows, the more of it fills.
    """
    n = matrix.shape[0]
    pattern = sparse.csr_array(abs(matrix) + abs(matrix.T) + sparse.eye_array(n))
    position = np.argsort(reverse_cuthill_mckee(pattern, symmetric_mode=True))
    first = np.minimum.reduceat(position[pattern.indices], pattern.indptr[:-1])
    envelope = 3 * ((position - first).astype(np.float64) ** 2).sum() / n**3
    if envelope < _LEAST_ENVELOPE:
        return 0.0
    return float(envelope * matrix.nnz / n * thread_count() ** 0.5 / _FULL_FILL)


def solver(matrix: sparse.csr_array, fill: float, host: Device) -> Solver:
    with stage("factor"):
        if fill <= 1 or 8 * matrix.shape[0] ** 2 > host.memory_limit / 2:
            return _with_lanes(_factors_of_transpose(matrix, pivot_threshold=0.01))
        dense = scipy.linalg.lu_factor(matrix.toarray("F"), True, check_finite=False)
    return lambda rows, transposed: (
        scipy.linalg.lu_solve(dense, rows.T, int(transposed), check_finite=False).T
    )


def positive_definite_solver(matrix: sparse.csr_array) -> Solver | None:
    """None if the symmetric `matrix` is not positive definite."""
    try:
        with stage("factor"):
            factors = _factors_of_transpose(matrix, pivot_threshold=0)
    except RuntimeError:
        return None
    if (factors.U.diagonal() <= 0).any() or (factors.perm_r != factors.perm_c).any():
        return None
    return _with_lanes(factors)


def _factors_of_transpose(matrix: sparse.csr_array, pivot_threshold: float) -> Any:
    """SuperLU wants columns, and those of the transpose need no conversion."""
    return splu(matrix.T.tocsc(), "MMD_AT_PLUS_A", pivot_threshold, options={"SymmetricMode": True})


def _with_lanes(factors: Any) -> Solver:
    if compiled := twins.twin("sparse_solve", _SECONDS_SAVED_AN_ENTRY * factors.nnz):
        factors = compiled.LaneFactors(factors)
    return lambda rows, transposed: factors.solve(rows.T, "N" if transposed else "T").T
