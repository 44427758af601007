"""The rules by which values are spurious, and a view of a record without those values."""

from dataclasses import dataclass

import numpy as np

from gpu_dr.backend.arrays import Array, array_module, to_device_of, working_dtype
from gpu_dr.backend.threads import spans
from gpu_dr.data.source import Source, WrappingSource
from gpu_dr.errors import InputError
from gpu_dr.ops.snapshots.median_test import local_medians

THRESHOLD = 6.0  # the customary 2 also takes 13% of white noise
HUGE = 1e9
_NINES = [(10.0**digits - 1) / 10**point for digits in range(3, 11) for point in (0, 1, 2)]
_FILL_VALUES = [9.99e9, 9.999e9, 9.9e37, 9.969209968386869e36, 1e20, 1e30, 3.4028234663852886e38]
_MAGNITUDES = [value for value in (*_NINES, *_FILL_VALUES) if value >= 999]
# What programs write where they have no value.
CODES = np.array([*_MAGNITUDES, *(-value for value in _MAGNITUDES), -32767, -32768])
_FEWEST_AT_ONCE = 2**13  # values
_BEYOND = 3  # times the farthest ordinary value from 0


@dataclass(frozen=True, eq=False)
class Screen:
    """The thresholds that a fit found, and whether its snapshots needed them."""

    low: float  # the range of the ordinary values: neither codes nor huge
    high: float
    huge: float
    floor: np.ndarray | None = None  # of the median test; None for data without vectors
    energy: float = 0.0  # of a typical snapshot's fluctuation
    spared: np.ndarray | None = None  # True at the points that fail so often as to be features
    drops_codes: bool = False
    tests_vectors: bool = False

    @property
    def is_active(self) -> bool:
        return self.drops_codes or self.tests_vectors

    def impossible(self, values: Array) -> Array:
        """Codes and huge values that lie far outside the range of all others."""
        width = self.high - self.low
        least = max(_BEYOND * min(self.low, 0), self.low - width)
        most = min(_BEYOND * max(self.high, 0), self.high + width)
        found = (values < np.float64(least)) | (values > np.float64(most))
        found[found] = unusual(values[found], self.huge)
        return found


def check_outliers(setting: object) -> None:
    if setting not in ("auto", "keep"):
        raise InputError(f'outliers must be "auto" or "keep", not {setting!r}.')


def unusual(values: Array, huge: float) -> Array:
    """Codes, and magnitudes from `huge` up."""
    xp, values = array_module(values), values.astype(working_dtype(values.dtype), copy=False)
    found = xp.abs(values) >= np.float64(huge)
    for codes in {np.dtype(np.float32), values.dtype}:  # a file may have been converted
        found |= xp.isin(values, to_device_of(values, CODES.astype(codes), values.dtype))
    return found


class Screened(WrappingSource):
    """A source in which spurious values read as NaN. A vector goes whole."""

    def __init__(self, inner: Source, screen: Screen, threshold: float = THRESHOLD) -> None:
        super().__init__(inner)
        self.screen, self.threshold, self.dtype = screen, threshold, working_dtype(inner.dtype)
        self.cheap_points = self.in_memory = False

    def read(self, frames: np.ndarray, points: slice) -> Array:
        return self.blanked(self.inner.read(frames, slice(0, self.n_points)))[:, points]

    def blanked(self, rows: Array) -> Array:
        """A copy of whole flat snapshots, without their spurious values."""
        block = rows.astype(self.dtype, order="C")
        fields = block.reshape(len(block), *self.shape[1:])
        # The test makes many copies, and the whole block is all that the budget allows for.
        for some in spans(len(block), max(len(block) // 16, _FEWEST_AT_ONCE // self.n_points)):
            self._blank_spurious(fields[some])
        return block

    def _blank_spurious(self, fields: Array) -> None:
        screen = self.screen
        if screen.drops_codes:
            gone = screen.impossible(fields)
            _blank(fields, gone if screen.floor is None else gone.any(axis=1, keepdims=True))
        if screen.tests_vectors:
            assert screen.floor is not None
            failed = local_medians(fields).fails(self.threshold, screen.floor)
            if screen.spared is not None:
                failed &= ~to_device_of(failed, screen.spared).reshape(failed.shape[1:])
            _blank(fields, failed[:, None])


def _blank(values: Array, where: Array) -> None:
    array_module(values).copyto(values, values.dtype.type(np.nan), where=where)
