"""The algebraically largest eigenpairs of a symmetric operator, on either device."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.linalg

from gpu_dr.backend import tuning
from gpu_dr.backend.arrays import Array, array_module, is_on_gpu, to_host
from gpu_dr.backend.device import Device
from gpu_dr.backend.stages import chose, stage
from gpu_dr.backend.threads import map_parallel, single_threaded_blas, spans, thread_count
from gpu_dr.errors import ConvergenceError
from gpu_dr.ops.products.lower_bands import LowerBands
from gpu_dr.ops.products.thin_products import times_transposed

# Takes float64 rows (b, n), and gives each multiplied by the matrix, in float64.
type Operator = Callable[[Array], Array]
_LARGEST_DENSE_ON_GPU = 20_000
_NARROW = 16
_BYTES_A_BASIS_ENTRY, _BYTES_A_BLOCK_ENTRY = 20, 56  # a step makes several copies of its block


@dataclass(frozen=True)
class Eigenpairs:
    """Falling values and their vectors as rows, in float64 on the host.

    `next_eigenvalue` estimates the next value, to tell whether the cut splits a tie.
    """

    values: np.ndarray
    vectors: np.ndarray
    next_eigenvalue: float = -np.inf

    def first(self, k: int) -> "Eigenpairs":
        next_eigenvalue = self.values[k] if k < len(self.values) else self.next_eigenvalue
        return Eigenpairs(self.values[:k], self.vectors[:k], next_eigenvalue)


def block_size(k: int) -> int:
    return -(-(k + 5 + k // 8) // 8) * 8


def krylov_bytes(n: int, k: int, device: Device) -> int:
    """The least that must stay free on a GPU for `krylov_eigenpairs`. A host can swap."""
    return (3 * _BYTES_A_BASIS_ENTRY + _BYTES_A_BLOCK_ENTRY) * block_size(k) * n * device.is_gpu


def dense_is_faster(n: int, k: int) -> bool:
    return n <= max(200, 12 * block_size(k))


def matrix_operator(matrix: Array, factor: float = 1.0) -> Operator:
    """Products in the matrix's own precision, so that it is never copied."""

    def apply(vectors: Array) -> Array:
        vectors = (factor * vectors).astype(matrix.dtype)
        if isinstance(matrix, LowerBands):
            return matrix.times(vectors)
        if is_on_gpu(matrix) or matrix.size < 2**20:
            return (vectors @ matrix).astype(np.float64)
        bands = spans(len(matrix), -(-len(matrix) // thread_count()))
        products = map_parallel(
            lambda band: times_transposed(vectors, matrix[band], matrix.size), bands
        )
        return np.concatenate(products, axis=1, dtype=np.float64)

    return apply


def centred(operator: Operator) -> Operator:
    """H A H, where H removes the mean."""

    def apply(vectors: Array) -> Array:
        product = operator(vectors - vectors.mean(axis=1, keepdims=True))
        return product - product.mean(axis=1, keepdims=True)

    return apply


def double_centre(matrix: Array) -> Array:
    """H A H of a symmetric matrix, as a float64 copy."""
    means = matrix.mean(axis=0, dtype=np.float64)
    result = matrix - means
    result -= (means - means.mean())[:, None]
    return result


def dense_eigenpairs(matrix: Array, k: int) -> Eigenpairs:
    n, wanted = len(matrix), min(k + 1, len(matrix))
    chose("solver", "dense")
    with stage("dense eigenvectors"):
        if is_on_gpu(matrix) and 200 < n <= _LARGEST_DENSE_ON_GPU:
            values, vectors = array_module(matrix).linalg.eigh(matrix.astype(np.float64))
        else:
            host = to_host(matrix).astype(np.float64, copy=False)
            values = np.empty(0)
            if 5 * wanted < n:
                values, vectors = scipy.linalg.eigh(host, subset_by_index=(n - wanted, n - 1))
            if len(values) < wanted:  # LAPACK's subset can come back short where values tie
                values, vectors = np.linalg.eigh(host)
        values, vectors = to_host(values)[::-1][:wanted], to_host(vectors[:, -wanted:])
    if not np.isfinite(values).all():
        raise ConvergenceError("The eigenvalues are not finite. Check the matrix for NaN.")
    return Eigenpairs(values, np.ascontiguousarray(vectors.T[::-1])).first(k)


def matrix_eigenpairs(
    matrix: Array, k: int, device: Device, eps: float, centre: bool = False, factor: float = 1.0
) -> Eigenpairs:
    """Of `factor * matrix`, centred if asked. Its entries are good to `eps`, and left alone."""
    n = len(matrix)
    dense_fits = 4 * 8 * n * n <= device.spare
    if not (dense_is_faster(n, k) and dense_fits):
        operator = matrix_operator(matrix, factor)
        try:
            most_steps = max(30, n // block_size(k)) if dense_fits else 1000
            operator = centred(operator) if centre else operator
            return krylov_eigenpairs(operator, n, k, device, eps, most_steps, n * n)
        except ConvergenceError:
            if not dense_fits:
                raise
    matrix = matrix.whole() if isinstance(matrix, LowerBands) else matrix
    return dense_eigenpairs(factor * (double_centre(matrix) if centre else matrix), k)


def krylov_eigenpairs(
    operator: Operator,
    n: int,
    k: int,
    device: Device,
    eps: float,
    most_steps: int = 1000,
    terms: float = np.inf,
    few_calls: bool = False,
) -> Eigenpairs:
    """Block Lanczos with full reorthogonalisation and thick restarts.

    `terms` is the operator's cost a vector. Where that is low, convergence is tested less often.
    Narrow blocks need fewer vectors in all; `few_calls` is for an operator that reads the data.
    """
    whole = min(block_size(k), n)
    if whole > _NARROW and not (few_calls or device.is_gpu):
        steps = most_steps * whole // _NARROW
        pairs = _lanczos(operator, n, k, _NARROW, device, eps, steps, terms)
        values, span = np.append(pairs.values, pairs.next_eigenvalue), _NARROW - 1
        # A block sees no more copies of an eigenvalue than it has vectors.
        if (values[:-span] - values[span:] > 1e-4 * np.abs(values[span:])).all():
            return pairs
    return _lanczos(operator, n, k, whole, device, eps, most_steps, terms)


def _lanczos(
    operator: Operator,
    n: int,
    k: int,
    width: int,
    device: Device,
    eps: float,
    most_steps: int,
    terms: float,
) -> Eigenpairs:
    xp, fewest = device.xp, min(block_size(k), n)
    affordable = device.spare // (4 * 16 * n)
    capacity = min(n, max(fewest + 2 * width, min(max(192, 3 * (fewest + width)), affordable)))
    n_bytes = max(_BYTES_A_BASIS_ENTRY * capacity * n, krylov_bytes(n, k, device)) + device.used
    device.require(n_bytes, f"Finding {k} eigenvectors", "ask for fewer components")
    tolerance = 2e-5 if eps > 1e-10 else 1e-10
    random = np.random.default_rng(0)
    basis, images = xp.empty((capacity, n)), xp.empty((capacity, n))
    projected = np.zeros((capacity, capacity))
    block = _orthonormal(device.put(random.standard_normal((width, n))), basis[:0], random)
    size, untested_work = 0, 0.0
    # The products here are too thin to gain from BLAS threads, whose spinning slows the operator.
    with stage("eigenvectors") as running, single_threaded_blas():
        for running.done in range(most_steps):
            new = slice(size, size + len(block))
            size = new.stop
            basis[new], images[new] = block, operator(block)
            overlaps = images[new] @ basis[:size].T
            projected[new, :size] = to_host(overlaps)
            if not np.isfinite(projected[new, :size]).all():
                break
            outside = images[new] - overlaps @ basis[:size]
            untested_work += width * (terms + 12 * n * size)
            running.flops += 2 * width * terms if terms < np.inf else 0
            early = size < fewest or untested_work < tuning.CONVERGENCE_TEST * size**3
            if early and size + width <= capacity:
                scale = np.abs(projected[:size, :size]).max() or 1.0
                block = _orthonormal(outside / scale, basis[:size], random)
                continue
            untested_work = 0
            values, rotation = np.linalg.eigh(projected[:size, :size])
            values, rotation = values[::-1], device.put(rotation.T[::-1].copy())
            scale = np.abs(values).max() or 1.0
            residuals = _row_norms(rotation[:k, new] @ outside / scale)
            if size == n or (residuals <= tolerance * np.abs(values[:k]) / scale + eps).all():
                vectors = rotation[:k] @ basis[:size]
                misfit = (
                    rotation[:k] @ images[:size] - device.put(values[:k, None].copy()) * vectors
                )
                if _row_norms(misfit / scale).max() > 10 * eps**0.5:
                    break
                chose("solver", "block Lanczos")
                return Eigenpairs(values[:k], to_host(vectors), values[k] if k < size else -np.inf)
            block = _orthonormal(outside[: n - size] / scale, basis[:size], random)
            if size + len(block) > capacity:
                kept = rotation[: max(fewest, capacity // 2 - width // 2)]
                basis[: len(kept)], images[: len(kept)] = kept @ basis[:size], kept @ images[:size]
                size = len(kept)
                projected[:size, :size] = np.diag(values[:size])
    raise ConvergenceError(
        f"The {k} leading eigenvectors did not converge. Use float64 data, or fewer components."
    )


def _row_norms(rows: Array) -> np.ndarray:
    return np.sqrt(to_host((rows * rows).sum(axis=1)))


def _orthonormal(block: Array, basis: Array, random: Any) -> Array:
    """Orthonormal rows that span `block` outside `basis`, made up at random where it is thin."""
    xp = array_module(block)
    while True:
        block = block - (block @ basis.T) @ basis
        values, rotation = np.linalg.eigh(to_host(block @ block.T))
        if values[0] > 0.5 and values[-1] < 2:
            return xp.asarray(rotation.T / np.sqrt(values)[:, None]) @ block
        block = xp.asarray(rotation.T.copy()) @ block
        norms = _row_norms(block)
        if (empty := norms <= 1e-15 * norms.max() + 1e-150).any():
            fresh = random.standard_normal((int(empty.sum()), block.shape[1]))
            block[xp.asarray(empty)], norms[empty] = xp.asarray(fresh), _row_norms(fresh)
        block /= xp.asarray(norms[:, None])


def signs_of(columns: np.ndarray) -> np.ndarray:
    """What makes each column's first entry that reaches 90% of its largest magnitude positive."""
    magnitudes = np.abs(columns)
    first = (magnitudes >= 0.9 * magnitudes.max(axis=0)).argmax(axis=0)
    return np.where(columns[first, np.arange(columns.shape[1])] < 0, -1.0, 1.0)
