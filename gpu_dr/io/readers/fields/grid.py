"""The rectangular grid behind a list of positions in any order."""

from pathlib import Path
from typing import Any

import numpy as np

from gpu_dr.data.metadata import Metadata, are_usable
from gpu_dr.errors import InputError

_ROUNDING = 0.05  # positions closer than this share of the grid's step are one
_LEAST_FILL = 0.1


def same_grid(first: Metadata, second: Metadata) -> bool:
    """Whether two fields have the same positions, to the rounding of a text file."""
    return same_axis(first.x, second.x) and same_axis(first.y, second.y)


def same_axis(a: np.ndarray | None, b: np.ndarray | None) -> bool:
    if a is None or b is None or len(a) != len(b):
        return a is b
    step = np.abs(np.diff(a)).min() if len(a) > 1 else 1e-3 * abs(a[0])
    return bool(np.abs(a - b).max() <= _ROUNDING * step)


def on_grid(
    x: np.ndarray, y: np.ndarray, vectors: np.ndarray, path: Path
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rising x and y, and `vectors` (components, points) as (components, ny, nx)."""
    if not (len(x) and are_usable(x) and are_usable(y)):
        raise InputError(f"{path} has rows without a position. Remove them, or export it again.")
    if found := _raster(x, y, vectors):
        xs, ys, values = found
    elif found := _raster(y, x, vectors):
        ys, xs, values = found[0], found[1], found[2].swapaxes(1, 2)
    else:
        return _scatter(x, y, vectors, path)
    return rising(xs, ys, values)


def rising(x: np.ndarray, y: np.ndarray, values: np.ndarray) -> tuple[Any, Any, np.ndarray]:
    across, up = (slice(None, None, -1 if axis[0] > axis[-1] else 1) for axis in (x, y))
    return x[across].copy(), y[up].copy(), np.ascontiguousarray(values[..., up, across])


def _raster(
    fast: np.ndarray, slow: np.ndarray, vectors: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """The usual order, line after line, which needs no sorting."""
    length = int(np.argmax(slow != slow[0])) or len(slow)
    if len(slow) % length:
        return None
    fast, slow = fast.reshape(-1, length), slow.reshape(-1, length)
    regular = (fast == fast[0]).all() and (slow == slow[:, :1]).all()
    if not (regular and _is_monotonic(fast[0]) and _is_monotonic(slow[:, 0])):
        return None
    return fast[0], slow[:, 0], vectors.reshape(len(vectors), -1, length)


def _is_monotonic(axis: np.ndarray) -> bool:
    return bool((axis[1:] > axis[:-1]).all() or (axis[1:] < axis[:-1]).all())


def _scatter(
    x: np.ndarray, y: np.ndarray, vectors: np.ndarray, path: Path
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Any order. Nodes without a row, as where a body is left out, become NaN."""
    for rounding in (_ROUNDING, 0):  # a stretched grid has true steps that look like rounding
        (xs, column), (ys, row) = _lines(x, rounding), _lines(y, rounding)
        node = row * len(xs) + column
        if len(np.unique(node)) == len(node):
            break
    else:
        raise InputError(
            f"{path} has several vectors at one position: it holds a volume or more than one "
            "snapshot, or its first columns are not x and y. Export one plane to each file."
        )
    n_nodes = len(xs) * len(ys)
    if len(node) < _LEAST_FILL * n_nodes or len(node) < 2 * max(len(xs), len(ys)) <= n_nodes / 2:
        raise InputError(
            f"{path}: its {len(node):,} positions are not on a rectangular grid "
            f"({len(xs):,} values of x, {len(ys):,} of y). Interpolate them to one."
        )
    if len(node) < n_nodes and (_stops_early(column, row) or _stops_early(row, column)):
        raise InputError(
            f"{path} is truncated: it stops after {len(node):,} vectors, in the middle of a "
            "line of its grid. Copy or export it again."
        )
    values = np.full((len(vectors), n_nodes), np.nan, vectors.dtype)
    values[:, node] = vectors
    return xs, ys, values.reshape(-1, len(ys), len(xs))


def _lines(positions: np.ndarray, rounding: float) -> tuple[np.ndarray, np.ndarray]:
    """The distinct positions, and the number of each point's among them."""
    distinct, index = np.unique(positions, return_inverse=True)
    gaps = np.diff(distinct)
    line_of = np.concatenate([[0], np.cumsum(gaps > rounding * gaps.max(initial=0))])
    return np.bincount(line_of, distinct) / np.bincount(line_of), line_of[index]


def _stops_early(fast: np.ndarray, slow: np.ndarray) -> bool:
    """Whether whole lines are followed by the start of one more."""
    length, order = fast.max() + 1, np.arange(len(fast))
    return bool(
        (fast == fast[order % length]).all() and (slow == slow[order - order % length]).all()
    )
