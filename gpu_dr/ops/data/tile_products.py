"""What the passes compute on each tile. Operands come first, to be bound with `partial`."""

import numpy as np

from gpu_dr.backend.arrays import Array, array_module, beside
from gpu_dr.ops.products.thin_products import times_transposed
from gpu_dr.ops.search.local_weights import combine_rows


def gram(tile: Array, frames: slice, points: slice) -> list[Array]:
    return [tile @ tile.T]


def covariance(tile: Array, frames: slice, points: slice) -> list[Array]:
    return [tile.T @ tile]


def moments(weights: Array | None, tile: Array, frames: slice, points: slice) -> list[Array]:
    """Each snapshot's squared norm, and each point's sum."""
    xp = array_module(tile)
    weighted = tile if weights is None else tile * beside(tile, weights[points])
    norms = xp.matmul(weighted[:, None, :], tile[:, :, None]).reshape(1, -1)
    return [norms, xp.ones((1, len(tile)), tile.dtype) @ tile]


def products(rows: Array, tile: Array, frames: slice, points: slice) -> list[Array]:
    return [times_transposed(beside(tile, rows[:, points]), tile)]


def combinations(shares: Array, tile: Array, frames: slice, points: slice) -> list[Array]:
    return [beside(tile, shares[:, frames]) @ tile]


def mixtures(indices: Array, shares: Array, tile: Array, *_: slice) -> list[Array]:
    return [combine_rows(tile, beside(tile, indices), beside(tile, shares))]


def gram_times(vectors: Array, tile: Array, frames: slice, points: slice) -> list[Array]:
    return [times_transposed(beside(tile, vectors) @ tile, tile)]


def covariance_times(vectors: Array, tile: Array, frames: slice, points: slice) -> list[Array]:
    return [times_transposed(beside(tile, vectors), tile) @ tile]


def folded(signs: Array, size: int, tile: Array, frames: slice, points: slice) -> list[Array]:
    """Point i, times its sign, is added to entry `i % size`: distances survive on average."""
    lead, width = points.start % size, tile.shape[1]
    padded = array_module(tile).zeros((len(tile), -(-(lead + width) // size) * size), tile.dtype)
    padded[:, lead : lead + width] = tile * beside(tile, signs[points])
    return [padded.reshape(len(tile), -1, size).sum(axis=1, dtype=np.float64).T]
