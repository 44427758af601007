"""Passes over the frames of a stretch, cut to fit the memory budget."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from gpu_dr.backend.arrays import Array, array_module
from gpu_dr.backend.device import Device, select_device
from gpu_dr.backend.passes import (
    BlockFunction,
    Part,
    blocks_in_flight,
    frame_parts,
    map_reduce,
    point_parts,
)
from gpu_dr.io.stack import Stack, as_stack

BLOCK_BYTES = 2**24
_SHARE_FOR_FRAMES = 0.4  # of the budget; the rest is for modes and for blocks on their way out


def held_if_it_fits(frames: Stack, device: Device) -> Stack:
    """The frames decoded once, where several passes would otherwise decode them again."""
    room = min(device.memory_limit, select_device("cpu").memory_limit) * _SHARE_FOR_FRAMES
    if frames.source.in_memory or frames.nbytes > room:
        return frames
    return as_stack(np.asarray(frames))


def over_frames(
    name: str,
    function: BlockFunction,
    frames: Stack,
    device: Device,
    collect: Callable[[Part, Any], None],
) -> None:
    """Run `function` on blocks of whole frames."""
    room = min(BLOCK_BYTES, device.memory_limit // (8 * blocks_in_flight()))
    parts = frame_parts(len(frames), frames.n_points, room * len(frames) // frames.nbytes)
    map_reduce(name, function, frames.read, parts, device, collect)


def fold_frames(
    name: str, reduce: Callable[[Array], Array], join: str, frames: Stack, device: Device
) -> Array:
    """`reduce` each block of frames to one image, and join those with the ufunc named `join`."""
    images: list[Array] = []

    def collect(_: Part, image: Array) -> None:
        images[:] = [getattr(device.xp, join)(images[0], image) if images else image]

    over_frames(name, functools.partial(_ignoring_part, reduce), frames, device, collect)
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
    """Fill the columns of `out` with `function` of the history of `tile` pixels at a time.

    `function` may allocate `working_bytes` for each sample that it is given.
    """
    room = device.memory_limit * _SHARE_FOR_FRAMES / blocks_in_flight()
    history = len(frames) * frames.dtype.itemsize
    tile = int(max(1, min(tile, room / 2 // (len(frames) * working_bytes))))
    # Where a range of pixels costs a whole decoding, the ranges are as wide as they can be.
    wanted = min(room, BLOCK_BYTES / 2) if frames.source.in_memory else room
    parts = point_parts(len(frames), frames.n_points, max(1, int(wanted / history / tile)) * tile)

    def collect(part: Part, columns: Array) -> None:
        out[..., part.points] = columns

    map_reduce(
        name, functools.partial(_in_tiles, function, tile), frames.read, parts, device, collect
    )


def _ignoring_part(function: Callable[[Array], Array], block: Array, _: Part) -> Array:
    return function(block)


def _in_tiles(function: Callable[[Array], Array], tile: int, block: Array, _: Part) -> Array:
    results = [function(block[:, at : at + tile]) for at in range(0, block.shape[1], tile)]
    return array_module(block).concatenate(results, axis=-1)
