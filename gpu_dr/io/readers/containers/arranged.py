"""Stored arrays as snapshots: time first, components next, and nothing read until asked for."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gpu_dr.data.source import ArraySource, Source, as_slice
from gpu_dr.io.damage import reading
from gpu_dr.io.raw import RawSource
from gpu_dr.io.readers.containers.catalog import is_in_memory
from gpu_dr.io.readers.containers.mapped import MappedArray


@dataclass(frozen=True)
class Arrangement:
    """For each axis of the result, its stored axis (None adds one), and those to read backwards.

    Stored axes that are not named have length 1.
    """

    axes: tuple[int | None, ...]
    flipped: tuple[int, ...] = ()


class ArrangedSource(Source):
    """One array, or several of one shape as components."""

    def __init__(self, arrays: Sequence[Any], arrangement: Arrangement, path: Path | None) -> None:
        self.arrays, self.arrangement, self.path = arrays, arrangement, path
        first = arrays[0]
        self._lengths = [1 if axis is None else first.shape[axis] for axis in arrangement.axes]
        components = [len(arrays)] if len(arrays) > 1 else []
        self.shape = (self._lengths[0], *components, *self._lengths[1:])
        self.dtype = np.result_type(*(array.dtype.newbyteorder("=") for array in arrays))
        self.in_memory = all(map(is_in_memory, arrays))
        self.cheap_points = all(getattr(array, "chunks", None) is None for array in arrays)

    def files(self) -> list[Path]:
        return [self.path] if self.path else []

    def fingerprint(self) -> str:
        if all(isinstance(array, np.ndarray) for array in self.arrays):
            return "".join(ArraySource(array).fingerprint() for array in self.arrays)
        return super().fingerprint()

    def read(self, frames: np.ndarray, points: slice) -> np.ndarray:
        block = np.empty((len(frames), points.stop - points.start), self.dtype)
        run = as_slice(frames)
        pieces = (
            [(run, block)]
            if run
            else [(slice(f, f + 1), block[i : i + 1]) for i, f in enumerate(frames)]
        )
        each = math.prod(self._lengths[1:])
        with reading(self.path or "The array", "readable"):
            for number, array in enumerate(self.arrays):
                start = max(points.start, number * each)
                stop = min(points.stop, (number + 1) * each)
                for chosen, rows in pieces if start < stop and len(frames) else ():
                    part = self._read_part(
                        array, chosen, start - number * each, stop - number * each
                    )
                    rows[:, start - points.start : stop - points.start] = part
        return block

    def _read_part(self, array: Any, frames: slice, start: int, stop: int) -> np.ndarray:
        """Points of one array, from the thinnest slab along a snapshot's slowest axis."""
        axes, flipped = self.arrangement.axes, self.arrangement.flipped
        inner = math.prod(self._lengths[2:])
        first, last = start // inner, -(-stop // inner)
        length = self._lengths[1]
        slab = slice(length - last, length - first) if 1 in flipped else slice(first, last)
        cuts = {axes[0]: frames, axes[1]: slab}
        stored = np.asarray(array[tuple(cuts.get(n, slice(None)) for n in range(len(array.shape)))])
        kept = [axis for axis in axes if axis is not None]
        turned = np.moveaxis(stored, kept, range(len(kept)))
        turned = np.flip(turned.reshape(-1, last - first, *self._lengths[2:]), flipped)
        return turned.reshape(len(turned), -1)[:, start - first * inner : stop - first * inner]


class UnpackedSource(ArraySource):
    """An array that was read whole from a file, which an output must still not replace."""

    def __init__(self, array: np.ndarray, path: Path | None) -> None:
        super().__init__(array)
        self.path = path

    def files(self) -> list[Path]:
        return [self.path] if self.path else []


def source_of(arrays: Sequence[Any], arrangement: Arrangement, path: Path | None) -> Source:
    """The plainest source that gives this arrangement."""
    first = arrays[0]
    if len(arrays) == 1 and arrangement == Arrangement(tuple(range(len(first.shape)))):
        if isinstance(first, np.ndarray):
            return UnpackedSource(first, path)
        if isinstance(first, MappedArray) and not (first.fortran or first.strides):
            return RawSource(first.path, first.offset, first.shape, first.dtype)
    return ArrangedSource(arrays, arrangement, path)
