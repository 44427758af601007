"""The largest eigenpairs of a sparse matrix by ARPACK or pylibraft, checked."""

from collections.abc import Callable, Iterable

import numpy as np
import scipy.sparse as sparse
from scipy.sparse.linalg import ArpackError, eigsh

from gpu_dr.backend import rapids
from gpu_dr.backend.arrays import to_host
from gpu_dr.backend.device import Device
from gpu_dr.backend.stages import stage
from gpu_dr.ops.eigen.largest import Eigenpairs

_SECONDS_SAVED_AN_ENTRY = 5e-7  # our own sparse products run on the host
_SECONDS_OF_LAUNCHES = 0.2
_MOST_PRODUCTS = 20_000


def largest_with_pylibraft(matrix: sparse.csr_array, k: int, device: Device) -> Eigenpairs | None:
    """Falling pairs of a symmetric float64 matrix; None if pylibraft is not to run, or fails."""
    n, basis = matrix.shape[0], max(40, 3 * k)
    saved = _SECONDS_SAVED_AN_ENTRY * matrix.nnz - _SECONDS_OF_LAUNCHES
    fits = matrix.nnz < 2**31 and 12 * matrix.nnz + 24 * basis * n <= device.spare
    if basis >= n or not fits:
        return None
    if not (linalg := rapids.library("pylibraft.sparse.linalg", device, saved)):
        return None
    from cupyx.scipy.sparse import csr_matrix

    def run(scaled: sparse.csr_array, seed: int) -> Iterable[np.ndarray]:
        on_gpu = csr_matrix(sparse.csr_matrix(scaled))
        rapids.hand_over()
        settings = {"ncv": basis, "maxiter": _MOST_PRODUCTS, "tol": TOLERANCE / 10, "seed": seed}
        return map(to_host, linalg.eigsh(on_gpu, k, "LA", **settings))

    with stage("eigenvectors (pylibraft)"):
        return from_two_starts(matrix, run)


TOLERANCE = 1e-10  # on residuals, as a share of the matrix's norm
_MOST_RESTARTS = 300


def from_two_starts(
    matrix: sparse.csr_array, run: Callable[[sparse.csr_array, int], Iterable[np.ndarray]]
) -> Eigenpairs | None:
    """Falling pairs, or None if they fail the check. `run` gives values and columns for a seed.

    From one start, Lanczos finds one vector of a repeated value, and periodic flows have such
    values. Another start then finds another vector, so two runs must span the same space.
    """
    if not (norm := abs(matrix).sum(axis=1).max()):
        return None
    matrix = matrix / norm
    (values, vectors), (_, again) = run(matrix, 1), run(matrix, 2)
    with np.errstate(all="ignore"):
        faults = (
            (matrix @ vectors - vectors * values) / TOLERANCE,
            (vectors.T @ vectors - np.eye(len(values))) / 1e-8,
            (again - vectors @ (vectors.T @ again)) / 1e-5,
        )
        if not all(np.linalg.norm(fault, axis=0).max() <= 1 for fault in faults):
            return None
    order = np.argsort(-values)
    return Eigenpairs(norm * values[order], vectors.T[order])


def largest_with_arpack(matrix: sparse.csr_array, k: int, host: Device) -> Eigenpairs | None:
    """Sparse products are so cheap that single vectors beat the bookkeeping of a block solver."""
    n, basis = matrix.shape[0], max(20, 2 * k + 1)
    if basis >= n or 24 * basis * n > host.memory_limit:
        return None

    def run(scaled: sparse.csr_array, seed: int) -> Iterable[np.ndarray]:
        start = np.random.default_rng(seed).standard_normal(n)
        return eigsh(scaled, k, which="LA", v0=start, maxiter=_MOST_RESTARTS, tol=TOLERANCE / 2)

    try:
        with stage("eigenvectors"):
            return from_two_starts(matrix, run)
    except ArpackError:
        return None
