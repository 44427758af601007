"""A pass that converts the data in cache-sized tiles and hands each to a small product."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpu_dr.backend.arrays import Array, array_module, to_device_of
from gpu_dr.backend.device import Device
from gpu_dr.backend.threads import spans
from gpu_dr.data.passes import Axis, Part, map_reduce
from gpu_dr.data.planner import block_bytes, cut, rectangles
from gpu_dr.data.stack import Stack
from gpu_dr.ops.products.convert import convert_and_centre
from gpu_dr.ops.products.short_sums import LONGEST_SUM

# Takes a tile and the frames and points that it covers; gives one array an output.
type TileFunction = Callable[[Array, slice, slice], Sequence[Array]]

_LONGEST_TILE = 2**14


@dataclass(frozen=True)
class Centring:
    """How a raw block becomes numbers to compute with: `(block - reference) * scale`."""

    reference: Array
    scale: Array | None
    dtype: np.dtype

    def __call__(self, block: Array, points: slice, buffer: Array | None = None) -> Array:
        scale = None if self.scale is None else to_device_of(block, self.scale[points])
        out = None if buffer is None else buffer[: block.size].reshape(block.shape)
        reference = to_device_of(block, self.reference[points])
        return convert_and_centre(block, reference, scale, self.dtype, out=out)

    def keeps_whole(self, dtype: np.dtype) -> bool:
        """Whether it only subtracts integers of this type. Other snapshots may have set it."""
        if dtype.kind not in "iu" or self.scale is not None:
            return False
        limits = np.iinfo(dtype)
        return bool((self.reference == self.reference.clip(limits.min, limits.max).round()).all())


@dataclass(frozen=True)
class Output:
    """One result of a pass. Its last axis runs over frames, over points or over neither."""

    rows: int
    along: Axis | int
    dtype: Any = np.float64


def tiled_pass(
    name: str,
    function: TileFunction,
    outputs: Sequence[Output],
    stack: Stack,
    centring: Centring,
    device: Device,
    axis: Axis | None = None,
    flops: float = 0,
    step: int = 0,
) -> list[Array]:
    """Sum or join `function` over all tiles. By default the longer side of the data is cut.

    Without an `axis`, the function must allow a tile to lack both frames and points.
    """
    n, p = len(stack), stack.n_points
    is_separable = axis is None
    axis = axis or ("points" if p > n and stack.source.cheap_points else "frames")
    parts = (
        rectangles(stack, device) if is_separable and axis == "points" else cut(stack, device, axis)
    )
    line_bytes = (parts[0].frames.stop if axis == "points" else p) * centring.dtype.itemsize
    widest = max(output.rows for output in outputs)
    tile_bytes = device.sizes.tile_bytes
    step = step or max(
        tile_bytes // line_bytes, 512 if axis == "points" else 128, min(4 * widest, 1024)
    )
    if not (device.is_gpu and axis == "points"):  # there, each tile costs several launches
        step = min(step, _LONGEST_TILE)
    step = max(1, min(step, block_bytes(device) // line_bytes))
    if step > LONGEST_SUM:  # a remainder would cost a product of its own
        step -= step % LONGEST_SUM
    results = _allocate(device.xp, outputs, n, p)

    def collect(part: Part, pieces: list[Array]) -> None:
        for result, piece, output in zip(results, pieces, outputs, strict=True):
            span = getattr(part, output.along) if isinstance(output.along, str) else slice(None)
            if output.along == axis and (axis == "frames" or part.frames.start == 0):
                result[:, span] = to_device_of(result, piece)
            else:
                result[:, span] += to_device_of(result, piece)

    over_tiles = _OverTiles(function, outputs, centring, step)
    map_reduce(name, over_tiles, stack, parts, device, collect, flops)
    return results


def _allocate(xp: Any, outputs: Sequence[Output], n: int, p: int) -> list[Array]:
    lengths: dict[Any, int] = {"frames": n, "points": p}
    return [xp.zeros((out.rows, lengths.get(out.along, out.along)), out.dtype) for out in outputs]


def _gather(
    results: list[Array],
    pieces: Sequence[Array],
    outputs: Sequence[Output],
    axis: Axis,
    span: slice,
) -> None:
    for result, piece, output in zip(results, pieces, outputs, strict=True):
        if output.along == axis:
            result[:, span] = to_device_of(result, piece)
        else:
            result += to_device_of(result, piece)


@dataclass(frozen=True)
class _OverTiles:
    function: TileFunction
    outputs: Sequence[Output]
    centring: Centring
    step: int

    def __call__(self, block: Array, part: Part) -> list[Array]:
        xp, by_points = array_module(block), part.axis == "points"
        results = _allocate(xp, self.outputs, *block.shape)
        length, start = block.shape[by_points], getattr(part, part.axis).start
        buffer = xp.empty(block.size // length * min(self.step, length), self.centring.dtype)
        with np.errstate(over="ignore", invalid="ignore"):  # the caller checks the results
            for span in spans(length, self.step):
                covered = slice(start + span.start, start + span.stop)
                frames, points = (part.frames, covered) if by_points else (covered, part.points)
                tile = self.centring(block[:, span] if by_points else block[span], points, buffer)
                _gather(results, self.function(tile, frames, points), self.outputs, part.axis, span)
        return results
