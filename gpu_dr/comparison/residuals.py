"""How far decoded snapshots are from the true ones, without keeping a decoded snapshot.

A decoder mixes the snapshots X linearly, so what it gets wrong is a mix of them too.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from gpu_dr.backend.arrays import Array, array_module, to_device_of, to_host
from gpu_dr.backend.device import Device
from gpu_dr.backend.threads import spans
from gpu_dr.data.passes import Part, map_reduce
from gpu_dr.data.planner import whole_frames
from gpu_dr.data.stack import Stack
from gpu_dr.methods.decoders.base import Decoder, Mixture
from gpu_dr.methods.decoders.validation import Fold
from gpu_dr.ops.products.combine_rows import combine_rows
from gpu_dr.ops.products.tiles import Output, tiled_pass
from gpu_dr.ops.snapshots.view import Snapshots

_GATHERED_AT_ONCE = 2**20
_CANCELLING_WEIGHT = 100  # larger ones cancel each other, which only float64 can follow
_ABOVE_ROUNDING = 375  # how far a result must stand above its rounding error to be kept


@dataclass(frozen=True)
class Residual:
    """The rows `features @ shares.T @ X[train]`, plus `weights` times the rows `indices` of X."""

    train: np.ndarray
    indices: np.ndarray
    weights: np.ndarray
    features: np.ndarray | None = None
    shares: np.ndarray | None = None

    @classmethod
    def of(cls, decoder: Decoder, mixture: Mixture, fold: Fold, dtype: Any) -> "Residual":
        """What a decoder fitted on `fold.train` makes of `fold.test`, less those snapshots."""
        indices, weights = fold.test[:, None], np.full((len(fold.test), 1), -1.0)
        if mixture.indices is not None and mixture.weights is not None:
            indices = np.hstack([indices, fold.train[mixture.indices]])
            weights = np.hstack([weights, mixture.weights])
        if mixture.features is None or decoder.shares_ is None:
            return cls(fold.train, indices, weights)
        if np.abs(weights).max() > _CANCELLING_WEIGHT:
            dtype = np.float64
        factors = (factor.astype(dtype) for factor in (mixture.features, decoder.shares_.T))
        return cls(fold.train, indices, weights, *factors)

    @classmethod
    def of_the_mean(cls, fold: Fold, dtype: Any) -> "Residual":
        ones = np.ones((len(fold.test), 1), dtype)
        shares = np.full((len(fold.train), 1), 1 / len(fold.train), dtype)
        return cls(fold.train, fold.test[:, None], -ones, ones, shares)

    def applied_to(self, rows: Array) -> Array:
        """With `rows` in the place of X."""
        result = combine_rows(rows, self.indices, self.weights)
        if self.features is not None:
            features, shares = self._factors_like(rows)
            result += features @ (shares.T @ self._training(rows))
        return result

    def row(self, number: int, n: int) -> np.ndarray:
        """The share of each of the `n` snapshots in one row."""
        shares = np.bincount(self.indices[number], self.weights[number], n)
        if self.features is not None:
            shares[self.train] += self.shares @ self.features[number]
        return shares

    def squared_norm_from(self, training_columns: Array, data: Snapshots) -> float | None:
        """From the Gram matrix and those columns of it. None where their rounding would show."""
        gram = data.gram()
        indices, weights = to_device_of(gram, self.indices), to_device_of(gram, self.weights)
        total, size = 0.0, float((self.weights**2).sum())
        for rows in spans(len(indices), _GATHERED_AT_ONCE // indices.shape[1] ** 2):
            places = indices[rows, :, None] * len(gram) + indices[rows, None, :]
            mixed = gram.take(places).astype(np.float64) @ weights[rows, :, None]
            total += float((mixed[:, :, 0] * weights[rows]).sum())
        if self.features is not None:
            features, shares = self._factors_like(gram)
            products = training_columns @ shares
            total += 2 * _inner(features, combine_rows(products, indices, weights))
            total += _inner(features.T @ features, shares.T @ self._training(products))
        error = data.rounding.usual * size * data.norms.mean()
        return total if total > _ABOVE_ROUNDING * error else None

    def _factors_like(self, rows: Array) -> tuple[Array, Array]:
        return to_device_of(rows, self.features, rows.dtype), to_device_of(
            rows, self.shares, rows.dtype
        )

    def _training(self, rows: Array) -> Array:
        return (
            rows if len(self.train) == len(rows) else rows.take(to_device_of(rows, self.train), 0)
        )


def valid_bits(measured: Stack, device: Device) -> np.ndarray:
    """A bit for each value, set unless it is NaN: a row of bytes for each snapshot."""
    shape, host = (len(measured), -(-measured.n_points // 8)), replace(device, name="cpu")
    host.require(math.prod(shape), "The map of the gaps", "use fewer snapshots")
    bits = np.empty(shape, np.uint8)

    def keep(part: Part, packed: np.ndarray) -> None:
        bits[part.frames] = packed

    map_reduce("map the gaps", _packed, measured, whole_frames(measured, host), host, keep)
    return bits


def _packed(block: np.ndarray, _: Part) -> np.ndarray:
    return np.packbits(~np.isnan(block), axis=1)


def squared_norms_by_pass(
    residuals: list[Residual], data: Snapshots, valid: np.ndarray | None = None
) -> list[float]:
    """One pass serves them all. With the `valid` bits of their rows, gaps do not count."""
    dtype = np.result_type(data.dtype, *(r.shares for r in residuals if r.shares is not None))
    centring, outputs = replace(data.centring(), dtype=dtype), [Output(len(residuals), 1)]
    function = partial(_squared_norms, residuals, valid)
    sums = tiled_pass("errors", function, outputs, data.stack, centring, data.device, "points")
    return to_host(sums[0])[:, 0].tolist()


def _squared_norms(
    residuals: list[Residual], valid: np.ndarray | None, tile: Array, _: slice, points: slice
) -> list[Array]:
    errors = (residual.applied_to(tile) for residual in residuals)
    if valid is not None:
        bits = np.unpackbits(valid[:, points.start // 8 : -(-points.stop // 8)], axis=1)
        counted = to_device_of(tile, bits[:, points.start % 8 :][:, : tile.shape[1]], tile.dtype)
        errors = (array_module(tile).multiply(wrong, counted, out=wrong) for wrong in errors)
    sums = [[_inner(wrong, wrong)] for wrong in errors]
    return [to_device_of(tile, np.array(sums))]


def _inner(a: Array, b: Array) -> float:
    return float(array_module(a).einsum("ij,ij->i", a, b).sum(dtype=np.float64))
