"""Passes over whole frames, or over the histories of pixels, within the memory budget."""

import functools
from collections.abc import Callable

from gpu_dr.backend.arrays import Array, array_module
from gpu_dr.backend.device import Device
from gpu_dr.backend.passes import Part, map_reduce, point_parts
from gpu_dr.io.stack import Stack
from gpu_dr.ops.staging import block_bytes, whole_frames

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
    map_reduce(name, functools.partial(_on_block, function), frames.read, parts, device, collect)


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
) -> None:
    """Fill the columns of `out` with `function` of the histories of `tile` pixels at a time.

    `function` may allocate `working_bytes` for each sample that it is given.
    """
    room = block_bytes(device)
    tile = max(1, min(tile, room // (len(frames) * working_bytes)))
    room = min(room, _IN_MEMORY_BYTES if frames.source.in_memory else _FROM_DISK_BYTES)
    width = max(1, room // (len(frames) * frames.dtype.itemsize * tile)) * tile

    def collect(part: Part, columns: Array) -> None:
        out[..., part.points] = columns

    parts = point_parts(len(frames), frames.n_points, width)
    in_tiles = functools.partial(_in_tiles, function, tile)
    map_reduce(name, in_tiles, frames.read, parts, device, collect)


def _on_block(function: Callable[[Array], Array], block: Array, _: Part) -> Array:
    return function(block)


def _in_tiles(function: Callable[[Array], Array], tile: int, block: Array, _: Part) -> Array:
    results = [function(block[:, at : at + tile]) for at in range(0, block.shape[1], tile)]
    return array_module(block).concatenate(results, axis=-1)
