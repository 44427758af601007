"""pylibraft's Lanczos solver. It reports no failure, so its answer is checked."""

from collections.abc import Iterable

import numpy as np
import scipy.sparse as sparse

from gpu_dr.backend.arrays import to_host
from gpu_dr.backend.device import Device
from gpu_dr.backend.stages import stage
from gpu_dr.ops.gpu import rapids
from gpu_dr.ops.spectral.eigen import Eigenpairs
from gpu_dr.ops.spectral.lanczos import TOLERANCE, from_two_starts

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
