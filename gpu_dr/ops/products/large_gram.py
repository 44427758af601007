"""A Gram matrix too large to have one for each block: it is built in place, square by square."""

from collections import Counter
from functools import partial

import numpy as np

from gpu_dr.backend import tuning
from gpu_dr.backend.arrays import Array, array_module
from gpu_dr.backend.device import Device
from gpu_dr.backend.stages import stage
from gpu_dr.backend.threads import even_spans, map_parallel, spans, thread_count
from gpu_dr.data.passes import Part, map_reduce
from gpu_dr.data.planner import as_read, block_bytes, cut
from gpu_dr.data.stack import Stack
from gpu_dr.ops.products.byte_products import ALIGNMENT
from gpu_dr.ops.products.lower_bands import LowerBands
from gpu_dr.ops.products.raw_products import RawProducts, bytes_width, in_bytes
from gpu_dr.ops.products.short_sums import longest_sum
from gpu_dr.ops.products.tiles import Centring

Square = tuple[slice, slice]
_SIDE_ON_CPU, _SIDE_ON_WORKERS, _SIDES_ON_GPU = 2048, 4096, (2048, 8192)
_BANDS_ON_GPU = 8


def large_gram(
    stack: Stack, centring: Centring, device: Device, dtype: np.dtype, half: bool
) -> tuple[Array, int]:
    """The matrix, and the most additions in the working precision that a term went through.

    With `half`, a matrix of many bands on the CPU comes as `LowerBands`.
    """
    n, p = len(stack), stack.n_points
    exact, side = in_bytes(stack, centring, device), _side(stack, device)
    bands = even_spans(n, side)
    half = half and not device.is_gpu and n > 2 * _SIDE_ON_CPU
    gram = LowerBands(bands, dtype) if half else device.xp.zeros((n, n), dtype)
    # The squares on the diagonal cost half, so they go last to even out the cores.
    squares = [(a, b) for i, a in enumerate(bands) for b in bands[:i]] + [(a, a) for a in bands]
    width = _width(stack, centring, device, side, exact)
    products, n_parts = RawProducts(centring, width, exact), 0

    def add_square(block: Array, points: slice, square: Square) -> None:
        a, b = square
        products.add(gram[a, b], block[a], None if a == b else block[b], points)

    def add(part: Part, block: Array) -> None:
        nonlocal n_parts
        n_parts += 1
        if device.is_gpu:
            wanted = [(gram[a, b], bands.index(a), bands.index(b)) for a, b in squares]
            products.add_all(wanted, [block[band] for band in bands], part.points)
        else:  # each core converts its own rows, which then lie in its cache
            map_parallel(partial(add_square, block, part.points), squares)

    def mirror(square: Square) -> None:
        a, b = square
        for strip in spans(a.stop - a.start, side if device.is_gpu else 64):
            gram[b, a][:, strip] = gram[a, b][strip].T

    with stage("Gram matrix", flops=n * n * p):
        if stack.cluster is not None:
            n_parts = _add_on_workers(gram, stack, products, squares, device)
        elif (rows := resident_rows(stack)) is not None and stack.source.on_gpu == device.is_gpu:
            add(Part(slice(0, n), slice(0, p), "points"), rows)
        else:  # threads read ahead while all cores share the products of one block
            map_reduce("read", as_read, stack, cut(stack, device, "points"), device, add)
        if not half:
            device.map(mirror, squares[: -len(bands)])
    additions = p // width + n_parts if dtype == centring.dtype else 0
    return gram, additions + (0 if exact else width)


def _side(stack: Stack, device: Device) -> int:
    """Of the squares. On a GPU those of the diagonal cost in full, so there should be many."""
    n, size = len(stack), stack.dtype.itemsize
    if stack.cluster:
        side = _SIDE_ON_WORKERS
    elif device.is_gpu:
        side = min(max(n // _BANDS_ON_GPU, _SIDES_ON_GPU[0]), _SIDES_ON_GPU[1])
    else:
        side = min(_SIDE_ON_CPU, max(256, -(-n // thread_count())))
    entry_bytes = 16 if device.is_gpu and size == 2 else 8  # four products of planes, in int32
    return max(1, min(side, int((block_bytes(device) / entry_bytes) ** 0.5)))


def _width(stack: Stack, centring: Centring, device: Device, side: int, exact: bool) -> int:
    """The points that are converted at a time: on a GPU, for all snapshots together."""
    n_rows = len(stack) if device.is_gpu and not stack.cluster else 2 * side
    if exact:
        return bytes_width(n_rows + n_rows // side * ALIGNMENT, stack.dtype, device)
    affordable = 2 * block_bytes(device) // (n_rows * centring.dtype.itemsize)
    width = max(1, min(affordable, device.sizes.product_width)) if device.is_gpu else 2 * side
    return longest_sum(min(stack.n_points, width), centring.dtype)


def resident_rows(stack: Stack) -> Array | None:
    """The stack as one contiguous matrix, if that needs no copy."""
    array = getattr(stack.source, "array", None)
    if not stack.source.in_memory or array is None or np.ma.isMaskedArray(array):
        return None
    if array.dtype != stack.dtype or not array.flags.c_contiguous:
        return None
    return array.reshape(len(stack), stack.n_points)


def _add_on_workers(
    gram: Array, stack: Stack, products: RawProducts, squares: list[Square], device: Device
) -> int:
    """A task gets the frames of one square, one band above the other, over a range of points.

    Gives the most pieces that one square came in.
    """
    assert stack.cluster is not None
    frames = [np.r_[a] if a == b else np.r_[a, b] for a, b in squares]
    starts = np.cumsum([0] + [len(both) for both in frames]).tolist()
    at = dict(zip(starts, squares, strict=False))
    if len(squares) == 1:
        parts = cut(stack, device, "points")
    else:
        room = min(2 * tuning.WORKER_BLOCK_BYTES, block_bytes(device)) // stack.dtype.itemsize
        parts = [
            Part(slice(start, start + len(both)), points, "points")
            for start, both in zip(starts, frames, strict=False)
            for points in even_spans(stack.n_points, room // len(both))
        ]

    pieces: Counter[int] = Counter()

    def collect(part: Part, piece: Array) -> None:
        pieces[part.frames.start] += 1
        gram[at[part.frames.start]][...] += piece

    function = partial(_square_of, products, at, gram.dtype)
    map_reduce("squares", function, stack[np.concatenate(frames)], parts, device, collect)
    return max(pieces.values())


def _square_of(
    products: RawProducts, at: dict[int, Square], dtype: np.dtype, block: Array, part: Part
) -> Array:
    a, b = at[part.frames.start]
    height = a.stop - a.start
    total = array_module(block).zeros((height, b.stop - b.start), dtype)
    products.add(total, block[:height], None if a == b else block[height:], part.points)
    return total
