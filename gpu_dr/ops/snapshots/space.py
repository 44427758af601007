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
    on_grid: bool = False  # whether the last two axes are y and x, so that gaps have neighbours
    screen: Screen | None = None  # for spurious values, unless they are kept

    def restore(self, rows: Array) -> Array:
        """Rows about the reference become snapshots, in place."""
        rows += to_device_of(rows, self.reference)
        return self.shaped(rows)

    def shaped(self, rows: Array) -> Array:
        """Rows in the shape of snapshots, with NaN written where points were left out."""
        if self.left_out is not None:
            rows[:, to_device_of(rows, self.left_out)] = np.nan
        return rows.reshape(len(rows), *self.shape)


def has_grid(stack: Stack) -> bool:
    """Without coordinates, an axis of up to three entries may as well hold components."""
    return stack.ndim > 2 and (stack.x is not None or min(stack.shape[-2:]) > 3)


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


def flat_weights(weights: Any, shape: tuple[int, ...]) -> np.ndarray | None:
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
