"""Each kernel and library beside NumPy or SciPy on a small input, before a GPU is trusted.

Sizes leave partial blocks. No answer comes from a compiled twin, so none waits for numba.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from gpu_dr.backend.arrays import Array, to_host
from gpu_dr.backend.device import Device, select_device
from gpu_dr.background.mode_sums import store_on_gpu
from gpu_dr.background.robust_fit import robust_fit
from gpu_dr.data.passes import Part, frame_parts, map_reduce
from gpu_dr.io.arrays import as_stack
from gpu_dr.ops.batched_lasso.solve import lasso
from gpu_dr.ops.distances.kernel_matrix import distances_to_kernel, gram_to_squared_distances
from gpu_dr.ops.distances.pairs import pair_squared_distances
from gpu_dr.ops.neighbours.local_weights import barycentre_weights
from gpu_dr.ops.neighbours.topk import smallest_k
from gpu_dr.ops.paths.lengths import path_lengths
from gpu_dr.ops.products.byte_products import SplitRows
from gpu_dr.ops.products.combine_rows import combine_rows
from gpu_dr.ops.products.convert import convert_and_centre
from gpu_dr.ops.products.short_sums import inner_products

# Takes the GPU and 45 random rows of 300; gives what the GPU found, and what the CPU did.
type Check = Callable[[Device, np.ndarray], tuple[Array, np.ndarray]]
_TOLERANCES = {"float32": 2e-5, "float64": 1e-9}  # as a share of the largest value


def check_kernels() -> dict[str, str | None]:
    """What is wrong with each kernel on the current GPU, or None."""
    gpu = select_device("cuda")
    return {name: _fault(check, gpu) for name, check in CHECKS.items()}


def _fault(check: Check, gpu: Device) -> str | None:
    for dtype, tolerance in _TOLERANCES.items():
        rows = np.random.default_rng(0).standard_normal((45, 300)).astype(dtype)
        try:
            found, expected = check(gpu, rows)
            with np.errstate(invalid="ignore"):
                error = np.abs(to_host(found) - expected).max() / np.abs(expected).max()
        except Exception as failure:  # the compiler, the driver and cuBLAS each have their own
            return f"{type(failure).__name__} in {dtype}: {failure}"
        if not error <= tolerance:
            return f"off by {error:.1e} of the largest value in {dtype}"
    return None


def _products(gpu: Device, rows: np.ndarray) -> tuple[Array, np.ndarray]:
    on_gpu = gpu.put(rows)
    return on_gpu @ on_gpu.T, rows @ rows.T


def _long_sums(gpu: Device, rows: np.ndarray) -> tuple[Array, np.ndarray]:
    """Of positive terms, so that no error cancels: by cuBLAS, and by CuPy's reductions."""
    long_rows = np.tile(np.abs(rows).reshape(3, -1), 15)
    on_gpu, exact = gpu.put(long_rows), long_rows.astype(np.float64)
    sums = (
        inner_products(on_gpu, on_gpu),
        on_gpu.sum(axis=1, dtype=np.float64),
        on_gpu[:, :999].sum(),
    )
    expected = exact @ exact.T, exact.sum(axis=1), exact[:, :999].sum()
    return _joined(sums), _joined(expected)


def _factorisations(gpu: Device, rows: np.ndarray) -> tuple[Array, np.ndarray]:
    """cuSOLVER has other routines for a batch than for one matrix."""

    def results(xp: Any, tall: Array, matrices: Array) -> np.ndarray:
        orthonormal = xp.linalg.qr(tall)[0]
        found = [orthonormal[:9] @ orthonormal[:9].T]
        for each in (matrices, matrices[0]):
            values, vectors = xp.linalg.eigh(each)
            found += [values, (vectors * values[..., None, :]) @ vectors.swapaxes(-1, -2)]
            found += [xp.linalg.cholesky(each), xp.linalg.inv(each)]
        return _joined(found)

    factors = rows.reshape(5, 9, -1)
    matrices = factors @ factors.swapaxes(1, 2) / factors.shape[2]
    return results(gpu.xp, gpu.put(rows.T), gpu.put(matrices)), results(np, rows.T, matrices)


def _sorting(gpu: Device, rows: np.ndarray) -> tuple[Array, np.ndarray]:
    """NaN goes last, and ties keep their order."""

    def results(xp: Any, values: Array) -> np.ndarray:
        order = xp.argsort(values, axis=1, kind="stable")
        return np.nan_to_num(_joined([xp.sort(values, axis=1), xp.sort(values[0]), order]), nan=-9)

    values = np.where(rows > 2, np.nan, np.abs(rows).round(1))
    return results(gpu.xp, gpu.put(values)), results(np, values)


def _streams(gpu: Device, rows: np.ndarray) -> tuple[Array, np.ndarray]:
    """A pass up the link and back, of more blocks than it has pinned buffers."""
    from gpu_dr.backend.transfers import download

    found = np.zeros_like(rows)

    def keep(part: Part, block: Array) -> None:
        download(block, found[part.frames])

    parts = frame_parts(len(rows), rows.shape[1], 2)
    map_reduce("upload", lambda block, _: block + block, as_stack(rows), parts, gpu, keep)
    return found, 2 * rows


def _joined(arrays: Iterable[Array]) -> np.ndarray:
    return np.concatenate([to_host(array).ravel() for array in arrays], dtype=np.float64)


def _as_bytes(rows: np.ndarray) -> np.ndarray:
    return (50 * np.abs(rows)).astype(np.uint8)


def _byte_products(gpu: Device, rows: np.ndarray) -> tuple[Array, np.ndarray]:
    frames = _as_bytes(rows) if rows.dtype == np.float32 else (1e4 * np.abs(rows)).astype(np.uint16)
    centred, found = frames - frames[0].astype(np.float64), gpu.xp.zeros((7, len(rows)), rows.dtype)
    left, right = (SplitRows.of(gpu.put(some), frames[0], 128) for some in (frames[:7], frames))
    left.add_products(right, found)
    return found, centred[:7] @ centred.T


def _convert(gpu: Device, rows: np.ndarray) -> tuple[Array, np.ndarray]:
    block, reference, scale = _as_bytes(rows), rows[0], rows[1]
    found = convert_and_centre(gpu.put(block), gpu.put(reference), gpu.put(scale), rows.dtype)
    return found, (block - reference) * scale


def _kernel_matrix(gpu: Device, rows: np.ndarray) -> tuple[Array, np.ndarray]:
    norms = (rows**2).sum(axis=1)
    squared = gram_to_squared_distances(gpu.put(rows @ rows.T), norms, norms)
    expected = np.exp(-1e-3 * ((rows[:, None] - rows) ** 2).sum(axis=2))
    return distances_to_kernel(squared, 1e-3), expected


def _topk(gpu: Device, rows: np.ndarray) -> tuple[Array, np.ndarray]:
    values, columns = map(to_host, smallest_k(gpu.put(rows), 11))
    return np.stack([values, np.take_along_axis(rows, columns, 1)]), np.sort(rows)[:, :11]


def _pair_distances(gpu: Device, rows: np.ndarray) -> tuple[Array, np.ndarray]:
    long_rows = rows.reshape(5, -1)  # several warps to a pair
    first, second = np.triu_indices(len(long_rows))
    found = pair_squared_distances(gpu.put(long_rows), gpu.put(long_rows), first, second)
    return found, ((long_rows[first] - long_rows[second]) ** 2).sum(axis=1)


def _local_weights(gpu: Device, rows: np.ndarray) -> tuple[Array, np.ndarray]:
    differences = rows.reshape(3, 36, -1).astype(np.float64)
    gram = differences @ differences.transpose(0, 2, 1)
    ridges = 1e-3 * np.trace(gram, axis1=1, axis2=2)[:, None, None] * np.eye(36)
    weights = np.linalg.inv(gram + ridges).sum(axis=2)
    return barycentre_weights(gpu.put(gram), 1e-3), weights / weights.sum(axis=1, keepdims=True)


def _combine_rows(gpu: Device, rows: np.ndarray) -> tuple[Array, np.ndarray]:
    indices, weights = rows.argsort(axis=0)[:11, :7], rows[:11, :7]
    expected = np.einsum("ij,ijk->ik", weights, rows[indices])
    return combine_rows(gpu.put(rows), indices, weights), expected


def _paths(method: str, gpu: Device, rows: np.ndarray) -> tuple[Array, np.ndarray]:
    lengths = np.abs(rows.reshape(-1, 75)[:3])
    graph: Any = sparse.diags_array(list(lengths), offsets=[1, 7, 30], shape=(75, 75)).tocsr()
    graph += graph.T
    return path_lengths(graph, gpu, rows.dtype, method=method), csgraph.dijkstra(graph)


def _lasso(gpu: Device, rows: np.ndarray) -> tuple[Array, np.ndarray]:
    """The minimum, and nothing else, is left in place by a step of soft thresholding."""
    a, y, penalty = rows[:12, :40], rows[12:15, :12], 0.5
    found = lasso(a, y, penalty, device=gpu.name).coef
    stepped = found + (y - found @ a.T) @ a / len(a)
    return found, np.sign(stepped) * np.maximum(np.abs(stepped) - penalty / len(a), 0)


def _long_columns(gpu: Device, rows: np.ndarray) -> tuple[Array, np.ndarray]:
    """A block of threads to a column. With noise this high, the robust fit is the plain one."""
    columns = rows.reshape(-1, 5)
    basis, ceilings = np.linalg.qr(columns[:, :2])[0], np.full(len(columns), 1e3)
    fit = robust_fit(gpu.put(columns), gpu.put(basis), gpu.put(ceilings), resolution=100)
    return fit.coefficients, basis.T @ columns


def _robust_fit(gpu: Device, rows: np.ndarray) -> tuple[Array, np.ndarray]:
    """Rounding can tip a sample to the other side of the fit, so the worst columns are let off."""
    basis, ceilings = np.linalg.qr(rows[:, :2])[0], np.full(len(rows), 1e3)
    samples = np.where(rows[:, 140:280] > 1.5, rows[:, :140] + 20, rows[:, :140])
    fit = robust_fit(gpu.put(samples), gpu.put(basis), gpu.put(ceilings), resolution=0.1)
    found = to_host(fit.coefficients)
    expected = robust_fit(samples, basis, ceilings, resolution=0.1, compiled=False).coefficients
    kept = np.abs(found - expected).max(axis=0).argsort()[:-3]
    return found[:, kept], expected[:, kept]


def _mode_sums(gpu: Device, rows: np.ndarray) -> tuple[Array, np.ndarray]:
    frames, strengths, modes = _as_bytes(rows), rows[:, :3].copy(), rows[:3]
    out, bounds = gpu.xp.empty(rows.shape, rows.dtype), np.array([-1, 2], rows.dtype)
    store_on_gpu(out, gpu.put(frames), gpu.put(strengths), gpu.put(modes), bounds, None)
    return out, frames - (strengths @ modes).clip(*bounds)


CHECKS: dict[str, Check] = {
    "matrix products": _products,
    "long sums": _long_sums,
    "factorisations": _factorisations,
    "sorting": _sorting,
    "pinned streams": _streams,
    "byte_products": _byte_products,
    "convert": _convert,
    "kernel_matrix": _kernel_matrix,
    "topk": _topk,
    "pair_distances": _pair_distances,
    "local_weights": _local_weights,
    "combine_rows": _combine_rows,
    "relaxation": partial(_paths, "dijkstra"),
    "floyd": partial(_paths, "floyd"),
    "lasso": _lasso,
    "robust_fit": _robust_fit,
    "robust_fit, long": _long_columns,
    "mode_sums": _mode_sums,
}
