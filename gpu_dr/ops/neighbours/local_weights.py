"""Writing a point as a weighted sum of its neighbours: LLE's and the decoder's local step."""

import numpy as np

from gpu_dr.backend import twins
from gpu_dr.backend.arrays import Array, array_module
from gpu_dr.backend.launch import launch, shared_memory_limit
from gpu_dr.backend.threads import spans

_LEAST_RIDGE = 1e-14  # of the trace: just above rounding, so that singular matrices can be solved
_SCRATCH_BYTES = 2**25  # stays in L2


def barycentre_weights(local_gram: Array, reg: float) -> Array:
    """(batch, k) weights that sum to 1, from Gram matrices of the differences to k neighbours.

    `reg` times the trace is added to each diagonal, or `reg` alone where the trace is 0.
    """
    xp = array_module(local_gram)
    gram = xp.ascontiguousarray(local_gram, np.float64)
    batch, k = gram.shape[:2]
    ridge, weights = max(float(reg), _LEAST_RIDGE), xp.empty((batch, k), np.float64)
    if xp is not np:
        _solve_on_gpu(gram, ridge, weights)
        return weights
    seconds = batch * k * k * (2e-8 + 3e-11 * k)
    compiled = twins.twin("ops.neighbours.local_weights", seconds / 2)
    solve = compiled.barycentre_weights if compiled else _solve_with_lapack
    twins.on_all_cores(lambda part: solve(gram[part], ridge, weights[part]), batch, seconds / 3)
    return weights


def _solve_with_lapack(gram: np.ndarray, ridge: float, weights: np.ndarray) -> None:
    trace = np.einsum("bii->b", gram)
    scaled = gram / np.where(trace > 0, trace, 1)[:, None, None]
    np.einsum("bii->bi", scaled)[...] += ridge
    solution = np.linalg.solve(scaled, np.ones((*weights.shape, 1)))[..., 0]
    np.divide(solution, solution.sum(axis=1, keepdims=True), out=weights)


def _solve_on_gpu(gram: Array, ridge: float, weights: Array) -> None:
    batch, k = weights.shape
    size = k * (k + 1)
    in_shared = 8 * size <= shared_memory_limit()
    step = max(1, batch if in_shared else _SCRATCH_BYTES // (8 * size))
    scratch = None if in_shared else array_module(gram).empty((min(step, batch), size), np.float64)
    for part in spans(batch, step):
        launch(
            "local_weights", "barycentre_weights",
            part.stop - part.start, min(256, 32 * -(-k // 32)),
            gram[part], ridge, weights[part], scratch, k,
            shared_bytes=8 * size * in_shared,
        )  # fmt: skip
