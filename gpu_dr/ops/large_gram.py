"""A Gram matrix too large to have one for each block: it is built in place, square by square."""

from functools import partial

import numpy as np

from gpu_dr.backend.arrays import Array, array_module
from gpu_dr.backend.device import Device
from gpu_dr.backend.passes import Part, map_reduce
from gpu_dr.backend.stages import stage
from gpu_dr.backend.threads import map_parallel, spans, thread_count
from gpu_dr.io.stack import Stack
from gpu_dr.ops.staging import block_bytes
from gpu_dr.ops.tiles import Centring, cut


def large_gram(stack: Stack, centring: Centring, device: Device, dtype: np.dtype) -> Array:
    n, p = len(stack), stack.n_points
    gram = device.xp.zeros((n, n), dtype)
    side = 8192 if device.is_gpu else min(2048, max(256, -(-n // thread_count())))
    side = max(1, min(side, int((block_bytes(device) / 8) ** 0.5)))
    bands = spans(n, -(-n // -(-n // side)))
    # The squares on the diagonal cost half, so they go last to even out the cores.
    squares = [(a, b) for i, a in enumerate(bands) for b in bands[:i]] + [(a, a) for a in bands]
    run = map if device.is_gpu else map_parallel

    def add(part: Part, block: Array) -> None:
        columns = spans(block.shape[1], -(-block.shape[1] // -(-block.shape[1] // (2 * side))))
        list(run(partial(_add_square, gram, block, part, centring, columns), squares))

    def mirror(square: tuple[slice, slice]) -> None:
        a, b = square
        for strip in spans(a.stop - a.start, side if device.is_gpu else 64):
            gram[b, a][:, strip] = gram[a, b][strip].T

    with stage("Gram matrix", flops=n * n * p):
        if (rows := resident_rows(stack)) is not None and stack.source.on_gpu == device.is_gpu:
            add(Part(slice(0, n), slice(0, p), "points"), rows)
        else:  # threads read ahead while all cores share the products of one block
            parts = cut(stack, device, "points")
            map_reduce("read", lambda block, _: block, stack.read, parts, device, add)
        list(run(mirror, squares[: -len(bands)]))
    return gram


def resident_rows(stack: Stack) -> Array | None:
    """The stack as one contiguous matrix, if that needs no copy."""
    array = getattr(stack.source, "array", None)
    if not stack.source.in_memory or array is None or np.ma.isMaskedArray(array):
        return None
    if array.dtype != stack.dtype or not array.flags.c_contiguous:
        return None
    return array.reshape(len(stack), stack.n_points)


def _add_square(
    gram: Array,
    block: Array,
    part: Part,
    centring: Centring,
    columns: list[slice],
    square: tuple[slice, slice],
) -> None:
    a, b = square
    size = max(a.stop - a.start, b.stop - b.start) * columns[0].stop
    buffers = array_module(block).empty((2, size), centring.dtype)
    with np.errstate(over="ignore", invalid="ignore"):  # the caller checks the diagonal
        for span in columns:
            points = slice(part.points.start + span.start, part.points.start + span.stop)
            left = centring(block[a, span], points, buffers[0])
            right = left if a == b else centring(block[b, span], points, buffers[1])
            gram[a, b] += left @ right.T
