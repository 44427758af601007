"""Many small LASSO problems in one call."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpu_dr.backend.arrays import (
    Array,
    array_module,
    is_on_gpu,
    to_device_of,
    to_host,
    working_dtype,
)
from gpu_dr.backend.device import Device, select_device
from gpu_dr.backend.stages import stage
from gpu_dr.backend.threads import spans
from gpu_dr.errors import InputError
from gpu_dr.io.arrays import as_array

# The least residual that is aimed for, as a share of |y|: what rounding leaves of an exact fit.
_LEAST_RESIDUAL = {np.dtype(np.float32): 1e-6, np.dtype(np.float64): 1e-8}
_STEPS_PER_COLUMN = 100  # of the largest possible support; only a search that cycles needs them
_BATCH_BYTES = 2**29


@dataclass(frozen=True)
class LassoResult:
    """What `lasso` found, for each problem. A single `y` gives results without that axis.

    Attributes:
        coef: The solutions.
        converged: Whether each met the tolerance.
        gap: The duality gap, which bounds the distance from the optimum.
        penalty: The one given, or the one that gives the residual.
        steps: How many the search took.

    Examples:
        >>> found = dr.ops.lasso(np.eye(3), np.array([3.0, 0.5, -2.0]), penalty=1.0)
        >>> bool(found.converged)
        True
    """

    coef: Array
    converged: Array  # False also where the residual cannot be reached
    gap: Array  # how far the objective can at most be from its minimum
    penalty: Array  # the one that gives `coef`, also in the residual form
    steps: Array  # how often a column entered or left the support


def lasso(
    a: Array,
    y: Array,
    penalty: Any = None,
    residual: Any = None,
    *,
    device: str = "auto",
    memory_limit: float | None = None,
) -> LassoResult:
    """Minimise |y - a x|² / 2 + penalty |x|₁, or |x|₁ subject to |y - a x| <= residual.

    Args:
        a: `(m, p)` or `(batch, m, p)`.
        y: `(batch, m)` or `(m,)`.
        penalty: One number, or one for each problem.
        residual: Likewise, in its place. Where it cannot be reached, `coef` is a least-squares fit,
            `converged` is False and `gap` is infinite.
        device: "auto", "cpu" or "cuda".
        memory_limit: The budget in bytes. By default 80% of the free memory.

    Returns:
        A `LassoResult`.

    Raises:
        InputError: If the input cannot be used.
        MemoryLimitError: If the result cannot fit the budget.

    References:
        Tibshirani, Journal of the Royal Statistical Society B 58, 1996.

    Examples:
        >>> found = dr.ops.lasso(np.eye(3), np.array([3.0, 0.5, -2.0]), penalty=1.0)
        >>> found.coef.round(6).tolist()
        [2.0, 0.0, -1.0]
    """
    chosen = select_device(device, memory_limit)
    a, y = _real_array(a, "a"), _real_array(y, "y")
    _check_shapes(a, y)
    single = y.ndim == 1
    a, y = a[None] if a.ndim == 2 else a, y[None] if single else y
    bounds = _bounds(penalty, residual, len(y))
    home = a if is_on_gpu(a) else y
    dtype = working_dtype(np.result_type(a.dtype, y.dtype))
    settings = (
        residual is not None,
        _LEAST_RESIDUAL[dtype],
        _STEPS_PER_COLUMN * (min(a.shape[1:]) + 5),
    )

    results = _blank_results(array_module(home), len(y), a.shape[2], dtype)
    half = replace(chosen, memory_limit=chosen.memory_limit // 2)  # for a batch, and for the search
    with stage("lasso", total=len(y)) as running:
        for span in _batches(a, y, dtype, half):
            inputs = (a if len(a) == 1 else a[span], y[span])
            _solve(*inputs, bounds[span], settings, tuple(r[span] for r in results), half)
            running.done = span.stop
    broken = np.flatnonzero(np.isnan(to_host(results[3])))
    if broken.size:
        raise InputError(
            f"a or y holds NaN, infinity or values too large to square in {broken.size:,} of "
            f"{len(y):,} problems, first in problem {broken[0]}. To leave a sample out, set its "
            "entry of y and its row of a to zero."
        )
    return LassoResult(*(result[0] if single else result for result in results))


def _real_array(values: Any, name: str) -> Array:
    if np.ma.is_masked(values):
        raise InputError(f"{name} has masked entries. Set those rows of a and y to zero instead.")
    try:
        array = as_array(values)
    except ValueError as error:
        raise InputError(f"{name} must be a rectangular array: {error}") from error
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold real numbers, not {array.dtype}.")
    return array


def _check_shapes(a: Array, y: Array) -> None:
    if a.ndim not in (2, 3) or y.ndim not in (1, 2) or 0 in a.shape[-2:]:
        raise InputError(
            "a must be (m, p) or (batch, m, p) with m and p above 0, and y (batch, m) or (m,), "
            f"not {a.shape} and {y.shape}."
        )
    if a.shape[-2] != y.shape[-1]:
        raise InputError(
            f"a has {a.shape[-2]} rows, but each target in y has {y.shape[-1]} entries. "
            "The targets are the rows of y; is one of the two transposed?"
        )
    n_targets = len(y) if y.ndim == 2 else 1
    if a.ndim == 3 and len(a) not in (1, n_targets):
        raise InputError(
            f"a holds {len(a)} dictionaries for {n_targets} targets. Give one, or one for each."
        )


def _bounds(penalty: Any, residual: Any, n: int) -> np.ndarray:
    if (penalty is None) == (residual is None):
        raise InputError("Give either penalty or residual.")
    name, given = ("penalty", penalty) if residual is None else ("residual", residual)
    values = to_host(_real_array(given, name))
    if values.shape not in ((), (n,)):
        raise InputError(f"{name} must be one number or {n}, not an array of shape {values.shape}.")
    wrong = values[~(np.isfinite(values) & (values >= 0))]
    if wrong.size:
        raise InputError(f"{name} must be finite and not negative, but holds {wrong[0]}.")
    return np.full(n, values, float)


def _blank_results(xp: Any, n: int, p: int, dtype: np.dtype) -> tuple[Array, ...]:
    return xp.zeros((n, p), dtype), *(xp.zeros(n, kind) for kind in (bool, float, float, np.int32))


def _batches(a: Array, y: Array, dtype: np.dtype, device: Device) -> list[slice]:
    _, m, p = a.shape
    problem_bytes = dtype.itemsize * ((len(a) > 1) * m * p + m + p) + 32
    return spans(len(y), min(device.memory_limit, _BATCH_BYTES) // problem_bytes)


def _solve(
    a: Array,
    y: Array,
    bounds: np.ndarray,
    settings: tuple[bool, float, int],
    results: tuple[Array, ...],
    device: Device,
) -> None:
    if device.is_gpu:
        from gpu_dr.ops.batched_lasso.kernel import solve_batch
    else:
        from gpu_dr.ops.batched_lasso.solve_cpu import solve_batch

    dtype = results[0].dtype
    a, y = (device.xp.ascontiguousarray(device.put(array, dtype)) for array in (a, y))
    at_home = is_on_gpu(results[0]) == device.is_gpu
    found = results if at_home else _blank_results(device.xp, len(y), a.shape[2], dtype)
    solve_batch(a, y, device.put(bounds), settings, found, device)
    if not at_home:
        for result, part in zip(results, found, strict=True):
            result[...] = to_device_of(result, part)
