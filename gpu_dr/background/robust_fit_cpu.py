"""The CPU twin of kernels/robust_fit.cu. Neighbouring columns share a register and the L1 cache."""

from typing import Any

import numpy as np
from numba.extending import intrinsic

from gpu_dr.backend.jit import compiled
from gpu_dr.backend.lanes import LANE_BYTES, add, load, spread, store

_FUSED = {"contract", "nsz"}


@intrinsic
def _times(_: Any, a: Any, b: Any) -> Any:
    return a(a, a), lambda _, builder, __, arguments: builder.fmul(*arguments)


@intrinsic
def _if_less(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *arguments[:2]), *arguments[2:])

    return a(a, a, a, a), generate


@compiled(fastmath=_FUSED)
def _product(matrix: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    """`out = matrix @ rows`, two rows at a time to keep the multipliers busy."""
    width = LANE_BYTES // rows.itemsize
    for first in range(0, len(matrix), 2):
        second = min(first + 1, len(matrix) - 1)
        upper = lower = spread(rows.dtype.type(0))
        for inner in range(len(rows)):
            row = load(rows, inner * width)
            upper = add(upper, _times(spread(matrix[first, inner]), row))
            lower = add(lower, _times(spread(matrix[second, inner]), row))
        store(out, first * width, upper)
        store(out, second * width, lower)


@compiled(fastmath=_FUSED)
def _residuals(
    values: np.ndarray, work: np.ndarray, ceilings: np.ndarray, sums: np.ndarray
) -> None:
    """Turn the fit in `work` into residuals; sum and count those below it, and find the highest.

    A saturated sample under the fit gets a residual so high that it has no weight.
    """
    real, width = values.dtype.type, LANE_BYTES // values.itemsize
    zero, one, ignored = spread(real(0)), spread(real(1)), spread(np.finfo(values.dtype).max)
    total = count = highest = zero
    for row in range(len(values)):
        value = load(values, row * width)
        residual = add(value, _times(load(work, row * width), spread(real(-1))))
        if_saturated = _if_less(residual, zero, ignored, residual)
        residual = _if_less(value, spread(ceilings[row]), residual, if_saturated)
        store(work, row * width, residual)
        total = add(total, _if_less(residual, zero, residual, zero))
        count = add(count, _if_less(residual, zero, one, zero))
        highest = _if_less(highest, residual, residual, highest)
    store(sums, 0, total)
    store(sums, width, count)
    store(sums, 2 * width, highest)


@compiled(fastmath=_FUSED)
def _weigh(work: np.ndarray, top: float, slopes: np.ndarray, trusted: np.ndarray) -> None:
    real, width = work.dtype.type, LANE_BYTES // work.itemsize
    zero, one, slope = spread(real(0)), spread(real(1)), load(slopes, 0)
    total = zero
    for row in range(len(work)):
        residual = load(work, row * width)
        weight = add(spread(top), _times(residual, slope))
        weight = _if_less(weight, one, weight, one)
        weight = _if_less(zero, weight, weight, zero)
        store(work, row * width, _times(weight, residual))
        total = add(total, weight)
    store(trusted, 0, total)


@compiled()
def _gather(columns: np.ndarray, start: int, out: np.ndarray) -> None:
    n_columns, width = columns.shape[1], out.shape[1]
    for row in range(len(columns)):
        if start + width <= n_columns:
            store(out, row * width, load(columns, row * n_columns + start))
        else:
            for lane in range(n_columns - start):
                out[row, lane] = columns[row, start + lane]


@compiled()
def _aligned(n_rows: int, like: np.ndarray) -> np.ndarray:
    """Rows of lanes that straddle no cache line."""
    width = LANE_BYTES // like.itemsize
    room = np.zeros((n_rows + 1) * width, like.dtype)
    skip = np.int64(room.ctypes.data) % LANE_BYTES // like.itemsize
    return room[width - skip : (n_rows + 1) * width - skip].reshape(n_rows, width)


@compiled()
def robust_fit(
    samples: np.ndarray,
    guess: np.ndarray,
    basis: np.ndarray,
    ceilings: np.ndarray,
    coefficients: np.ndarray,
    noise: np.ndarray,
    noise_per_depth: float,
    least_noise: float,
    cutoff: float,
    fade: float,
    longest_step: float,
    tolerance: float,
    saturated_tolerance: float,
    most_steps: int,
) -> None:
    n_rows, n_columns = samples.shape
    n_vectors, width, real = basis.shape[1], LANE_BYTES // samples.itemsize, samples.dtype.type
    transposed = basis.T
    values, work = _aligned(n_rows, samples), _aligned(n_rows, samples)
    fit, step = _aligned(n_vectors, samples), _aligned(n_vectors, samples)
    sums, scratch = _aligned(3, samples), _aligned(6, samples)
    level, slopes, trusted = scratch[0], scratch[1], scratch[2]
    lengths, moved, moving = scratch[3], scratch[4], scratch[5]
    for start in range(0, n_columns, width):
        used = min(width, n_columns - start)
        _gather(samples, start, values)
        _gather(guess, start, work)
        for lane in range(width):
            moving[lane] = lane < used
        _product(transposed, work, fit)
        for _ in range(most_steps):
            _product(basis, fit, work)
            _residuals(values, work, ceilings, sums)
            for lane in range(width):
                found = least_noise - noise_per_depth * sums[0, lane] / max(sums[1, lane], real(1))
                level[lane] = found if moving[lane] else level[lane]
                slopes[lane] = real(-1) / (found * fade)
            _weigh(work, cutoff / fade, slopes, trusted)
            _product(transposed, work, step)
            for lane in range(width):
                lengths[lane] = moving[lane] * min(real(n_rows) / trusted[lane], longest_step)
            squares = spread(real(0))
            for k in range(n_vectors):
                change = _times(load(lengths, 0), load(step, k * width))
                store(fit, k * width, add(load(fit, k * width), change))
                change = _times(change, load(slopes, 0))  # in noise levels, lest a square overflow
                squares = add(squares, _times(change, change))
            store(moved, 0, squares)
            n_moving = 0
            for lane in range(width):
                is_saturated = sums[2, lane] == np.finfo(samples.dtype).max
                enough = (saturated_tolerance if is_saturated else tolerance) / fade
                goes_on = moved[lane] > enough * enough
                moving[lane] = goes_on
                n_moving += goes_on
            if n_moving == 0:
                break
        for lane in range(used):
            noise[start + lane] = level[lane]
        for k in range(n_vectors):
            for lane in range(used):
                coefficients[k, start + lane] = fit[k, lane]
