"""How far decoded snapshots are from the true ones, without keeping a decoded snapshot.

A decoder mixes the snapshots X linearly, so what it gets wrong is a mix of them too.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gpu_dr.backend.arrays import Array, array_module, beside, to_host
from gpu_dr.backend.threads import spans
from gpu_dr.methods.decoders.base import Decoder, Mixture
from gpu_dr.methods.decoders.validation import Fold
from gpu_dr.ops.local_weights import combine_rows
from gpu_dr.ops.snapshots import Snapshots
from gpu_dr.ops.tiles import Output, tiled_pass

_GATHERED_AT_ONCE = 2**20
_ABOVE_ROUNDING = 3000  # how far a result must stand above its rounding error to be kept


@dataclass(frozen=True)
class Residual:
    """The rows `features @ shares.T @ X`, plus `weights` times the rows `indices` of X."""

    indices: np.ndarray
    weights: np.ndarray
    features: np.ndarray | None = None
    shares: np.ndarray | None = None

    @classmethod
    def of(cls, decoder: Decoder, mixture: Mixture, fold: Fold, data: Snapshots) -> "Residual":
        """What a decoder fitted on `fold.train` makes of `fold.test`, less those snapshots."""
        indices, weights = fold.test[:, None], np.full((len(fold.test), 1), -1.0)
        if mixture.indices is not None and mixture.weights is not None:
            indices = np.hstack([indices, fold.train[mixture.indices]])
            weights = np.hstack([weights, mixture.weights])
        if mixture.features is None or decoder.shares_ is None:
            return cls(indices, weights)
        # Weights this large cancel each other, which only float64 can follow.
        dtype = np.float64 if np.abs(weights).max() > 100 else data.dtype
        shares = np.zeros((data.n, len(decoder.shares_)), dtype)
        shares[fold.train] = decoder.shares_.T
        return cls(indices, weights, mixture.features.astype(dtype), shares)

    @classmethod
    def of_the_mean(cls, fold: Fold, data: Snapshots) -> "Residual":
        shares, ones = np.zeros((data.n, 1), data.dtype), np.ones((len(fold.test), 1), data.dtype)
        shares[fold.train] = 1 / len(fold.train)
        return cls(fold.test[:, None], -ones, ones, shares)

    def applied_to(self, rows: Array) -> Array:
        """With `rows` in the place of X."""
        result = combine_rows(rows, self.indices, self.weights)
        if self.features is not None:
            result += beside(rows, self.features, rows.dtype) @ (self._shares_like(rows).T @ rows)
        return result

    def row(self, number: int, n: int) -> np.ndarray:
        """The share of each of the `n` snapshots in one row."""
        shares = np.bincount(self.indices[number], self.weights[number], n)
        return shares if self.features is None else shares + self.shares @ self.features[number]

    def squared_norm_from(self, gram: Array, data: Snapshots) -> float | None:
        """None where the Gram matrix's rounding would show in it."""
        indices, weights = beside(gram, self.indices), beside(gram, self.weights)
        total, size = 0.0, float((self.weights**2).sum())
        for rows in spans(len(indices), _GATHERED_AT_ONCE // indices.shape[1] ** 2):
            places = indices[rows, :, None] * len(gram) + indices[rows, None, :]
            mixed = gram.take(places).astype(np.float64) @ weights[rows, :, None]
            total += float((mixed[:, :, 0] * weights[rows]).sum())
        if self.features is not None:
            features, shares = beside(gram, self.features, gram.dtype), self._shares_like(gram)
            products = gram @ shares
            total += 2 * _inner(features, combine_rows(products, indices, weights))
            total += _inner(features.T @ features, shares.T @ products)
        return total if total > _ABOVE_ROUNDING * data.eps * size * data.norms.mean() else None

    def _shares_like(self, rows: Array) -> Array:
        return beside(rows, self.shares, rows.dtype)


def squared_norms_by_pass(residuals: list[Residual], data: Snapshots) -> list[float]:
    """One pass serves them all."""
    dtype = np.result_type(data.dtype, *(r.shares for r in residuals if r.shares is not None))
    centring, outputs = replace(data.centring(), dtype=dtype), [Output(len(residuals), 1)]
    function = partial(_squared_norms, residuals)
    sums = tiled_pass("errors", function, outputs, data.stack, centring, data.device, "points")
    return to_host(sums[0])[:, 0].tolist()


def _squared_norms(residuals: list[Residual], tile: Array, *_: slice) -> list[Array]:
    sums = [[_inner(wrong, wrong)] for wrong in (r.applied_to(tile) for r in residuals)]
    return [beside(tile, np.array(sums))]


def _inner(a: Array, b: Array) -> float:
    return float(array_module(a).einsum("ij,ij->i", a, b).sum(dtype=np.float64))
