"""The lazy stack of snapshots that every part of the package takes."""

import os
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from typing import Any

import numpy as np

from gpu_dr.backend import tuning
from gpu_dr.backend.arrays import Array, to_host
from gpu_dr.backend.cluster import Cluster
from gpu_dr.backend.device import select_device
from gpu_dr.backend.threads import map_ahead, single_threaded_blas, spans
from gpu_dr.data.grid import Grid
from gpu_dr.data.metadata import Kind, Metadata, axes_of, axis_names, component_names, kind_of
from gpu_dr.data.passes import blocks_in_flight
from gpu_dr.data.source import ChosenFrames, Source
from gpu_dr.errors import library


class Stack:
    """Snapshots along the first axis, read only when asked for. `load` makes one.

    `stack[10]` is an array, `stack[::2]` another lazy stack, and `np.asarray(stack)` all of it.

    Attributes:
        shape: `(n_t, *snapshot shape)`, in the order time, component or frame, z, y, x.
        dtype: Of the values as they are stored.
        kind: "images" (t, y, x); "pairs" (t, 2, y, x); "fields" (t, c, ...) or "scalars" (t, ...)
            on a plane, in a volume or at points; or "rows", which have no grid.
        grid: The `Grid` of the nodes, or None.
        x: The position of each column, or of each point; None where unknown.
        y: Likewise for the rows. In fields and scalars, both rise.
        z: Likewise for the planes of a volume.
        components: The name of each value at a node.
        units: Of the values.
        length_units: Of x, y and z.
        dt: The time between snapshots; None where that is unknown or varies.
        runs: The name of each snapshot's run; empty text where there is only one.
        frames: Each snapshot's number within its run, from 0.
        times: Each snapshot's time within its run; None where unknown.

    Examples:
        >>> stack = dr.transient_wake(100)[40:60:2]
        >>> stack.kind, stack.grid.kind, stack.components
        ('fields', 'plane', ('u', 'v'))
        >>> stack.frames[:3].tolist(), round(1 / stack.dt)
        ([40, 42, 44], 1500)
    """

    def __init__(self, source: Source, metadata: Metadata | None = None) -> None:
        self.source = source
        self.metadata = metadata or Metadata(kind_of(source.shape, source.dtype))
        if any(len(values) != source.shape[0] for values in self.metadata.timing.values()):
            self.metadata = self.metadata.timeless(self.metadata.dt)  # it is of other snapshots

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
    def z(self) -> np.ndarray | None:
        return self.metadata.z

    @property
    def grid(self) -> Grid | None:
        return Grid.of(self.metadata, self.shape[1:])

    @property
    def holds_images(self) -> bool:
        """Whether its snapshots can be taken for pictures, or pairs of them."""
        return axes_of(self.kind, self.shape[1:]) in ("yx", "fyx")

    @property
    def components(self) -> tuple[str, ...]:
        return component_names(self.metadata, self.shape[1:])

    @property
    def units(self) -> str | None:
        return self.metadata.units

    @property
    def length_units(self) -> str | None:
        return self.metadata.length_units

    @property
    def runs(self) -> np.ndarray:
        return np.array(self.metadata.run_names or [""])[self.metadata.runs_of(len(self))]

    @property
    def frames(self) -> np.ndarray:
        return self.metadata.frames_of(len(self))

    @property
    def times(self) -> np.ndarray | None:
        return self.metadata.times_of(len(self))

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

    def described(self) -> str:
        """Its size, kind and sampling in words."""
        shape = " × ".join(map(str, self.shape[1:]))
        text = f"{len(self):,} snapshots of {shape} values ({self.kind}, {self.dtype})"
        return f"{text}, {self.dt:.6g} s apart" if self.dt else text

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
        return Stack(ChosenFrames(self.source, frames), self.metadata.take(frames, len(self)))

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
        xarray = library("xarray", "This")
        facts, dims = self.metadata, axis_names(self.kind, self.shape[1:])
        lengths = {"units": facts.length_units} if facts.length_units else {}
        coords: dict[str, Any] = {name: ("time", values) for name, values in facts.timing.items()}
        for axis, values in facts.coordinates.items() if self.grid else ():
            coords[axis] = axis if axis in dims else "point", values, lengths
        if self.times is not None:
            coords["time"] = "time", self.times, {"units": "s"}
        if facts.components and "component" in dims:
            coords["component"] = "component", list(facts.components)
        attrs = {k: v for k, v in facts.notes().items() if k not in ("components", "length_units")}
        return xarray.DataArray(np.asarray(self), coords, dims, "snapshots", attrs)

    def save(
        self, path: str | os.PathLike[str], *, overwrite: bool = False, resume: bool = False
    ) -> None:
        """Write a folder of images, or one file of the format that the suffix names.

        Args:
            path: A folder, or a .h5, .npy, .mat, .dat, .vtkhdf or image file.
            overwrite: Whether to replace an earlier result. An input is never replaced.
            resume: Finish a folder that an interrupted run of the same job left.

        Raises:
            OutputError: If the result exists, or its disk is full.
        """
        from gpu_dr.io.save import save_stack

        save_stack(self, path, overwrite=overwrite, resume=resume)
