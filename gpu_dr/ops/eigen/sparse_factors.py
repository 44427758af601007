"""Solving with a sparse matrix by its LU factors, and guessing what those will cost."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse as sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import spilu, splu

from gpu_dr.backend import twins
from gpu_dr.backend.device import Device
from gpu_dr.backend.memory import format_bytes
from gpu_dr.backend.stages import stage
from gpu_dr.backend.threads import thread_count
from gpu_dr.errors import MemoryLimitError

# Takes right-hand sides as rows, and whether to solve with the transposed matrix.
type Solver = Callable[[np.ndarray, bool], np.ndarray]
_SECONDS_SAVED_AN_ENTRY = 1e-7  # of the factors, by the twin, over a whole iteration
_ORDER = "MMD_AT_PLUS_A"
_BYTES_AN_ENTRY = 56  # of L: its mirror in U, their indices, and the copies that solving uses
_COUNTED_IN_PYTHON = 2**21
_FULL_FILL = 8  # from this `fill_of`, one core factors a dense copy as fast
_LEAST_ENVELOPE = 0.03  # thinner ones come from curves and sheets, whose factors stay far sparser


def fill_of(matrix: sparse.csr_array) -> float:
    """The time to factor it as a sparse matrix over that as a dense one, roughly.

    The envelope of a banded order bounds the work, and the longer the rows, the more of it fills.
    """
    n = matrix.shape[0]
    envelope = 3 * (_band_widths(_pattern(matrix)) ** 2).sum() / n**3
    if envelope < _LEAST_ENVELOPE:
        return 0.0
    return float(envelope * matrix.nnz / n * thread_count() ** 0.5 / _FULL_FILL)


def _pattern(matrix: sparse.csr_array) -> sparse.csr_array:
    return sparse.csr_array(abs(matrix) + abs(matrix.T) + sparse.eye_array(matrix.shape[0]))


def _band_widths(pattern: sparse.csr_array) -> np.ndarray:
    position = np.argsort(reverse_cuthill_mckee(pattern, symmetric_mode=True))
    first = np.minimum.reduceat(position[pattern.indices], pattern.indptr[:-1])
    return (position - first).astype(np.float64)


def factors_fit(matrix: sparse.csr_array, host: Device) -> bool:
    """Whether the budget holds them. They are counted only where a banded order leaves a doubt."""
    n, most = matrix.shape[0], host.memory_limit // _BYTES_AN_ENTRY
    if n * n / 2 <= most or _band_widths(pattern := _pattern(matrix)).sum() + n <= most:
        return True
    # SuperLU tells its order only with factors, so it is asked for the emptiest ones.
    dominant = (pattern + sparse.diags_array(pattern.sum(axis=1))).tocsc()
    order = spilu(dominant, np.inf, 1, permc_spec=_ORDER, options={"SymmetricMode": True}).perm_c
    ordered = pattern[order := np.argsort(order)][:, order]
    count: Any = _count_entries
    if most > _COUNTED_IN_PYTHON:
        from gpu_dr.backend.jit import compiled

        count = compiled()(count)
    return bool(count(ordered.indptr, ordered.indices, most) <= most)


def _count_entries(starts: np.ndarray, columns: np.ndarray, most: int) -> int:
    """Of the Cholesky factor of a symmetric pattern. The count stops once it passes `most`.

    A row of the factor is what its entries meet on their way up the elimination tree.
    """
    n = len(starts) - 1
    parent, met_in, count = np.full(n, -1), np.full(n, -1), n
    for row in range(n):
        met_in[row] = row
        for node in columns[starts[row] : starts[row + 1]]:
            at = np.int64(node)
            while at < row and met_in[at] != row:
                if parent[at] < 0:
                    parent[at] = row
                met_in[at], count = row, count + 1
                at = parent[at]
        if count > most:
            break
    return count


def solver(matrix: sparse.csr_array, fill: float, host: Device) -> Solver:
    with stage("factor"):
        if fill <= 1 or 8 * matrix.shape[0] ** 2 > host.memory_limit / 2:
            if not factors_fit(matrix, host):
                raise MemoryLimitError(
                    f"The sparse factors for {matrix.shape[0]:,} snapshots would not fit the "
                    f"budget of {format_bytes(host.memory_limit)}. Raise memory_limit, or use "
                    "fewer snapshots or neighbours."
                )
            return _with_lanes(_factors_of_transpose(matrix, pivot_threshold=0.01), host)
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
    return splu(matrix.T.tocsc(), _ORDER, pivot_threshold, options={"SymmetricMode": True})


def _with_lanes(factors: Any, host: Device | None = None) -> Solver:
    if compiled := twins.twin(
        "ops.eigen.sparse_factors", _SECONDS_SAVED_AN_ENTRY * factors.nnz, host
    ):
        factors = compiled.LaneFactors(factors)
    return lambda rows, transposed: factors.solve(rows.T, "N" if transposed else "T").T
