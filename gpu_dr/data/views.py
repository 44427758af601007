"""Lazy views that rearrange or change the points of each snapshot."""

import math
from pathlib import Path

import numpy as np

from gpu_dr.backend.arrays import to_host
from gpu_dr.data.source import FillingSource, Origin, Source, WrappingSource, as_slice

_BLOCK_POINTS = 2**22


class _View(FillingSource, WrappingSource):
    def __init__(self, inner: Source) -> None:
        super().__init__(inner)
        self.on_gpu = False


class Reshaped(_View):
    """The same values in the same order: in another shape, or all of them as one snapshot."""

    def __init__(self, inner: Source, shape: tuple[int, ...]) -> None:
        super().__init__(inner)
        self.shape = shape

    def read_into(self, out: np.ndarray, frames: np.ndarray, points: slice) -> None:
        if self.shape[0] == self.inner.shape[0]:
            self.inner.read_into(out, frames, points)
            return
        each = self.inner.n_points
        first, last = points.start // each, -(-points.stop // each)
        values = to_host(self.inner.read(np.arange(first, last), slice(0, each))).reshape(-1)
        out[...] = values[points.start - first * each : points.stop - first * each]


class Paired(_View):
    """Each row of `frames` names the images of one pair: two, or one that holds A above B."""

    def __init__(self, inner: Source, frames: np.ndarray, pairing: str) -> None:
        super().__init__(inner)
        self.frames, self.pairing = frames, pairing
        height, width = inner.shape[1:]
        self.shape = (len(frames), 2, height * frames.shape[1] // 2, width)

    def origin(self) -> Origin | None:
        origin = self.inner.origin()
        return origin and origin.paired(self.frames, self.pairing)

    def read_into(self, out: np.ndarray, frames: np.ndarray, points: slice) -> None:
        each, images = self.inner.n_points, self.frames[frames]
        if out.shape[1] == self.n_points and out.flags.c_contiguous:  # opens each file once
            self.inner.read_into(out.reshape(-1, each), images.reshape(-1), slice(0, each))
            return
        for side in range(images.shape[1]):
            start, stop = max(points.start, side * each), min(points.stop, (side + 1) * each)
            if start < stop:
                columns = out[:, start - points.start : stop - points.start]
                within = slice(start - side * each, stop - side * each)
                self.inner.read_into(columns, images[:, side], within)


class ChosenPoints(_View):
    """`index` has the shape of a new snapshot and holds flat positions in an old one."""

    def __init__(self, inner: Source, index: np.ndarray) -> None:
        super().__init__(inner)
        self.index = index.reshape(-1)
        self.shape = (inner.shape[0], *index.shape)

    def read_into(self, out: np.ndarray, frames: np.ndarray, points: slice) -> None:
        index = self.index[points]
        span = slice(int(index.min()), int(index.max()) + 1)
        index = index - span.start
        # A small crop of many frames must not bring all of those frames into memory.
        read_points = span.stop - span.start if self.cheap_points else self.inner.n_points
        step = math.ceil(_BLOCK_POINTS / read_points)
        for start in range(0, len(frames), step):
            block = to_host(self.inner.read(frames[start : start + step], span))
            np.take(block, index, axis=1, out=out[start : start + step], mode="clip")


class Weighted(_View):
    """Each point times its factor. In floating point, a factor of NaN masks it."""

    def __init__(self, inner: Source, factors: np.ndarray) -> None:
        super().__init__(inner)
        self.factors, self.dtype = factors, factors.dtype

    def read_into(self, out: np.ndarray, frames: np.ndarray, points: slice) -> None:
        factors = self.factors.reshape(-1)[points] if self.factors.ndim else self.factors
        np.multiply(to_host(self.inner.read(frames, points)), factors, out=out)


class Joined(FillingSource):
    """The snapshots of several sources in turn."""

    def __init__(self, parts: list[Source]) -> None:
        self.parts, self._starts = parts, np.cumsum([0, *(part.shape[0] for part in parts)])
        self.shape = (int(self._starts[-1]), *parts[0].shape[1:])
        self.dtype = np.result_type(*(part.dtype for part in parts))
        self.cheap_points = all(part.cheap_points for part in parts)
        self.in_memory = all(part.in_memory for part in parts)

    def files(self) -> list[Path]:
        return [file for part in self.parts for file in part.files()]

    def fingerprint(self) -> str:
        return "".join(part.fingerprint() for part in self.parts)

    def read_into(self, out: np.ndarray, frames: np.ndarray, points: slice) -> None:
        owners = np.searchsorted(self._starts, frames, side="right") - 1
        for owner in np.unique(owners).tolist():
            rows = np.flatnonzero(owners == owner)
            block = self.parts[owner].read(frames[rows] - self._starts[owner], points)
            out[as_slice(rows) or rows] = to_host(block)
