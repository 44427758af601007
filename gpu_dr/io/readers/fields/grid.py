"""The plane, the volume or the scattered points behind a list of positions in any order."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from gpu_dr.data.grid import ROUNDING, is_monotonic
from gpu_dr.data.metadata import are_usable
from gpu_dr.errors import InputError

type Placed = tuple[list[np.ndarray], np.ndarray]  # x, y and perhaps z; and the values
_LEAST_FILL = 0.1


def on_grid(
    positions: list[np.ndarray], vectors: np.ndarray, path: Path, may_scatter: bool
) -> Placed:
    """`vectors` (components, points) as (components, ny, nx), with x and y rising.

    With a z that is no function of x and y, they make a volume. Positions on no rectangular grid
    stay points, if they `may_scatter`.
    """
    if not (vectors.shape[1] and all(map(are_usable, positions[:2]))):
        raise InputError(f"{path} has rows without a position. Remove them, or export it again.")
    x, y = positions[:2]
    if found := _raster(x, y, vectors):
        return rising(list(found[:2]), found[2])
    if found := _raster(y, x, vectors):
        return rising([found[1], found[0]], found[2].swapaxes(1, 2))
    has_depth = len(positions) > 2 and are_usable(positions[2]) and np.ptp(positions[2]) > 0
    return _scatter(positions[: 2 + has_depth], vectors, path, may_scatter)


def rising(along: list[np.ndarray], values: np.ndarray) -> Placed:
    ways = [slice(None, None, -1 if axis[0] > axis[-1] else 1) for axis in along]
    index: Any = (..., *ways[::-1])
    turned = np.ascontiguousarray(values[index])
    return [axis[way].copy() for axis, way in zip(along, ways, strict=True)], turned


def _raster(
    fast: np.ndarray, slow: np.ndarray, vectors: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """The usual order, line after line, which needs no sorting."""
    length = int(np.argmax(slow != slow[0])) or len(slow)
    if len(slow) % length:
        return None
    fast, slow = fast.reshape(-1, length), slow.reshape(-1, length)
    regular = (fast == fast[0]).all() and (slow == slow[:, :1]).all()
    if not (regular and is_monotonic(fast[0]) and is_monotonic(slow[:, 0])):
        return None
    return fast[0], slow[:, 0], vectors.reshape(len(vectors), -1, length)


def _scatter(
    positions: list[np.ndarray], vectors: np.ndarray, path: Path, may_scatter: bool
) -> Placed:
    """Any order. Nodes without a row, as where a body is left out, become NaN."""
    along, places = _distinct(positions[:2]) or _distinct(positions) or _refuse_repeats(path)
    shape, count = tuple(map(len, along[::-1])), vectors.shape[1]
    n_nodes = math.prod(shape)
    if count < _LEAST_FILL * n_nodes or count < 2 * max(shape) <= n_nodes / 2:
        if may_scatter:
            return [each.astype(float) for each in positions], vectors
        raise InputError(
            f"{path}: its {count:,} positions are not on a rectangular grid ({shape[-1]:,} values "
            f'of x, {shape[-2]:,} of y). For scattered points, name the columns, as in "x y u v".'
        )
    node = np.ravel_multi_index(places[::-1], shape)
    if count < n_nodes and any(_stops_early(places[::way]) for way in (1, -1)):
        raise InputError(
            f"{path} is truncated: it stops after {count:,} vectors, in the middle of a "
            "line of its grid. Copy or export it again."
        )
    values = np.full((len(vectors), n_nodes), np.nan, vectors.dtype)
    values[:, node] = vectors
    return along, values.reshape(-1, *shape)


def _distinct(positions: list[np.ndarray]) -> tuple[list[np.ndarray], list[np.ndarray]] | None:
    """The lines of each axis, and each point's place on them; None if two points share all."""
    for rounding in (ROUNDING, 0):  # a stretched grid has true steps that look like rounding
        along, places = zip(*(_lines(each, rounding) for each in positions), strict=True)
        node = np.zeros(len(places[0]), np.int64)
        for lines, place in zip(along, places, strict=True):
            node = np.unique(node * len(lines) + place, return_inverse=True)[1]
        if node.max() + 1 == len(node):
            return list(along), list(places)
    return None


def _refuse_repeats(path: Path) -> tuple[list[np.ndarray], list[np.ndarray]]:
    raise InputError(
        f"{path} has several vectors at one position: it holds more than one snapshot, a volume "
        "without a column named z, or first columns other than x and y. Export one to each file."
    )


def _lines(positions: np.ndarray, rounding: float) -> tuple[np.ndarray, np.ndarray]:
    """The distinct positions, and the number of each point's among them."""
    distinct, index = np.unique(positions, return_inverse=True)
    gaps = np.diff(distinct)
    line_of = np.concatenate([[0], np.cumsum(gaps > rounding * gaps.max(initial=0))])
    return np.bincount(line_of, distinct) / np.bincount(line_of), line_of[index]


def _stops_early(places: list[np.ndarray]) -> bool:
    """Whether whole lines are followed by the start of one more. The fastest axis comes first."""
    order, period = np.arange(len(places[0])), 1
    for number, place in enumerate(places):
        within = order - order % period
        period *= place.max() + 1
        if not (place == place[within if number == len(places) - 1 else within % period]).all():
            return False
    return True
