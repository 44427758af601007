"""The public ops on snapshots and on symmetric matrices."""

from typing import Any

import numpy as np
import scipy.sparse as sparse

from gpu_dr.backend.arrays import Array, array_module, as_given, is_on_gpu, to_host, working_dtype
from gpu_dr.backend.device import Device, select_device
from gpu_dr.data.planner import bands
from gpu_dr.errors import InputError, is_whole
from gpu_dr.io.arrays import as_array, as_stack
from gpu_dr.ops.distances.kernel_matrix import distances_to_kernel
from gpu_dr.ops.distances.snapshots import (
    all_squared_distances,
    distances_with_cuvs,
    exact_distances,
)
from gpu_dr.ops.eigen.lanczos import largest_with_arpack, largest_with_pylibraft
from gpu_dr.ops.eigen.largest import Eigenpairs, krylov_eigenpairs, matrix_eigenpairs, signs_of
from gpu_dr.ops.eigen.smallest import smallest_eigenpairs
from gpu_dr.ops.neighbours.search import check_neighbour_count, nearest_neighbours
from gpu_dr.ops.products.short_sums import Rounding
from gpu_dr.ops.snapshots.view import Snapshots, check_not_empty


def gram(x: Any, *, device: str = "auto", memory_limit: float | None = None) -> Array:
    """Inner products of all pairs of snapshots, (n_t, n_t), with no mean removed.

    Args:
        x: Snapshots: an array or a `Stack`.
        device: "auto", "cpu" or "cuda".
        memory_limit: The budget in bytes. By default 80% of the free memory.

    Raises:
        InputError: If the input cannot be used.
        MemoryLimitError: If the result cannot fit the budget.

    Examples:
        >>> x = np.array([[0.0, 0.0], [3.0, 4.0], [3.0, 5.0]])
        >>> dr.ops.gram(x)[1].round(6).tolist()
        [0.0, 25.0, 29.0]
    """
    data = _snapshots(x, device, memory_limit, holds_matrix=True)
    while not data.has_gram or data.space.reference.any():  # filling gaps moves it back
        data.move_reference_to_zero()
        data.gram()
    return _returned(data.take_gram(), data)


def squared_distances(x: Any, *, device: str = "auto", memory_limit: float | None = None) -> Array:
    """Squared Euclidean distances of all pairs of snapshots, accurate for close pairs too.

    Args:
        x: Snapshots: an array or a `Stack`.
        device: "auto", "cpu" or "cuda".
        memory_limit: The budget in bytes. By default 80% of the free memory.

    Raises:
        InputError: If the input cannot be used.
        MemoryLimitError: If the result cannot fit the budget.

    Examples:
        >>> x = np.array([[0.0, 0.0], [3.0, 4.0], [3.0, 5.0]])
        >>> dr.ops.squared_distances(x)[0].round(6).tolist()
        [0.0, 25.0, 34.0]
    """
    data = _snapshots(x, device, memory_limit, holds_matrix=True)
    return _returned(_accurate_distances(data), data)


def rbf_kernel(
    x: Any, gamma: float, *, device: str = "auto", memory_limit: float | None = None
) -> Array:
    """The Gaussian kernel matrix, `exp(-gamma * squared_distances(x))`.

    Args:
        x: Snapshots: an array or a `Stack`.
        gamma: Above 0.
        device: "auto", "cpu" or "cuda".
        memory_limit: The budget in bytes. By default 80% of the free memory.

    Raises:
        InputError: If the input cannot be used.
        MemoryLimitError: If the result cannot fit the budget.

    Examples:
        >>> x = np.array([[0.0, 0.0], [3.0, 4.0], [3.0, 5.0]])
        >>> dr.ops.rbf_kernel(x, 1.0)[1].round(2).tolist()
        [0.0, 1.0, 0.37]
    """
    if not 0 <= gamma < np.inf:
        raise InputError(f"gamma must be finite and not negative, not {gamma!r}.")
    data = _snapshots(x, device, memory_limit, holds_matrix=True)
    return _returned(distances_to_kernel(_accurate_distances(data), gamma), data)


def knn(
    x: Any, k: int, *, device: str = "auto", memory_limit: float | None = None
) -> tuple[Array, Array]:
    """Distances and indices (n_t, k) of each snapshot's exact nearest others, nearest first.

    Args:
        x: Snapshots: an array or a `Stack`.
        k: Fewer than the snapshots.
        device: "auto", "cpu" or "cuda".
        memory_limit: The budget in bytes. By default 80% of the free memory.

    Raises:
        InputError: If the input cannot be used.
        MemoryLimitError: If the result cannot fit the budget.

    Examples:
        >>> x = np.array([[0.0, 0.0], [3.0, 4.0], [3.0, 5.0]])
        >>> dr.ops.knn(x, 1)[1].ravel().tolist()
        [1, 2, 1]
    """
    check_neighbour_count(k, len(as_stack(x)), "k")
    data = _snapshots(x, device, memory_limit)
    squared, indices = nearest_neighbours(data, k, polish=True)
    return _returned(np.sqrt(squared), data), as_given(indices, data.original.source.on_gpu)


def knn_graph(
    x: Any, k: int, *, device: str = "auto", memory_limit: float | None = None
) -> sparse.csr_array:
    """The distances of `knn` as a SciPy graph for `shortest_paths`. Zeros stay edges.

    Args:
        x: Snapshots: an array or a `Stack`.
        k: Fewer than the snapshots.
        device: "auto", "cpu" or "cuda".
        memory_limit: The budget in bytes. By default 80% of the free memory.

    Raises:
        InputError: If the input cannot be used.
        MemoryLimitError: If the result cannot fit the budget.

    Examples:
        >>> x = np.array([[0.0, 0.0], [3.0, 4.0], [3.0, 5.0]])
        >>> dr.ops.knn_graph(x, 1).data.round(6).tolist()
        [5.0, 1.0, 1.0]
    """
    distances, indices = (to_host(a) for a in knn(x, k, device=device, memory_limit=memory_limit))
    starts = np.arange(len(indices) + 1, dtype=np.int32) * k
    edges = distances.ravel(), indices.ravel().astype(np.int32), starts
    return sparse.csr_array(edges, shape=(len(indices),) * 2)


def eigh(
    matrix: Any,
    k: int,
    which: str = "largest",
    *,
    device: str = "auto",
    memory_limit: float | None = None,
) -> tuple[Array, Array]:
    """A few eigenvalues of a symmetric matrix, and their vectors as columns.

    Args:
        matrix: Dense or sparse.
        k: How many.
        which: "largest" (falling) or "smallest" (rising), by sign and not by size.
        device: "auto", "cpu" or "cuda".
        memory_limit: The budget in bytes. By default 80% of the free memory.

    Raises:
        InputError: If the matrix is not symmetric and finite.
        ConvergenceError: If the solver does not reach its tolerance.

    Examples:
        >>> dr.ops.eigh(np.diag([1.0, -5.0, 3.0]), 2)[0].round(6).tolist()
        [3.0, 1.0]
    """
    if which not in ("largest", "smallest"):
        raise InputError(f'which must be "largest" or "smallest", not {which!r}.')
    is_sparse = hasattr(matrix, "tocsr")
    matrix = matrix if is_sparse else as_array(matrix)
    on_gpu = is_on_gpu(matrix.data if is_sparse else matrix)
    if is_sparse:
        matrix = sparse.csr_array(matrix.get() if on_gpu else matrix)
    elif not on_gpu:
        matrix = np.asarray(matrix)
    n, dtype = _check_symmetric(matrix, k), working_dtype(matrix.dtype)
    sign = 1.0 if which == "largest" else -1.0
    chosen = select_device(device, memory_limit)
    if is_sparse:
        pairs = _sparse_pairs(matrix.astype(np.float64), k, sign, chosen, memory_limit)
    else:
        chosen.require(n * n * dtype.itemsize, "This matrix", 'use device="cpu"')
        eps = float(np.finfo(dtype).eps)
        pairs = matrix_eigenpairs(chosen.put(matrix, dtype), k, chosen, eps, factor=sign)
    vectors = pairs.vectors.T * signs_of(pairs.vectors.T)
    values = sign * pairs.values
    return as_given(values.astype(dtype), on_gpu), as_given(vectors.astype(dtype), on_gpu)


def _sparse_pairs(
    matrix: sparse.csr_array, k: int, sign: float, chosen: Device, memory_limit: float | None
) -> Eigenpairs:
    host = select_device("cpu", memory_limit)
    if sign < 0 and (pairs := smallest_eigenpairs(matrix, k, host)):
        return Eigenpairs(-pairs.values, pairs.vectors)
    if pairs := largest_with_pylibraft(sign * matrix, k, chosen):
        return pairs
    if pairs := largest_with_arpack(sign * matrix, k, host):
        return pairs
    eps = float(np.finfo(np.float64).eps)
    return krylov_eigenpairs(
        lambda rows: sign * (matrix @ rows.T).T,
        matrix.shape[0],
        k,
        host,
        eps,
        10_000,
        4 * matrix.nnz,
    )


def _check_symmetric(matrix: Any, k: int) -> int:
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or matrix.dtype.kind not in "biuf":
        raise InputError(f"The matrix must be real and square, not {matrix.dtype} {matrix.shape}.")
    n = matrix.shape[0]
    if not is_whole(k) or k > n:
        raise InputError(f"k={k!r} must be a whole number from 1 to the matrix's {n} rows.")
    xp, dtype = array_module(matrix), working_dtype(matrix.dtype)
    probe = xp.asarray(np.random.default_rng(0).standard_normal(n), dtype=dtype)
    right, left = to_host(matrix @ probe), to_host(probe @ matrix)
    if not np.isfinite(right).all():
        raise InputError("The matrix holds NaN or infinity. Remove them first.")
    if np.abs(right - left).max() > 1e-3 * np.abs(right).max():
        raise InputError("The matrix is not symmetric. Pass (matrix + matrix.T) / 2.")
    return n


def _snapshots(
    x: Any, device: str, memory_limit: float | None, holds_matrix: bool = False
) -> Snapshots:
    stack, chosen = as_stack(x), select_device(device, memory_limit)
    check_not_empty(stack)
    if holds_matrix:
        n_bytes = len(stack) ** 2 * working_dtype(stack.dtype).itemsize
        chosen.require(n_bytes, f"A matrix of {len(stack):,} snapshots")
    return Snapshots(stack, chosen)


def _returned(result: Array, data: Snapshots) -> Array:
    """In the input's precision, unless the values would leave its range."""
    data.report_repairs()
    dtype = working_dtype(data.original.dtype)
    if result.dtype != dtype and not 1e-25 < data.norms.max() < 1e36:
        dtype = result.dtype
    return as_given(result.astype(dtype, copy=False), data.original.source.on_gpu)


def _accurate_distances(data: Snapshots) -> Array:
    return data.in_enough_precision(lambda: _recomputing_close_pairs(data))


def _recomputing_close_pairs(data: Snapshots) -> Array:
    """Those that are so close, for their norms, that cancellation shows."""
    squared, xp = distances_with_cuvs(data), data.device.xp
    rounding = Rounding.of_sums(data.p, data.dtype)  # cuVS sums whole rows
    if squared is None:
        data.gram()
        rounding, squared = data.rounding, all_squared_distances(data)
    tolerance = 2e-4 if data.eps > 1e-10 else 1e-9
    limits = data.device.put(data.norms * (2 * rounding.usual / tolerance), squared.dtype)
    found, count = [], 0
    for band in bands(data.n, data.n, data.device):
        close = to_host(xp.flatnonzero(squared[band, band.start :] < limits[band, None]))
        found.append(np.stack(np.divmod(close, data.n - band.start)) + band.start)
        count += len(close)
        if count > data.n * (2 + data.n / 50):
            data.ask_for_float64()
    rows, columns = np.concatenate(found, axis=1)
    rows, columns = rows[rows != columns], columns[rows != columns]
    exact = data.device.put(exact_distances(data, data, rows, columns), squared.dtype)
    rows, columns = data.device.put(rows), data.device.put(columns)
    squared[rows, columns] = squared[columns, rows] = exact
    return squared
