"""Stacks whose passes run on Dask workers: Dask arrays, and files that the workers read."""

from functools import partial
from typing import Any

import numpy as np

from gpu_dr.backend.arrays import Array
from gpu_dr.backend.cluster import Cluster
from gpu_dr.data.passes import Part
from gpu_dr.data.source import Source, WrappingSource, as_slice
from gpu_dr.data.stack import Stack


class OnWorkers(WrappingSource):
    def __init__(self, inner: Source, cluster: Cluster) -> None:
        super().__init__(inner)
        self._cluster, self.in_memory = cluster, False
        # An array in this process is worth sending once, like files that are worth decoding once.
        self.cheap_points = inner.cheap_points and not inner.in_memory

    def read(self, frames: np.ndarray, points: slice) -> Array:
        return self.inner.read(frames, points)

    def read_into(self, out: np.ndarray, frames: np.ndarray, points: slice) -> None:
        self.inner.read_into(out, frames, points)

    def lazy(self) -> Any:
        return self.inner.lazy()


class DaskSource(Source):
    """A Dask array. Without a cluster its chunks are computed here, as they are needed."""

    def __init__(self, array: Any, cluster: Cluster | None) -> None:
        self.shape, self.dtype, self._cluster = tuple(array.shape), array.dtype, cluster
        self._rows = array.reshape(len(array), self.n_points)
        if np.ma.isMaskedArray(array._meta):
            self.dtype = np.result_type(self.dtype, np.float32)
            filled = partial(np.ma.filled, fill_value=np.nan)
            self._rows = self._rows.astype(self.dtype).map_blocks(filled, dtype=self.dtype)

    def lazy(self) -> Any:
        return self._rows

    def fingerprint(self) -> str:
        return str(self._rows.name)

    def read(self, frames: np.ndarray, points: slice) -> Array:
        return _compute(self._rows[as_slice(frames) or frames, points], self.cluster)


def _compute(piece: Any, cluster: Cluster | None) -> Array:
    if cluster is not None:
        return cluster.client.compute(piece).result()
    try:
        from distributed import futures_of, get_worker, worker_client

        get_worker()
    except (ImportError, ValueError):  # not on a worker
        return piece.compute(scheduler="synchronous")
    if not futures_of(piece):
        return piece.compute(scheduler="synchronous")
    with worker_client() as client:
        return client.compute(piece).result()


class HeldByWorkers(WrappingSource):
    """A source decoded once into the workers' memory, and from there onto their disks.

    It is cut along the longer side, like most passes, so these find their blocks in place.
    """

    def __init__(self, stack: Stack, frames: list[Part], parts: list[Part]) -> None:
        import dask
        import dask.array

        super().__init__(stack.source)
        assert self.cluster is not None
        self.cheap_points = True
        rows = stack.lazy()
        if rows is None:
            shared = dask.delayed(stack.source, traverse=False)
            blocks = [
                dask.array.from_delayed(
                    dask.delayed(_read_frames)(shared, part.frames), part.shape, self.dtype
                )
                for part in frames
            ]
            rows = dask.array.concatenate(blocks)
        along = parts[0].axis == "points"
        if rows.numblocks[not along] > 1:
            sizes = tuple(part.shape[along] for part in parts)
            rows = rows.rechunk((-1, sizes) if along else (sizes, -1), method="tasks")
        self._held: DaskSource | None = DaskSource(self.cluster.persist(rows), self.cluster)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_held": None, "cheap_points": self.inner.cheap_points}

    def lazy(self) -> Any:
        return self._held.lazy() if self._held and self.cluster else None

    def read(self, frames: np.ndarray, points: slice) -> Array:
        return (self._held if self._held and self.cluster else self.inner).read(frames, points)


def _read_frames(source: Source, frames: slice) -> Array:
    return Stack(source).read(frames)
