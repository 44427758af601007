"""The space that snapshots live in: its origin, its inner product and its missing points."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpu_dr.backend.arrays import Array, to_device_of, to_host, working_dtype
from gpu_dr.backend.threads import spans
from gpu_dr.data.stack import Stack
from gpu_dr.errors import InputError
from gpu_dr.ops.snapshots.spurious import Screen

_GOLDEN_RATIO = (5**0.5 - 1) / 2
_CACHED_BYTES = 2**15


@dataclass(frozen=True, eq=False)
class Space:
    """Arrays are flat and on the host.

    Arithmetic runs on `snapshot - reference`, so that a common offset costs no digits.
    """

    shape: tuple[int, ...]
    reference: np.ndarray
    weights: np.ndarray | None = None
    left_out: np.ndarray | None = None  # True at points that are too seldom valid
    gap_means: np.ndarray | None = None  # each point's mean over its valid times, if any had gaps
    gappy_modes: np.ndarray | None = None
    grid_axes: int = 0  # how many of the last axes make a grid, on which gaps have neighbours
    neighbours: np.ndarray | None = None  # of each of some scattered points
    is_uneven: bool = False  # so a gap takes only the fluctuation of its neighbours
    screen: Screen | None = None  # for spurious values, unless they are kept

    @classmethod
    def of(cls, stack: Stack, weights: Any) -> "Space":
        """Without its reference, which needs a look at the values."""
        shape, grid = stack.shape[1:], stack.grid
        axes = 0 if grid is None or grid.kind == "points" else len(grid.shape)
        is_uneven = grid is not None and (grid.kind == "points" or grid.weights() is not None)
        return cls(
            shape, np.empty(0), flat_weights(weights, stack), grid_axes=axes, is_uneven=is_uneven
        )

    def restore(self, rows: Array) -> Array:
        """Rows about the reference become snapshots, in place."""
        rows += to_device_of(rows, self.reference)
        return self.shaped(rows)

    def shaped(self, rows: Array) -> Array:
        """Rows in the shape of snapshots, with NaN written where points were left out."""
        if self.left_out is not None:
            rows[:, to_device_of(rows, self.left_out)] = np.nan
        return rows.reshape(len(rows), *self.shape)


def scattered_frames(n: int, count: int) -> np.ndarray:
    """Rising numbers below n that are out of step with any period. Few snapshots repeat."""
    return np.sort((np.arange(count) * _GOLDEN_RATIO % 1 * n).astype(np.int64))


def robust_reference(stack: Stack, most_bytes: int) -> tuple[np.ndarray, float]:
    """Each point's median of three medians over nine snapshots, which no wild value can move.

    Also the farthest that those snapshots lie from it: NaN if they have gaps.
    """
    distinct, order = np.unique(scattered_frames(len(stack), 9), return_inverse=True)
    p, size = stack.n_points, stack.dtype.itemsize
    reference, spreads = np.empty(p, working_dtype(stack.dtype)), [0.0]
    for points in spans(p, most_bytes // (9 * size) if stack.source.cheap_points else p):
        sample = to_host(stack.read(distinct, points))
        for within in spans(sample.shape[1], _CACHED_BYTES // size):
            rows = sample[order, within]
            reference[points][within] = _median_of_three(_median_of_three(rows))[0]
            if stack.dtype.kind == "f":
                with np.errstate(over="ignore", invalid="ignore"):
                    spreads.append(np.abs(rows - reference[points][within]).max())
    return reference, float(np.max(spreads)) if stack.dtype.kind == "f" else 1.0


def _median_of_three(rows: np.ndarray) -> np.ndarray:
    a, b, c = rows.reshape(3, -1, rows.shape[1])
    return np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c))


def flat_weights(weights: Any, stack: Stack) -> np.ndarray | None:
    """One for each value of a snapshot, from "grid", None or an array."""
    shape = stack.shape[1:]
    if isinstance(weights, str):
        if weights != "grid":
            raise InputError(f'weights must be "grid", None or an array, not {weights!r}.')
        weights = stack.grid and stack.grid.weights()
    if weights is None:
        return None
    weights = to_host(weights).astype(np.float64)
    if weights.shape != (np.prod(shape),):
        try:
            weights = np.broadcast_to(weights, shape).reshape(-1)
        except ValueError:
            raise InputError(
                f"weights have shape {weights.shape}, which does not fit snapshots of shape "
                f"{shape}. Give one weight a point."
            ) from None
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.max() > 0):
        raise InputError("weights must be finite, not negative, and not all zero.")
    return weights
