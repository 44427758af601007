"""pylibraft's Lanczos solver. It reports no failure, so its answer is checked here."""

from typing import Any

import numpy as np
import scipy.sparse as sparse

from gpu_dr.backend.arrays import to_host
from gpu_dr.backend.device import Device
from gpu_dr.backend.stages import stage
from gpu_dr.ops import rapids
from gpu_dr.ops.eigen import Eigenpairs

_SECONDS_SAVED_AN_ENTRY = 5e-7  # our own sparse products run on the host
_SECONDS_OF_LAUNCHES = 0.2
_TOLERANCE = 1e-10  # on residuals, as a share of the matrix's norm
_MOST_PRODUCTS = 20_000


def largest_with_pylibraft(matrix: sparse.csr_array, k: int, device: Device) -> Eigenpairs | None:
    """Falling pairs of a symmetric float64 matrix; None if pylibraft is not to run, or fails.

    From one start, Lanczos finds one vector of a repeated value, and periodic flows have such
    values. Another start then finds another vector, so two runs must span the same space.
    """
    n, basis = matrix.shape[0], max(40, 3 * k)
    saved = _SECONDS_SAVED_AN_ENTRY * matrix.nnz - _SECONDS_OF_LAUNCHES
    fits = matrix.nnz < 2**31 and 12 * matrix.nnz + 24 * basis * n <= device.memory_limit
    if not (basis < n and fits and matrix.count_nonzero()):
        return None
    if not (linalg := rapids.library("pylibraft.sparse.linalg", device, saved)):
        return None
    from cupyx.scipy.sparse import csr_matrix

    norm = abs(matrix).sum(axis=1).max()
    with stage("eigenvectors (pylibraft)"):
        on_gpu = csr_matrix(sparse.csr_matrix(matrix / norm))
        rapids.hand_over()
        settings: dict[str, Any] = {"ncv": basis, "maxiter": _MOST_PRODUCTS, "tol": _TOLERANCE / 10}
        (values, vectors), (_, again) = (
            map(to_host, linalg.eigsh(on_gpu, k, "LA", seed=seed, **settings)) for seed in (1, 2)
        )
    with np.errstate(all="ignore"):
        faults = (
            (matrix @ vectors / norm - vectors * values) / _TOLERANCE,
            (vectors.T @ vectors - np.eye(k)) / 1e-8,
            (again - vectors @ (vectors.T @ again)) / 1e-5,
        )
        if not all(np.linalg.norm(fault, axis=0).max() <= 1 for fault in faults):
            return None
    order = np.argsort(-values)
    return Eigenpairs(norm * values[order], vectors.T[order])
