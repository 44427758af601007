"""From inner products to squared distances to an RBF kernel, in place."""

from typing import Any

import numpy as np

from gpu_dr.backend import twins
from gpu_dr.backend.arrays import Array, array_module, is_on_gpu, to_device_of
from gpu_dr.backend.matrix_launch import launch_over_matrix
from gpu_dr.backend.threads import spans

_ENTRIES_IN_CACHE = 2**15


def gram_to_squared_distances(gram: Array, row_norms: Array, column_norms: Array) -> Array:
    """Overwrite inner products with squared distances. The norms are squared, in float64."""
    xp = array_module(gram)
    row_norms, column_norms = (
        xp.ascontiguousarray(to_device_of(gram, norms, np.float64))
        for norms in (row_norms, column_norms)
    )
    if xp is not np:
        return _in_place_on_gpu("gram_to_distances", gram, row_norms, column_norms)
    compiled = gram.flags.c_contiguous and twins.twin(
        "ops.distances.kernel_matrix", 7e-10 * gram.size
    )

    def overwrite(rows: slice) -> None:
        part, norms = gram[rows], row_norms[rows]
        if compiled:
            compiled.gram_to_distances(part, norms, column_norms)
            return
        for few in _cached_rows(part):
            squared = np.multiply(part[few], -2, dtype=np.float64)
            squared += column_norms
            squared += norms[few, None]
            part[few] = np.maximum(squared, 0, out=squared)

    twins.on_all_cores(overwrite, len(gram), 4e-10 * gram.size)
    return gram


def distances_to_kernel(squared: Array, gamma: float) -> Array:
    """Overwrite squared distances with `exp(-gamma * squared)`."""
    if is_on_gpu(squared):
        return _in_place_on_gpu("distances_to_kernel", squared, float(gamma))
    saved = squared.size * (1e-9 if squared.dtype == np.float32 else 2e-9)
    compiled = squared.flags.c_contiguous and twins.twin("ops.distances.kernel_matrix", saved)

    def overwrite(rows: slice) -> None:
        part = squared[rows]
        if compiled:
            compiled.distances_to_kernel(part.reshape(-1), gamma)
            return
        for few in _cached_rows(part):
            np.exp(np.multiply(part[few], -float(gamma), out=part[few]), out=part[few])

    twins.on_all_cores(overwrite, len(squared), 1e-9 * squared.size)
    return squared


def _cached_rows(matrix: np.ndarray) -> list[slice]:
    return spans(len(matrix), _ENTRIES_IN_CACHE // max(1, matrix.shape[1]))


def _in_place_on_gpu(kernel: str, matrix: Array, *arguments: Any) -> Array:
    work = array_module(matrix).ascontiguousarray(matrix)
    launch_over_matrix("kernel_matrix", kernel, work.shape, work, *arguments, real=work.dtype)
    if not matrix.flags.c_contiguous:
        matrix[...] = work
    return matrix
