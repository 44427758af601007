"""Taking spurious vectors out of a record."""

import copy
import math
import numbers
import threading
from pathlib import Path
from typing import Any

import numpy as np

from gpu_dr.backend.arrays import Array, working_dtype
from gpu_dr.backend.device import Device, select_device
from gpu_dr.backend.threads import with_all_cores
from gpu_dr.data.source import Source, WrappingSource
from gpu_dr.data.stack import Stack
from gpu_dr.errors import InputError, warn
from gpu_dr.io.arrays import as_stack
from gpu_dr.ops.snapshots.screening import can_be_spurious, has_vector_shape, noise_floor
from gpu_dr.ops.snapshots.spurious import Screen, Screened, check_outliers
from gpu_dr.ops.snapshots.view import if_spurious, screened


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

    Examples:
        >>> raw = np.array(dr.transient_wake(20))
        >>> raw[3, :, 10, 10] = 99
        >>> bool(np.isnan(dr.validate(raw)[3][:, 10, 10]).all())
        True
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


def measured(stack: Stack, outliers: str, device: Device) -> tuple[Stack, int]:
    """The snapshots with NaN for what a fit would find spurious, and how many vectors that is."""
    check_outliers(outliers)
    data = screened(stack, device) if outliers == "auto" and can_be_spurious(stack) else None
    if data is None:
        return stack, 0
    for note in data.spurious_notes():
        warn(note)
    source = data.measured.source
    return Stack(
        source if source is stack.source else _InPlaceOf(source, stack.source), stack.metadata
    ), data.n_outliers


class _InPlaceOf(WrappingSource):
    """A copy in memory or on scratch, whose original files no output may replace."""

    def __init__(self, inner: Source, original: Source) -> None:
        super().__init__(inner)
        self._files = original.files()

    def read(self, frames: np.ndarray, points: slice) -> Array:
        return self.inner.read(frames, points)

    def lazy(self) -> Any:
        return self.inner.lazy()

    def files(self) -> list[Path]:
        return self._files


class ScreenedWhenRead(WrappingSource):
    """As `measured`, but it keeps no copy, and looks through the record only at the first read."""

    def __init__(self, stack: Stack) -> None:
        super().__init__(stack.source)
        self._stack, self._lock = stack, threading.Lock()
        self._screened: Source | None = None
        self.dtype, self.cheap_points, self.in_memory = working_dtype(stack.dtype), False, False

    def __reduce__(self) -> tuple[Any, ...]:
        return copy.copy, (self._found(),)

    def read(self, frames: np.ndarray, points: slice) -> Array:
        return self._found().read(frames, points).astype(self.dtype, copy=False)

    def _found(self) -> Source:
        with self._lock:
            if self._screened is None:
                device = select_device("cuda" if self.on_gpu else "cpu")
                data = with_all_cores(lambda: if_spurious(self._stack, device))
                for note in data.spurious_notes() if data else ():
                    warn(note)
                screen = data and data.space.screen
                self._screened = Screened(self.inner, screen) if screen else self.inner
            return self._screened
