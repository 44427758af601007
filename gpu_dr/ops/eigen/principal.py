"""Principal components of snapshots, from whichever side of the data is cheaper."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gpu_dr.backend import tuning
from gpu_dr.backend.arrays import Array, array_module, is_on_gpu, to_device_of, to_host
from gpu_dr.backend.stages import chose
from gpu_dr.backend.threads import spans, thread_count
from gpu_dr.errors import ConvergenceError
from gpu_dr.ops.eigen.largest import (
    Eigenpairs,
    Operator,
    block_size,
    centred,
    dense_eigenpairs,
    dense_is_faster,
    krylov_bytes,
    krylov_eigenpairs,
    matrix_operator,
)
from gpu_dr.ops.snapshots.view import Snapshots

_TRUSTED_IN_FLOAT32 = 2e-5
_COPIES_OF_THE_MODES = 8
# An eigenvalue, in roundings of the matrix: above 0, and with a vector that needs no refinement.
_VISIBLE, _RESOLVED = 8, 1e5
_EXTRA_VECTORS, _MOST_REFINEMENTS = 10, 5
_TOLERANCE = 1e-4  # on a refined pair's residual, as a share of its singular value


@dataclass(frozen=True)
class PrincipalComponents:
    """On the host. `temporal` (k, n) and `modes` (k, p) have orthonormal rows."""

    singular_values: np.ndarray
    temporal: np.ndarray
    modes: np.ndarray
    mean: np.ndarray  # less the reference
    energy: float
    next_eigenvalue: float

    def first(self, k: int) -> "PrincipalComponents":
        values = self.singular_values
        next_eigenvalue = values[k] ** 2 if k < len(values) else self.next_eigenvalue
        return PrincipalComponents(
            values[:k], self.temporal[:k], self.modes[:k], self.mean, self.energy, next_eigenvalue
        )


class SecondMoments:
    """The Gram matrix or the covariance about the mean or about 0, formed only where that pays."""

    def __init__(self, data: Snapshots, centre: bool) -> None:
        self.data, self.centre = data, centre
        self.in_time = data.n <= data.p or data.has_gram
        self.size = data.n if self.in_time else data.p

    def eigenpairs(self, k: int, keep: Callable[[np.ndarray], int] = len) -> Eigenpairs:
        """The first `keep(values)` of k, less those that rounding leaves unresolved."""
        return self.data.in_enough_precision(lambda: self._eigenpairs(min(k, self.size), keep))

    def _eigenpairs(self, k: int, keep: Callable[[np.ndarray], int]) -> Eigenpairs:
        data = self.data
        pairs = self._solve(k)
        pairs = pairs.first(keep(pairs.values))
        spread = float(data.norms.sum())
        # Rounding errors are independent, so in a large matrix they partly cancel.
        noise_scale = max(pairs.values[0], spread * min(1, 7 / self.size**0.5))
        if pairs.values[-1] < _TRUSTED_IN_FLOAT32 * noise_scale:
            data.ask_for_float64()
        rounding = np.finfo(np.float64).eps * max(spread, pairs.values[0])
        pairs = pairs.first(int((pairs.values > _VISIBLE * rounding).sum()))
        n_resolved = int((pairs.values > _RESOLVED * rounding).sum())
        return pairs if n_resolved == len(pairs.values) else self._refined(pairs, n_resolved)

    def _refined(self, pairs: Eigenpairs, n_resolved: int) -> Eigenpairs:
        """Subspace iteration on the snapshots themselves, as squaring them cost half the digits.

        Beyond the first `n_resolved`, only pairs that then pass a residual check are kept.
        """
        data, k = self.data, len(pairs.values)
        roots = self._roots()

        def to_points(temporal: np.ndarray) -> np.ndarray:
            return to_host(self._combined(temporal)) * roots

        there, back = (to_points, self._scores) if self.in_time else (self._scores, to_points)
        n_extra = min(_EXTRA_VECTORS, data.n - self.centre - k, data.p - k)
        extra = np.random.default_rng(0).standard_normal((max(0, n_extra), self.size))
        images = there(np.vstack([pairs.vectors, extra]))
        for _ in range(_MOST_REFINEMENTS):
            basis = np.linalg.qr(images.T)[0].T
            turn, singular, vectors = np.linalg.svd(back(basis), full_matrices=False)
            images = there(vectors)
            misfits = np.linalg.norm(images - (turn * singular).T @ basis, axis=1)
            unresolved = np.flatnonzero((misfits > _TOLERANCE * singular)[n_resolved:k])
            if len(unresolved) == 0:
                break
        kept = n_resolved + int(unresolved[0]) if len(unresolved) else k
        return Eigenpairs(singular**2, vectors).first(kept)

    def _roots(self) -> np.ndarray:
        weights = self.data.space.weights
        return np.ones(self.data.p) if weights is None else np.sqrt(weights)

    def _unweighted(self, vectors: np.ndarray) -> np.ndarray:
        roots = self._roots()
        return np.divide(vectors, roots, np.zeros_like(vectors), where=roots > 0)

    def _scores(self, vectors: np.ndarray) -> np.ndarray:
        """Each snapshot's coordinates (k, n) along vectors (k, p) in the weighted space."""
        data = self.data
        origin = data.mean if self.centre else -data.space.reference.astype(np.float64)
        products = to_host(data.products(self._unweighted(vectors)))
        return products - ((vectors * self._roots()) @ origin)[:, None]

    def _combined(self, temporal: np.ndarray) -> Array:
        """Combinations (k, p) of the snapshots about the origin. The same pass gives the mean.

        They stay on the device if it has room for the work on them.
        """
        data = self.data
        if self.centre:  # a trace of the constant vector would bring in the mean
            temporal = temporal - temporal.mean(axis=1, keepdims=True)
        combined = data.combine(np.vstack([temporal, np.full(data.n, 1 / data.n)]))
        if _COPIES_OF_THE_MODES * combined.nbytes > data.device.spare:
            combined = to_host(combined)
        data.learn(mean=to_host(combined[-1]).astype(np.float64))
        if self.centre:
            return combined[:-1]
        sums, reference = to_device_of(combined, temporal.sum(axis=1)), data.space.reference
        return combined[:-1] + sums[:, None] * to_device_of(combined, reference)

    def energy(self) -> float:
        data = self.data
        if self.centre and data.has_gram:
            return float(data.norms.sum() - float(data.gram().sum(dtype=np.float64)) / data.n)
        left, right = self._shift()
        return float(data.norms.sum() + data.n * (left * right).sum())

    def components(self, pairs: Eigenpairs) -> PrincipalComponents:
        data, k = self.data, len(pairs.values)
        weights, temporal = data.space.weights, pairs.vectors
        if k == 0:
            nothing = np.empty((0, data.n)), np.empty((0, data.p), data.dtype)
            return PrincipalComponents(pairs.values, *nothing, data.mean, 0.0, -np.inf)
        if not self.in_time:
            scores = self._scores(pairs.vectors)
            singular, turn, back = _decompose(scores @ scores.T)
            temporal, modes = back @ scores, turn @ self._unweighted(pairs.vectors)
        if self.in_time or (weights is not None and weights.min() == 0):
            if self.centre:
                temporal = temporal - temporal.mean(axis=1, keepdims=True)
            modes = self._combined(temporal)
            singular, turn, back = _decompose(row_products(modes, weights))
            temporal, modes = (
                turn @ temporal,
                to_host(to_device_of(modes, back, modes.dtype) @ modes),
            )
        return PrincipalComponents(
            singular, temporal, modes, data.mean, self.energy(), pairs.next_eigenvalue
        )

    def _solve(self, k: int) -> Eigenpairs:
        data, size, device = self.data, self.size, self.data.device
        itemsize = data.gram_dtype.itemsize if self.in_time else 8 * 6
        data.make_room(working := krylov_bytes(size, k, device))
        fits = itemsize * size * size <= (device.spare - working) / 2
        if not data.has_gram and not (fits and size <= self._break_even() * block_size(k)):
            data.check()
            operator = self._moved(data.gram_times if self.in_time else data.covariance_times)
            try:  # a flat spectrum takes so many passes that the matrix is cheaper after all
                most_steps = max(16, size // (4 * block_size(k))) if fits else 1000
                pairs = krylov_eigenpairs(
                    operator, size, k, device, data.eps, most_steps, few_calls=True
                )
                chose("route", "passes over the snapshots")
                return pairs
            except ConvergenceError:
                if not fits:
                    raise
        matrix = data.gram() if self.in_time else data.covariance()
        chose("route", "Gram matrix" if self.in_time else "covariance matrix")
        operator = self._moved(matrix_operator(matrix))
        dense_fits = 40 * size * size <= device.spare
        if not dense_is_faster(size, k) or (not dense_fits and 3 * block_size(k) < size):
            return krylov_eigenpairs(operator, size, k, device, data.eps, terms=size * size)
        device.require(40 * size * size, f"Finding {k} modes", "ask for fewer components")
        exact = self._moved(lambda rows: rows @ matrix.astype(np.float64, copy=False))
        return dense_eigenpairs(exact(device.xp.eye(size)), k)

    def _break_even(self) -> float:
        data, source = self.data, self.data.stack.source
        if data.device.is_gpu:
            rows = tuning.BREAK_EVEN_ON_GPU if source.on_gpu else tuning.BREAK_EVEN_OVER_THE_LINK
            return rows / (data.cost_of_a_product if self.in_time else 1)
        if source.in_memory or data.stack.lazy() is not None:
            return tuning.BREAK_EVEN_IN_MEMORY
        return min(
            tuning.BREAK_EVEN_ON_DISK_A_CORE * thread_count(), tuning.BREAK_EVEN_OVER_THE_LINK
        )

    def _moved(self, operator: Operator) -> Operator:
        """From moments about the reference to moments about the origin."""
        data = self.data
        if self.in_time and self.centre:
            return centred(operator)
        if self.in_time:
            reference = data.space.reference.astype(np.float64)
            overlaps = to_host(data.products(reference[None]))[0]
            half = overlaps + row_products(reference[None], data.space.weights)[0, 0] / 2
            left, right = np.stack([np.ones(data.n), half]), np.stack([half, np.ones(data.n)])
        else:
            left, right = self._shift()
            right = right * data.n
        left, right = data.device.put(left), data.device.put(right)
        return lambda rows: operator(rows) + (rows @ left.T) @ right

    def _shift(self) -> tuple[np.ndarray, np.ndarray]:
        """`left.T @ right` is what moving the origin adds to the mean outer product."""
        space = self.data.space
        roots = 1.0 if space.weights is None else np.sqrt(space.weights)
        mean = self.data.mean * roots
        if self.centre:
            return mean[None], -mean[None]
        whole = mean + space.reference * roots
        return np.stack([mean, whole]), np.stack([-mean, whole])


def row_products(rows: Array, weights: np.ndarray | None) -> np.ndarray:
    """`rows @ rows.T` under the weights, summed in float64 without a float64 copy of it all."""
    total = array_module(rows).zeros((len(rows), len(rows)))
    for span in spans(rows.shape[1], 2**20 if is_on_gpu(rows) else 2**14):
        piece = rows[:, span].astype(np.float64, copy=False)
        total += (piece if weights is None else piece * to_device_of(rows, weights[span])) @ piece.T
    return to_host(total)


def _decompose(products: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The SVD of nearly orthogonal rows B from `B @ B.T`, small values included.

    Returns the singular values, `turn` = U.T, and `back`, where `back @ B` is orthonormal.
    """
    norms = np.sqrt(np.diag(products))
    factor = np.linalg.cholesky(products / norms / norms[:, None])
    left, singular, right = np.linalg.svd(norms[:, None] * factor)
    return singular, left.T, right @ np.linalg.inv(factor) / norms
