"""What the passes compute on each tile. Operands come first, to be bound with `partial`."""

from collections.abc import Callable, Sequence

import numpy as np

from gpu_dr.backend.arrays import Array, array_module, is_on_gpu, to_device_of
from gpu_dr.ops.products.combine_rows import combine_rows
from gpu_dr.ops.products.short_sums import inner_products
from gpu_dr.ops.products.thin_products import times_transposed


def gram(tile: Array, frames: slice, points: slice) -> list[Array]:
    return [inner_products(tile, tile)]


def covariance(tile: Array, frames: slice, points: slice) -> list[Array]:
    columns = tile.T
    return [inner_products(columns, columns)]


def moments(weights: Array | None, tile: Array, frames: slice, points: slice) -> list[Array]:
    """Each snapshot's squared norm, and each point's sum."""
    ones = array_module(tile).ones((1, len(tile)), tile.dtype)
    return [_norms(weights, tile, points), inner_products(ones, tile.T)]


def with_moments(
    function: Callable[..., Sequence[Array]],
    weights: Array | None,
    weighted: bool,
    tile: Array,
    frames: slice,
    points: slice,
) -> list[Array]:
    """The `moments`, and then the results of `function`, which may want the tile `weighted`."""
    found = moments(weights, tile, frames, points)
    if weighted and weights is not None:
        tile *= to_device_of(tile, weights[points]) ** 0.5
    return [*found, *function(tile, frames, points)]


def projections(
    directions: Array, weights: Array | None, tile: Array, frames: slice, points: slice
) -> list[Array]:
    """Each snapshot's products with `directions`, and its squared norm."""
    return [*products(directions, tile, frames, points), _norms(weights, tile, points)]


def _norms(weights: Array | None, tile: Array, points: slice) -> Array:
    weighted = tile if weights is None else tile * to_device_of(tile, weights[points])
    if is_on_gpu(tile):  # a batch of 1 x 1 products would leave most of it idle
        return (weighted * tile).sum(axis=1, dtype=np.float64)[None]
    return inner_products(weighted[:, None], tile[:, None]).reshape(1, -1)


def products(rows: Array, tile: Array, frames: slice, points: slice, whole: int = 0) -> list[Array]:
    return [times_transposed(to_device_of(tile, rows[:, points]), tile, whole)]


def combinations(shares: Array, tile: Array, frames: slice, points: slice) -> list[Array]:
    return [to_device_of(tile, shares[:, frames]) @ tile]


def mixtures(indices: Array, shares: Array, tile: Array, *_: slice) -> list[Array]:
    return [combine_rows(tile, to_device_of(tile, indices), to_device_of(tile, shares))]


def gram_times(
    whole: int, vectors: Array, tile: Array, frames: slice, points: slice
) -> list[Array]:
    return [times_transposed(to_device_of(tile, vectors) @ tile, tile, whole)]


def covariance_times(
    whole: int, vectors: Array, tile: Array, frames: slice, points: slice
) -> list[Array]:
    return [times_transposed(to_device_of(tile, vectors), tile, whole) @ tile]


def folded(signs: Array, size: int, tile: Array, frames: slice, points: slice) -> list[Array]:
    """Point i, times its sign, is added to entry `i % size`: distances survive on average."""
    lead, width = points.start % size, tile.shape[1]
    padded = array_module(tile).zeros((len(tile), -(-(lead + width) // size) * size), tile.dtype)
    padded[:, lead : lead + width] = tile * to_device_of(tile, signs[points])
    return [padded.reshape(len(tile), -1, size).sum(axis=1, dtype=np.float64).T]
