"""The smallest eigenpairs of sparse matrices. In float64, on the host."""

from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sparse
from scipy.sparse.linalg import LinearOperator, eigsh

from gpu_dr.backend import tuning, twins
from gpu_dr.backend.device import Device
from gpu_dr.backend.stages import chose, stage
from gpu_dr.backend.threads import map_parallel, single_threaded_blas
from gpu_dr.errors import ConvergenceError
from gpu_dr.ops.eigen.largest import (
    Eigenpairs,
    block_size,
    centred,
    dense_eigenpairs,
    krylov_eigenpairs,
)
from gpu_dr.ops.eigen.sparse_factors import fill_of, positive_definite_solver, solver


class Damper:
    """`compiled` is this module's twin, or None to leave products to SciPy."""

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


_EPS = float(np.finfo(np.float64).eps)
_HIGHEST_DEGREE = 300
_MOST_STEPS = 500


def smallest_singular_pairs(matrix: sparse.csr_array, k: int, host: Device) -> Eigenpairs:
    """Rising eigenpairs of `matrix.T @ matrix`, but for the constant that `matrix` sends to 0."""
    n = matrix.shape[0]
    if n <= max(200, 4 * k):
        square = (matrix.T @ matrix).toarray()
        lifted = square + 2 * np.abs(square).sum(axis=1).max() / n
        return _refined(matrix, dense_eigenpairs(-lifted, min(k + 1, n - 1)).vectors).first(k)
    fill = fill_of(matrix)
    if pairs := _by_filtering(matrix, k, min(fill, 1) * tuning.TO_FACTOR * n**3, host):
        return pairs
    try:
        pairs = _refined(matrix, _through_own_factors(matrix, k + 1, fill, host)).first(k)
        if (_misfits(matrix, pairs) <= 1e-5 * pairs.values + 1e-10).all():
            return pairs
    except (ConvergenceError, RuntimeError):
        pass
    return _through_shifted_square(matrix, k, host)


def _through_own_factors(matrix: sparse.csr_array, k: int, fill: float, host: Device) -> np.ndarray:
    """Iterate with the pseudo-inverse: solve a barely shifted matrix, less both null vectors."""
    n = matrix.shape[0]
    chose("solver", "shift and invert")
    solve = solver(matrix + 1e-13 * sparse.eye_array(n), fill, host)
    left_null = solve(np.ones((1, n)), True)
    left_null /= np.linalg.norm(left_null)

    def inverse_square(rows: np.ndarray) -> np.ndarray:
        halfway = solve(rows, True)
        return solve(halfway - (halfway @ left_null.T) * left_null, False)

    return krylov_eigenpairs(centred(inverse_square), n, k, host, _EPS**0.7, 60).vectors


def _through_shifted_square(matrix: sparse.csr_array, k: int, host: Device) -> Eigenpairs:
    """Inverse subspace iteration. It is slower, but further null vectors cannot swamp it."""
    n = matrix.shape[0]
    square = sparse.csr_array(matrix.T @ matrix + 1e-12 * sparse.eye_array(n))
    chose("solver", "inverse iteration")
    solve = solver(square, fill_of(square), host)
    block = np.random.default_rng(0).standard_normal((2 * block_size(k), n))
    earlier = np.full(k, np.inf)
    with stage("eigenvectors") as running, single_threaded_blas():
        for running.done in range(_MOST_STEPS):
            pairs = _refined(matrix, _orthonormal_without_constant(block))
            singular = np.sqrt(pairs.values[:k])
            if (np.abs(singular - earlier) <= 1e-12 * singular + 1e-14).all():
                return pairs.first(k)
            block, earlier = solve(pairs.vectors, False), singular
    raise ConvergenceError(f"The {k} smallest eigenvectors did not converge. Raise n_neighbors.")


def _by_filtering(
    matrix: sparse.csr_array, k: int, seconds: float, host: Device
) -> Eigenpairs | None:
    """Subspace iteration with Chebyshev polynomials; None once it is set to exceed `seconds`.

    Graphs in many dimensions have dense factors, but also the wide gaps that this needs.
    """
    compiled = seconds and twins.twin("ops.eigen.smallest", seconds, host)
    if not (compiled or seconds > tuning.WORTH_FILTERING):
        return None
    chose("solver", "Chebyshev filter")
    damp = Damper(matrix, compiled)
    n, random = matrix.shape[0], np.random.default_rng(0)
    square = LinearOperator((n, n), lambda x: matrix.T @ (matrix @ x), dtype=np.float64)
    top = 1.01 * eigsh(square, 1, v0=random.standard_normal(n), tol=1e-3)[0][0]
    width = -(-block_size(k + 1) // damp.lanes) * damp.lanes
    most_products = seconds / (tuning.SPARSE_TERM * matrix.nnz * width)
    block = random.standard_normal((width, n))
    with stage("eigenvectors") as running, single_threaded_blas():
        while True:
            pairs = _refined(matrix, _orthonormal_without_constant(block))
            wanted, cut = pairs.first(k), pairs.values[-1]
            excess = (_misfits(matrix, wanted) / (1e-7 * wanted.values + 1e-14 * top)).max()
            if excess <= 1:
                return wanted
            pace = 2 * np.sqrt((cut - wanted.values[-1]) / top)  # of the misfits' logarithm
            if np.log(excess) >= pace * (most_products - running.done):
                return None
            # At most e^12 between the vectors, or the largest would drown the others.
            degree = int(min(6 * np.sqrt(top / cut), np.log(excess) / pace + 10, _HIGHEST_DEGREE))
            block = damp(pairs.vectors, cut, top, degree)
            running.done += degree


def _orthonormal_without_constant(rows: np.ndarray) -> np.ndarray:
    return np.linalg.qr(np.vstack([np.ones(rows.shape[1]), rows]).T)[0].T[1:]


def _refined(matrix: sparse.csr_array, vectors: np.ndarray) -> Eigenpairs:
    _, singular, rotation = np.linalg.svd(matrix @ vectors.T, full_matrices=False)
    return Eigenpairs(singular[::-1] ** 2, rotation[::-1] @ vectors)


def _misfits(matrix: sparse.csr_array, pairs: Eigenpairs) -> np.ndarray:
    columns = pairs.vectors.T
    return np.linalg.norm(matrix.T @ (matrix @ columns) - columns * pairs.values, axis=0)


def smallest_eigenpairs(matrix: sparse.csr_array, k: int, host: Device) -> Eigenpairs | None:
    """Rising eigenpairs of a positive semi-definite matrix; None if it is not one."""
    n = matrix.shape[0]
    shift = 1e-10 * (abs(matrix).max() or 1.0)
    if not (solve := positive_definite_solver(matrix + shift * sparse.eye_array(n))):
        return None
    vectors = krylov_eigenpairs(lambda rows: solve(rows, True), n, k, host, _EPS).vectors
    values, rotation = np.linalg.eigh(vectors @ (matrix @ vectors.T))
    return Eigenpairs(values, rotation.T @ vectors)
