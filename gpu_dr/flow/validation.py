"""The public `validate`."""

import math
import numbers
from typing import Any

import numpy as np

from gpu_dr.data.stack import Stack
from gpu_dr.errors import InputError
from gpu_dr.io.arrays import as_stack
from gpu_dr.ops.snapshots.screening import has_vector_shape, noise_floor
from gpu_dr.ops.snapshots.spurious import Screen, Screened


def validate(stack: Any, threshold: float = 2.0, *, noise: float | None = None) -> Stack:
    """Vector fields in which the vectors that fail the normalised median test are NaN.

    A vector fails if it lies more than `threshold` local spreads from the median of its
    neighbours (Westerweel and Scarano, Experiments in Fluids 39, 2005). The test runs when
    snapshots are read, on the device that holds them.

    Args:
        stack: Fields (n, c, ny, nx) or (n, c, nz, ny, nx), with two or three components.
        threshold: 2 is customary, and also takes about 13% of vectors that are pure noise. 6
            takes almost none of those.
        noise: What is added to each local spread, in the data's units. By default each
            component's median local spread in the record.

    Returns:
        A lazy stack of floats, with the same grid and units.

    Raises:
        InputError: If the snapshots are not vector fields on a grid.
    """
    stack = as_stack(stack)
    if not has_vector_shape(stack) or not len(stack):
        raise InputError(
            "The median test needs vector fields (n, c, ny, nx) or (n, c, nz, ny, nx), with two or "
            f"three components, but these are {stack.kind} of shape {stack.shape}."
        )
    if not (isinstance(threshold, numbers.Real) and 0 < float(threshold) < math.inf):
        raise InputError(f"threshold must be a number above 0, not {threshold!r}.")
    if not (noise is None or (isinstance(noise, numbers.Real) and 0 <= float(noise) < math.inf)):
        raise InputError(f"noise must be a number from 0 up, not {noise!r}.")
    floor = noise_floor(stack) if noise is None else np.full(stack.shape[1], float(noise))
    screen = Screen(-math.inf, math.inf, math.inf, floor, tests_vectors=True)
    return Stack(Screened(stack.source, screen, float(threshold)), stack.metadata)
