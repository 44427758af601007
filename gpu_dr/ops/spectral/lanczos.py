"""The largest eigenpairs of a sparse matrix by a library's Lanczos solver, checked."""

from collections.abc import Callable, Iterable

import numpy as np
import scipy.sparse as sparse
from scipy.sparse.linalg import ArpackError, eigsh

from gpu_dr.backend.device import Device
from gpu_dr.backend.stages import stage
from gpu_dr.ops.spectral.eigen import Eigenpairs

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
