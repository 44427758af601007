"""The k smallest scores of each row."""

import numpy as np

from gpu_dr.backend import twins
from gpu_dr.backend.arrays import Array, array_module, to_device_of, working_dtype
from gpu_dr.backend.launch import launch
from gpu_dr.backend.threads import spans
from gpu_dr.errors import InputError

_LARGEST_COMPILED_K = 1024  # beyond it, sorting whole rows is as fast
_SCORES_AT_ONCE = {False: 2**16, True: 2**24}  # on the CPU, on the GPU
_SLOTS_A_BLOCK = 2048


def smallest_k(
    matrix: Array,
    k: int,
    column_offsets: Array | None = None,
    factor: float = 1.0,
    exclude: Array | None = None,
) -> tuple[Array, Array]:
    """Values and columns of the k smallest `factor * matrix + column_offsets` in each row.

    They come in rising order, ties to the lower column, in the wider of the two precisions.
    NaN counts as infinity. `exclude` names one column a row to pass over, or -1.
    """
    xp = array_module(matrix)
    m, n = matrix.shape
    if not 0 <= k <= n:
        raise InputError(f"Cannot choose {k} of {n} columns.")
    matrix = xp.ascontiguousarray(matrix, working_dtype(matrix.dtype))
    offsets = xp.zeros(n, matrix.dtype) if column_offsets is None else column_offsets
    score = np.promote_types(matrix.dtype, offsets.dtype)
    offsets = xp.ascontiguousarray(to_device_of(matrix, offsets, score))
    exclude = xp.full(m, -1, np.int64) if exclude is None else exclude
    exclude = xp.ascontiguousarray(to_device_of(matrix, exclude, np.int64))
    if k == n and bool((exclude >= 0).any()):
        raise InputError(f"Cannot choose {k} of {n} columns and leave one out.")
    values, indices = xp.empty((m, k), score), xp.empty((m, k), np.int64)
    if values.size == 0:
        return values, indices
    select = _by_sorting
    if k <= _LARGEST_COMPILED_K and xp is not np:
        select = _by_kernel
    elif k <= _LARGEST_COMPILED_K and (
        compiled := twins.twin("ops.neighbours.topk", 4e-9 * matrix.size, exact=True)
    ):
        select = compiled.select

    def run(rows: slice) -> None:
        select(
            matrix[rows], offsets, score.type(factor), exclude[rows], values[rows], indices[rows]
        )

    twins.on_all_cores(run, m, (3e-10 * matrix.size + 5e-8 * values.size) * (xp is np))
    return values, indices


def _by_kernel(
    matrix: Array, offsets: Array, factor: float, exclude: Array, values: Array, indices: Array
) -> None:
    m, k = values.shape
    slots = 2 << max(k - 1, 31).bit_length()
    warps = min(4, _SLOTS_A_BLOCK // slots)
    launch(
        "topk", "smallest_k", -(-m // warps), (32, warps),
        matrix, offsets, factor, exclude, values, indices, *matrix.shape, k,
        types={"real": matrix.dtype, "score": values.dtype},
        constants={"SLOTS": slots, "WARPS": warps},
    )  # fmt: skip


def _by_sorting(
    matrix: Array, offsets: Array, factor: float, exclude: Array, values: Array, indices: Array
) -> None:
    xp = array_module(matrix)
    n, k = matrix.shape[1], values.shape[1]
    for rows in spans(len(matrix), _SCORES_AT_ONCE[xp is not np] // n):
        scores = xp.fmin(matrix[rows].astype(values.dtype) * factor + offsets, np.inf)
        scores = xp.where(xp.arange(n) == exclude[rows, None], np.nan, scores)  # sorts last
        indices[rows] = _stable_lowest(scores, k)
        values[rows] = xp.take_along_axis(scores, indices[rows], 1)


def _stable_lowest(scores: Array, k: int) -> Array:
    xp = array_module(scores)
    if xp is np and 2 * k < scores.shape[1]:
        chosen = scores <= np.partition(scores, k - 1, axis=1)[:, k - 1, None]
        places = np.flatnonzero(chosen)
        if len(places) == k * len(scores):  # no tie at the cut
            order = np.argsort(scores.take(places).reshape(-1, k), axis=1, kind="stable")
            return np.take_along_axis(places.reshape(-1, k) % scores.shape[1], order, 1)
    return xp.argsort(scores, axis=1, kind="stable")[:, :k]
