"""Passes over whole frames, or over the histories of pixels, within the memory budget."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from gpu_dr.backend.arrays import Array, array_module, to_device_of
from gpu_dr.backend.device import Device
from gpu_dr.data.passes import Part, map_reduce, point_parts
from gpu_dr.data.planner import block_bytes, whole_frames
from gpu_dr.data.stack import Stack

_IN_MEMORY_BYTES, _FROM_DISK_BYTES = 2**22, 2**26  # a range on disk costs a read for each frame


def over_frames(
    name: str,
    function: Callable[[Array], Array],
    frames: Stack,
    device: Device,
    collect: Callable[[Part, Array], None],
) -> None:
    """Run `function` on blocks of whole frames."""
    parts = whole_frames(frames, device)
    map_reduce(name, functools.partial(_on_block, function), frames, parts, device, collect)


def fold_frames(
    name: str, reduce: Callable[[Array], Array], join: str, frames: Stack, device: Device
) -> Array:
    """`reduce` each block of frames to one image, and join those with the ufunc named `join`."""
    images: list[Array] = []

    def collect(_: Part, image: Array) -> None:
        images[:] = [getattr(device.xp, join)(images[0], image) if images else image]

    over_frames(name, reduce, frames, device, collect)
    return images[0]


def over_pixels(
    name: str,
    function: Callable[[Array], Array],
    frames: Stack,
    device: Device,
    out: Array,
    tile: int,
    working_bytes: int,
    reach: int = 0,
) -> None:
    """Fill the columns of `out` with `function` of the histories of `tile` pixels at a time.

    `function` may allocate `working_bytes` for each sample that it is given. It also gets
    `reach` neighbours at either end, so that its result does not depend on where tiles end.
    """
    room = block_bytes(device)
    tile = max(1, min(tile, room // (len(frames) * working_bytes)))
    in_cache = frames.source.in_memory and not device.is_gpu
    room = min(room, _IN_MEMORY_BYTES if in_cache else _FROM_DISK_BYTES)
    width = max(1, room // (len(frames) * frames.dtype.itemsize * tile)) * tile

    def collect(part: Part, columns: Array) -> None:
        out[..., part.points] = columns

    parts = point_parts(len(frames), frames.n_points, width)
    in_tiles = functools.partial(_in_tiles, function, tile, 2 * reach)
    tiled: Any = _WithNeighbours(frames, reach) if reach else frames
    map_reduce(name, in_tiles, tiled, parts, device, collect)


def _on_block(function: Callable[[Array], Array], block: Array, _: Part) -> Array:
    return function(block)


class _WithNeighbours:
    """Each range of pixels with `reach` more at either end, where the outermost may repeat."""

    def __init__(self, stack: Stack, reach: int) -> None:
        self.stack, self.reach, self.cluster = stack, reach, stack.cluster

    def lazy(self) -> None:
        """Its blocks are no Dask array."""

    def read(self, frames: slice, points: slice) -> Array:
        wanted = np.arange(points.start - self.reach, points.stop + self.reach)
        wanted = wanted.clip(0, self.stack.n_points - 1)
        block = self.stack.read(frames, slice(int(wanted[0]), int(wanted[-1]) + 1))
        if block.shape[1] == len(wanted):
            return block
        return block.take(to_device_of(block, wanted - wanted[0]), axis=1)


def _in_tiles(
    function: Callable[[Array], Array], tile: int, overlap: int, block: Array, _: Part
) -> Array:
    starts = range(0, block.shape[1] - overlap, tile)
    results = [function(block[:, at : at + tile + overlap]) for at in starts]
    return array_module(block).concatenate(results, axis=-1)
