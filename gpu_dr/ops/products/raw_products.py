"""Inner products between two sets of stored rows, converted a range of points at a time."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from gpu_dr.backend.arrays import Array, array_module, beside
from gpu_dr.backend.device import Device
from gpu_dr.backend.passes import Part, map_reduce, point_parts
from gpu_dr.backend.threads import even_spans
from gpu_dr.io.stack import Stack
from gpu_dr.ops.data.staging import block_bytes, cut
from gpu_dr.ops.data.tiles import Centring
from gpu_dr.ops.products.byte_products import ALIGNMENT, byte_products
from gpu_dr.ops.products.short_sums import inner_products

_WIDTH_ON_CPU, _WIDTH_ON_GPU = 1024, 2**14


def in_bytes(stack: Stack, centring: Centring, device: Device) -> bool:
    """Whether the products can be exact sums of integers, on the GPU's tensor cores."""
    return device.is_gpu and stack.dtype == np.uint8 and centring.scale is None


def bytes_width(n_rows: int, device: Device) -> int:
    """Points at a time in exact products, which copy the rows of both sides and pad them."""
    return max(1, block_bytes(device) // (n_rows + ALIGNMENT))


@dataclass(frozen=True)
class RawProducts:
    centring: Centring
    width: int  # points converted at a time
    in_bytes: bool

    def add(self, total: Array, left: Array, right: Array | None, points: slice) -> None:
        """Add the inner products of raw rows; with no `right`, of `left` with itself."""
        columns = even_spans(left.shape[1], self.width)
        if self.in_bytes:
            for span in columns:
                first = left[:, span]
                second = first if right is None else right[:, span]
                total += byte_products(first, second, self.centring.reference[points][span])
            return
        size = max(total.shape) * columns[0].stop
        buffers = array_module(left).empty((2, size), self.centring.dtype)
        with np.errstate(over="ignore", invalid="ignore"):  # the caller checks the diagonal
            for span in columns:
                covered = slice(points.start + span.start, points.start + span.stop)
                first = self.centring(left[:, span], covered, buffers[0])
                second = (
                    first if right is None else self.centring(right[:, span], covered, buffers[1])
                )
                total += inner_products(first, second)


def cross_products(queries: Stack, points: Stack, centring: Centring, device: Device) -> Array:
    """(m, n) in float64, from one pass over both stacks by ranges of points."""
    m, n, p = len(queries), len(points), points.n_points
    total = device.xp.zeros((m, n))
    line_bytes = m * queries.dtype.itemsize + n * points.dtype.itemsize
    step = min(cut(points, device, "points")[0].shape[1], block_bytes(device) // line_bytes)
    exact = all(in_bytes(stack, centring, device) for stack in (queries, points))
    affordable = block_bytes(device) // (2 * max(m, n) * centring.dtype.itemsize)
    width = min(_WIDTH_ON_GPU if device.is_gpu else _WIDTH_ON_CPU, affordable)
    width = bytes_width(max(m, n), device) if exact else width
    function = partial(_with_queries, RawProducts(centring, width, exact), queries)

    def add(_: Part, piece: Array) -> None:
        total[:] += piece

    map_reduce(
        "products", function, points.read, point_parts(n, p, step), device, add, 2 * m * n * p
    )
    return total


def _with_queries(products: RawProducts, queries: Stack, block: Array, part: Part) -> Array:
    total = array_module(block).zeros((len(queries), len(block)))
    products.add(total, beside(block, queries.read(points=part.points)), block, part.points)
    return total
