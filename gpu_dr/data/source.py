"""What a stack reads from: arrays, a choice of frames, or a function of a block."""

import math
import os
import threading
import weakref
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from gpu_dr.backend.arrays import Array, array_module, copy_into, is_on_gpu, to_device_of, to_host
from gpu_dr.backend.cluster import Cluster
from gpu_dr.backend.threads import map_parallel, scratch, spans

_SMALLEST, _LARGEST = 2**20, 2**26


def new_block(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Like `np.empty`. A buffer is used again only after the last view of its block is gone."""
    n_bytes = math.prod(shape) * dtype.itemsize
    if (
        not _SMALLEST <= n_bytes <= _LARGEST
        or threading.current_thread() is threading.main_thread()
    ):
        return np.empty(shape, dtype)
    spare: deque[np.ndarray] = vars(scratch).setdefault("spare", deque(maxlen=2))
    buffer = spare.pop() if spare else None
    if buffer is None or len(buffer) != n_bytes:
        buffer = np.empty(n_bytes, np.uint8)
    # Through a memoryview, or NumPy would let views refer past `lent` to the buffer.
    lent = np.frombuffer(buffer.data, dtype)
    weakref.finalize(lent, _give_back, weakref.ref(spare), buffer).atexit = False
    return lent.reshape(shape)


def _give_back(owner: weakref.ref[deque[np.ndarray]], buffer: np.ndarray) -> None:
    if (spare := owner()) is not None:
        spare.append(buffer)


@dataclass(frozen=True)
class Shell:
    """What an archive keeps of an image file: for a TIFF, one like it with next to no pixels."""

    tags: bytes
    image_shape: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Origin:
    """`file` (an index into `paths`) and `page` have a row a snapshot and a column an image.

    Pairs have two columns, except where A stands above B in one image. With `shells`, the
    files are gone and `paths` are only their names.
    """

    paths: Sequence[str]
    file: np.ndarray
    page: np.ndarray
    pairing: str | None = None
    shells: Sequence[Shell] | None = None

    def model(self, file: int) -> str | Shell:
        """What a new file is to be like."""
        return self.paths[file] if self.shells is None else self.shells[file]

    def names(self, files: Iterable[int]) -> list[str]:
        """Their paths from the deepest folder that holds them all."""
        paths = [self.paths[file] for file in files]
        root = os.path.commonpath({os.path.dirname(path) for path in paths})
        return [path[len(root) :].lstrip(os.sep) for path in paths]

    def image_shape(self, stack_shape: tuple[int, ...]) -> tuple[int, int]:
        height, width = stack_shape[-2:]
        return height * 2 if self.pairing == "stacked" else height, width

    def take(self, frames: np.ndarray) -> "Origin":
        return replace(self, file=self.file[frames], page=self.page[frames])

    def paired(self, frames: np.ndarray, pairing: str) -> "Origin":
        """The origin of snapshots made from the images in each row of `frames`."""
        return replace(self, file=self.file[frames, 0], page=self.page[frames, 0], pairing=pairing)


_HASH_BLOCK_BYTES = 2**24


class Source(ABC):
    """Snapshots that can be read in pieces, from several threads at once. Picklable."""

    shape: tuple[int, ...]
    dtype: np.dtype
    cheap_points = False  # a range of points costs only its share of a whole frame
    in_memory = False  # reading again costs no decoding and no disk
    on_gpu = False
    bytes_to_travel = 0  # what a Dask worker must hold to read it, beyond the block
    reads_in_passes = False  # each read is a pass on all cores, so reads should be few and in turn
    memory_limit: float = math.inf  # of the job that computes it, which binds its readers too
    _cluster: Cluster | None = None

    @property
    def cluster(self) -> Cluster | None:
        """Whose workers run the passes over it. Once its client has closed, this process does."""
        return self._cluster if self._cluster is not None and self._cluster.is_open else None

    @property
    def n_points(self) -> int:
        return math.prod(self.shape[1:])

    @abstractmethod
    def read(self, frames: np.ndarray, points: slice) -> Array:
        """Flattened snapshots, `(len(frames), points.stop - points.start)`. May be a view."""

    def read_into(self, out: np.ndarray, frames: np.ndarray, points: slice) -> None:
        """The same, written to a host array whose rows are contiguous."""
        copy_into(out, self.read(frames, points))

    def lazy(self) -> Any:
        """The flattened snapshots as a Dask array, if they are one."""
        return None

    def origin(self) -> Origin | None:
        """The image file and page that each frame came from, if it came from one."""
        return None

    def files(self) -> list[Path]:
        """The files behind the data, which an output must never replace."""
        return []

    def fingerprint(self) -> str:
        """Text that changes when the data does."""
        digest = xxhash.xxh3_128()
        for path in self.files():
            status = os.stat(path)
            digest.update(repr((status.st_size, status.st_mtime_ns, status.st_ino)).encode())
        return digest.hexdigest()


class FillingSource(Source):
    """A source that can put its values straight where they are wanted."""

    @abstractmethod
    def read_into(self, out: np.ndarray, frames: np.ndarray, points: slice) -> None: ...

    def read(self, frames: np.ndarray, points: slice) -> np.ndarray:
        block = new_block((len(frames), points.stop - points.start), self.dtype)
        if block.size:
            self.read_into(block, frames, points)
        return block


def as_slice(frames: np.ndarray) -> slice | None:
    """The slice that picks these frames, if they rise in equal steps."""
    if len(frames) == 0:
        return slice(0, 0)
    step = int(frames[1] - frames[0]) if len(frames) > 1 else 1
    if step > 0 and (np.diff(frames) == step).all():
        return slice(int(frames[0]), int(frames[-1]) + 1, step)
    return None


class ArraySource(Source):
    """A NumPy or CuPy array in any memory order. Masked entries are read as NaN."""

    in_memory = True

    def __init__(self, array: Array) -> None:
        self.array = array
        self.shape = tuple(array.shape)
        self.on_gpu = is_on_gpu(array)
        self._masked = np.ma.is_masked(array)
        native = array.dtype.newbyteorder("=")
        self.dtype = np.result_type(native, np.float32) if self._masked else native
        self.cheap_points = True

    def read(self, frames: np.ndarray, points: slice) -> Array:
        chosen = as_slice(frames) or to_device_of(self.array, frames)
        if self.array.ndim == 2 or self.array[:1].flags.c_contiguous:
            block = self.array.reshape(len(self.array), self.n_points)[chosen, points]
        else:  # flattening would copy everything, so cut along the slowest axis first
            inner = math.prod(self.shape[2:])
            first, last = points.start // inner, -(-points.stop // inner)
            slab = self.array[chosen, first:last].reshape(len(frames), (last - first) * inner)
            block = slab[:, points.start - first * inner : points.stop - first * inner]
        block = block.astype(self.dtype, copy=False)
        if self.on_gpu:
            return block
        return np.ma.filled(block, np.nan) if self._masked else np.asarray(block)

    def fingerprint(self) -> str:
        step = _HASH_BLOCK_BYTES // max(1, self.n_points * self.dtype.itemsize)
        run = map if self.on_gpu else map_parallel
        return xxhash.xxh3_128_hexdigest(b"".join(run(self._digest, spans(self.shape[0], step))))

    def _digest(self, frames: slice) -> bytes:
        block = self.read(np.arange(frames.start, frames.stop), slice(0, self.n_points))
        block = array_module(block).ascontiguousarray(block)
        if self.on_gpu:  # sums of the bit patterns both ways, to keep the data off the link
            bits = block.view(f"u{block.itemsize}")
            block = np.concatenate([to_host(bits.sum(axis, dtype=np.uint64)) for axis in (0, 1)])
        return xxhash.xxh3_128_digest(block.view(np.uint8).data)


class WrappingSource(Source):
    """A source that reads from another, and has its files, cluster and costs of reading."""

    def __init__(self, inner: Source) -> None:
        self.inner = inner
        self.shape, self.dtype = inner.shape, inner.dtype
        self.cheap_points, self.in_memory = inner.cheap_points, inner.in_memory
        self.on_gpu, self._cluster = inner.on_gpu, inner.cluster
        self.bytes_to_travel = inner.bytes_to_travel
        self.memory_limit, self.reads_in_passes = inner.memory_limit, inner.reads_in_passes

    def origin(self) -> Origin | None:
        return self.inner.origin()

    def files(self) -> list[Path]:
        return self.inner.files()

    def fingerprint(self) -> str:
        return self.inner.fingerprint()


class ChosenFrames(WrappingSource):
    def __init__(self, inner: Source, frames: np.ndarray) -> None:
        super().__init__(inner)
        self.frames = frames
        self.shape = (len(frames), *inner.shape[1:])

    def read(self, frames: np.ndarray, points: slice) -> Array:
        return self.inner.read(self.frames[frames], points)

    def read_into(self, out: np.ndarray, frames: np.ndarray, points: slice) -> None:
        self.inner.read_into(out, self.frames[frames], points)

    def lazy(self) -> Any:
        rows = self.inner.lazy()
        return None if rows is None else rows[as_slice(self.frames) or self.frames]

    def origin(self) -> Origin | None:
        origin = self.inner.origin()
        return origin and origin.take(self.frames)


class ComputedSource(Source):
    """Whole snapshots made on demand by a picklable `compute(frames)`.

    With the shape of `made_from`, they stand for its frames and are saved under their names,
    unless `same_frames` is False.
    """

    def __init__(
        self,
        compute: Callable[[np.ndarray], Array],
        shape: tuple[int, ...],
        dtype: Any,
        made_from: Source | None = None,
        same_frames: bool = True,
    ) -> None:
        self.compute, self.made_from, self.same_frames = compute, made_from, same_frames
        self.shape, self.dtype = shape, np.dtype(dtype)

    def read(self, frames: np.ndarray, points: slice) -> Array:
        return self.compute(frames).reshape(len(frames), self.n_points)[:, points]

    def origin(self) -> Origin | None:
        if self.made_from is None or self.made_from.shape != self.shape or not self.same_frames:
            return None
        return self.made_from.origin()

    def files(self) -> list[Path]:
        return self.made_from.files() if self.made_from else []

    def fingerprint(self) -> str:
        return self.made_from.fingerprint() if self.made_from else ""
