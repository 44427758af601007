"""The smallest eigenpairs of sparse matrices, by factoring them. In float64, on the host."""

from collections.abc import Callable

import numpy as np
import scipy.linalg
import scipy.sparse as sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import splu

from gpu_dr.backend.device import Device
from gpu_dr.backend.stages import stage
from gpu_dr.errors import ConvergenceError
from gpu_dr.ops.eigen import Eigenpairs, centred, dense_eigenpairs, krylov_eigenpairs

_EPS = float(np.finfo(np.float64).eps)
_DENSE_ADVANTAGE = 25  # how much faster LAPACK does an operation than the sparse factorisation


def smallest_singular_pairs(matrix: sparse.csr_array, k: int, host: Device) -> Eigenpairs:
    """Rising eigenpairs of `matrix.T @ matrix`, but for the constant that `matrix` sends to 0."""
    n = matrix.shape[0]
    if n <= max(200, 4 * k):
        square = (matrix.T @ matrix).toarray()
        lifted = square + 2 * np.abs(square).sum(axis=1).max() / n
        return _refined(matrix, dense_eigenpairs(-lifted, min(k + 1, n - 1)).vectors, k)
    try:
        pairs = _refined(matrix, _through_own_factors(matrix, k + 1, host), k)
        misfit = matrix.T @ (matrix @ pairs.vectors.T) - pairs.vectors.T * pairs.values
        if (np.linalg.norm(misfit, axis=0) <= 1e-5 * pairs.values + 1e-10).all():
            return pairs
    except (ConvergenceError, RuntimeError):
        pass
    # Further null vectors swamp the fast way. The shifted square fills in more, but is safe.
    solve = _factor(matrix.T @ matrix + 1e-11 * sparse.eye_array(n), host)
    inverse = krylov_eigenpairs(centred(lambda rows: solve(rows, False)), n, k + 1, host, _EPS**0.7)
    return _refined(matrix, inverse.vectors, k)


def _through_own_factors(matrix: sparse.csr_array, k: int, host: Device) -> np.ndarray:
    """Iterate with the pseudo-inverse: solve a barely shifted matrix, less both null vectors."""
    n = matrix.shape[0]
    solve = _factor(matrix + 1e-13 * sparse.eye_array(n), host)
    left_null = solve(np.ones((1, n)), True)
    left_null /= np.linalg.norm(left_null)

    def inverse_square(rows: np.ndarray) -> np.ndarray:
        halfway = solve(rows, True)
        return solve(halfway - (halfway @ left_null.T) * left_null, False)

    return krylov_eigenpairs(centred(inverse_square), n, k, host, _EPS**0.7, 60).vectors


def _refined(matrix: sparse.csr_array, vectors: np.ndarray, k: int) -> Eigenpairs:
    _, singular, rotation = np.linalg.svd(matrix @ vectors.T, full_matrices=False)
    return Eigenpairs(singular[::-1] ** 2, rotation[::-1] @ vectors).first(k)


def smallest_eigenpairs(matrix: sparse.csr_array, k: int, host: Device) -> Eigenpairs | None:
    """Rising eigenpairs of a positive semi-definite matrix; None if it is not one."""
    n = matrix.shape[0]
    shifted = matrix + 1e-10 * (abs(matrix).max() or 1.0) * sparse.eye_array(n)
    try:
        factors = splu(
            shifted.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True}
        )
    except RuntimeError:
        return None
    if (factors.U.diagonal() <= 0).any() or (factors.perm_r != factors.perm_c).any():
        return None
    vectors = krylov_eigenpairs(lambda rows: factors.solve(rows.T).T, n, k, host, _EPS).vectors
    values, rotation = np.linalg.eigh(vectors @ (matrix @ vectors.T))
    return Eigenpairs(values, rotation.T @ vectors)


def _factor(matrix: sparse.csr_array, host: Device) -> Callable[[np.ndarray, bool], np.ndarray]:
    """A solver for rows, with the matrix or its transpose: dense if the factors would fill in."""
    n = matrix.shape[0]
    with stage("factor"):
        if 8 * n * n <= host.memory_limit / 2 and _DENSE_ADVANTAGE * _band_work(matrix) > n**3 / 3:
            dense = scipy.linalg.lu_factor(matrix.toarray("F"), True, check_finite=False)
            return lambda rows, transposed: (
                scipy.linalg.lu_solve(dense, rows.T, int(transposed), check_finite=False).T
            )
        factors = splu(
            matrix.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0.01, options={"SymmetricMode": True}
        )
        return lambda rows, transposed: factors.solve(rows.T, "T" if transposed else "N").T


def _band_work(matrix: sparse.csr_array) -> float:
    """Operations to factor within the envelope of a banded order: a bound on the sparse work."""
    pattern = sparse.csr_array(abs(matrix) + abs(matrix.T))
    position = np.argsort(reverse_cuthill_mckee(pattern, symmetric_mode=True))
    first = np.minimum.reduceat(position[pattern.indices], pattern.indptr[:-1])
    return float(((position - first).astype(np.float64) ** 2).sum())
