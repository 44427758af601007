"""The lazy stack of snapshots that every part of the package takes."""

import os
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from gpu_dr.backend import tuning
from gpu_dr.backend.arrays import Array, to_host
from gpu_dr.backend.cluster import Cluster
from gpu_dr.backend.device import select_device
from gpu_dr.backend.threads import map_ahead, single_threaded_blas, spans
from gpu_dr.data.metadata import Kind, Metadata, kind_of
from gpu_dr.data.passes import blocks_in_flight
from gpu_dr.data.source import ChosenFrames, Source


class Stack:
    """Snapshots along the first axis, read only when asked for.

    `stack[10]` is an array, `stack[::2]` another lazy stack, `np.asarray(stack)` all of it.

    Attributes:
        shape: `(n_t, *snapshot shape)`.
        dtype: Of the values as they are stored.
        kind: "images", "pairs" (n_pairs, 2, ny, nx), "fields" or "rows".
        x: The grid's columns, rising; None where unknown.
        y: The grid's rows, likewise.
        dt: The time between snapshots; None where unknown.
    """

    def __init__(self, source: Source, metadata: Metadata | None = None) -> None:
        self.source = source
        self.metadata = metadata or Metadata(kind_of(source.shape))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.source.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def dtype(self) -> np.dtype:
        return self.source.dtype

    @property
    def n_points(self) -> int:
        """Values in one snapshot."""
        return self.source.n_points

    @property
    def nbytes(self) -> int:
        return len(self) * self.n_points * self.dtype.itemsize

    @property
    def kind(self) -> Kind:
        return self.metadata.kind

    @property
    def x(self) -> np.ndarray | None:
        return self.metadata.x

    @property
    def y(self) -> np.ndarray | None:
        return self.metadata.y

    @property
    def dt(self) -> float | None:
        return self.metadata.dt

    @property
    def cluster(self) -> Cluster | None:
        """The Dask cluster whose workers run the passes over this stack, if any."""
        return self.source.cluster

    def lazy(self) -> Any:
        """The flattened snapshots as a Dask array, if they are one."""
        return self.source.lazy()

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"Stack({self.kind}, shape={self.shape}, dtype={self.dtype})"

    def read(self, frames: slice | np.ndarray = slice(None), points: slice = slice(None)) -> Array:
        """Flattened snapshots, `(frames, points)`, in their own dtype. Do not write to them."""
        if isinstance(frames, slice):
            frames = np.arange(*frames.indices(len(self)))
        return self.source.read(frames, slice(*points.indices(self.n_points)[:2]))

    def blocks(self, block_bytes: int | None = None) -> Iterator[tuple[slice, np.ndarray]]:
        """Consecutive blocks of whole snapshots on the host, read ahead on threads."""
        default = tuning.STREAM_BYTES if self.source.cheap_points else tuning.READ_BYTES
        parts = self._spans(self.affordable(default) if block_bytes is None else block_bytes)
        for frames, block in zip(parts, self._over(self.read, parts), strict=True):
            yield frames, to_host(block).reshape(len(block), *self.shape[1:])

    def affordable(self, block_bytes: int) -> int:
        """Or less, where the blocks that are read ahead would crowd the source's memory limit."""
        if self.source.reads_in_passes:
            return int(min(tuning.GPU_BLOCK_BYTES, self.source.memory_limit / 8))
        return int(min(block_bytes, self.source.memory_limit / (8 * blocks_in_flight())))

    def _over(self, read: Callable[[slice], Any], parts: list[slice]) -> Iterator[Any]:
        in_turn = self.source.reads_in_passes or len(parts) == 1
        return map(read, parts) if in_turn else map_ahead(read, parts)

    def _spans(self, block_bytes: int) -> list[slice]:
        return spans(len(self), block_bytes // max(1, self.n_points * self.dtype.itemsize))

    def __iter__(self) -> Iterator[np.ndarray]:
        for _, block in self.blocks():
            yield from block

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, tuple):
            first, *within = index
            if isinstance(first, int | np.integer):
                return self[first][tuple(within)]
            if all(part is Ellipsis for part in within):
                return self[first]
            return np.stack([snapshot[tuple(within)] for snapshot in self[first]])
        frames = np.arange(len(self))[index]
        if frames.ndim == 0:
            return np.array(to_host(self.read(frames[None]))).reshape(self.shape[1:])
        steps = np.unique(np.diff(frames)) if len(frames) > 1 else [1]
        evenly_spaced = len(steps) == 1 and steps[0] > 0
        dt = float(steps[0] * self.dt) if self.dt is not None and evenly_spaced else None
        return Stack(ChosenFrames(self.source, frames), replace(self.metadata, dt=dt))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        select_device("cpu").require(self.nbytes, "The whole stack", "take a slice of it")
        whole = np.empty((len(self), self.n_points), self.dtype)

        def fill(span: slice) -> None:
            frames = np.arange(span.start, span.stop)
            self.source.read_into(whole[span], frames, slice(0, self.n_points))

        parts = self._spans(self.affordable(tuning.READ_BYTES))
        side_by_side = len(parts) > 1 and not self.source.reads_in_passes
        with single_threaded_blas() if side_by_side else nullcontext():
            list(self._over(fill, parts))
        return whole.reshape(self.shape).astype(dtype or self.dtype, copy=False)

    def to_xarray(self) -> Any:
        """The whole stack in memory, as an `xarray.DataArray` with its coordinates and units."""
        from gpu_dr.io.readers.containers.labelled import to_xarray

        return to_xarray(self)

    def save(
        self, path: str | os.PathLike[str], *, overwrite: bool = False, resume: bool = False
    ) -> None:
        """Write a folder of images, or one file of the format that the suffix names.

        `resume` finishes a folder that an interrupted run of the same job left.
        """
        from gpu_dr.io.save import save_stack

        save_stack(self, path, overwrite=overwrite, resume=resume)
