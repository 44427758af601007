"""A user's memory map, read without its pages piling up in the process."""

import mmap
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from gpu_dr.backend.threads import spans
from gpu_dr.data.source import ArraySource, new_block

_RESIDENT_BYTES = 2**24  # a smaller map counts as an array in memory
_LINUX_PAGE_OUT = 21


def map_behind(array: Any) -> np.memmap | None:
    """The whole memory map that an array is a view of."""
    while isinstance(array, np.ndarray):
        if isinstance(array, np.memmap) and isinstance(array.base, mmap.mmap):
            return array
        array = array.base
    return None


class MemoryMapSource(ArraySource):
    """Copies each block out, a few pages at a time, and gives those pages back."""

    def __init__(self, array: np.ndarray, whole: np.memmap) -> None:
        super().__init__(array)
        self._whole = whole
        self.in_memory = array.nbytes <= _RESIDENT_BYTES

    def files(self) -> list[Path]:
        name = self._whole.filename
        return [Path(name)] if name and Path(name).exists() else []

    def __reduce__(self) -> tuple[Any, ...]:
        """By name where the file holds the values, so that a worker is not sent all of them."""
        whole, array = self._whole, self.array
        if self.in_memory or self._masked or whole.mode == "c" or not self.files():
            return ArraySource, (array,)
        offset = whole.offset + array.ctypes.data - whole.ctypes.data
        return _reopened, (whole.filename, array.shape, array.dtype, offset, array.strides)

    def read(self, frames: np.ndarray, points: slice) -> np.ndarray:
        if self.in_memory:
            return super().read(frames, points)
        block = new_block((len(frames), points.stop - points.start), self.dtype)
        self.read_into(block, frames, points)
        return block

    def read_into(self, out: np.ndarray, frames: np.ndarray, points: slice) -> None:
        strides = np.abs(self.array.strides) * (np.array(self.shape) > 1)
        if strides.argmax() == 0:
            for rows in spans(len(frames), _RESIDENT_BYTES // max(1, strides[0])):
                out[rows] = super().read(frames[rows], points)
                self._release(self.array[frames[rows].min() : frames[rows].max() + 1])
            return
        # Time is not the slowest axis, so even one frame has a value on nearly every page.
        step = _RESIDENT_BYTES // (self.shape[0] * self.array.itemsize)
        for columns in spans(out.shape[1], step):
            within = slice(points.start + columns.start, points.start + columns.stop)
            out[:, columns] = super().read(frames, within)
            self._release(self.array)

    def _release(self, view: np.ndarray) -> None:
        mapping: Any = self._whole.base
        if sys.platform == "win32":
            return
        if self.in_memory:
            return
        advice = mmap.MADV_DONTNEED
        if self._whole.mode == "c":  # that advice would discard the user's private changes
            if sys.platform != "linux":
                return
            advice = _LINUX_PAGE_OUT
        first = self._whole.ctypes.data - self._whole.offset % mmap.ALLOCATIONGRANULARITY
        low, high = (address - first for address in byte_bounds(view))
        # The system maps pages on both sides of each one that is read.
        start = max(0, low - _RESIDENT_BYTES // 4) // mmap.PAGESIZE * mmap.PAGESIZE
        with suppress(OSError):  # an old kernel, or locked pages: they just stay
            mapping.madvise(advice, start, high + _RESIDENT_BYTES // 4 - start)


def _reopened(
    name: str, shape: tuple[int, ...], dtype: np.dtype, offset: int, strides: tuple[int, ...]
) -> MemoryMapSource:
    whole = np.memmap(name, np.uint8, "r")
    return MemoryMapSource(np.ndarray(shape, dtype, whole, offset, strides), whole)
