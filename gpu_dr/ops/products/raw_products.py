"""Inner products between two sets of stored rows, converted a range of points at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from gpu_dr.backend.arrays import Array, array_module, to_device_of
from gpu_dr.backend.device import Device
from gpu_dr.backend.threads import spans
from gpu_dr.data.passes import Part, map_reduce, point_parts
from gpu_dr.data.planner import block_bytes, cut
from gpu_dr.data.stack import Stack
from gpu_dr.ops.products.byte_products import ALIGNMENT, LONGEST_PIECE, SplitRows, piece_for
from gpu_dr.ops.products.short_sums import inner_products
from gpu_dr.ops.products.tiles import Centring

_BYTES_AT_ONCE, _FEW_ROWS = 2**30, 1024


def in_bytes(stack: Stack, centring: Centring, device: Device) -> bool:
    """Whether the products can be exact sums of integers, on the GPU's tensor cores."""
    return device.is_gpu and stack.dtype.itemsize <= 2 and centring.keeps_whole(stack.dtype)


def bytes_width(n_rows: int, dtype: np.dtype, device: Device) -> int:
    """Points at a time in exact products, which copy the rows and pad them."""
    width = min(block_bytes(device), _BYTES_AT_ONCE) // ((n_rows + ALIGNMENT) * dtype.itemsize)
    return max(1, width if n_rows <= _FEW_ROWS else min(width, LONGEST_PIECE))


@dataclass(frozen=True)
class RawProducts:
    centring: Centring
    width: int  # points converted at a time
    in_bytes: bool

    def add(self, total: Array, left: Array, right: Array | None, points: slice) -> None:
        """Add the inner products of raw rows; with no `right`, of `left` with itself."""
        sets = [left] if right is None else [left, right]
        self.add_all([(total, 0, len(sets) - 1)], sets, points)

    def add_all(
        self, wanted: Sequence[tuple[Array, int, int]], sets: Sequence[Array], points: slice
    ) -> None:
        """Add to each total the products of the two sets that it names. Each is converted once."""
        length = sets[0].shape[1]
        columns = spans(length, self.width)
        if not self.in_bytes:
            xp, width = array_module(sets[0]), columns[0].stop
            buffers = [xp.empty(len(rows) * width, self.centring.dtype) for rows in sets]
        for span in columns:
            covered = slice(points.start + span.start, points.start + span.stop)
            if self.in_bytes:
                self._add_exactly(wanted, [rows[:, span] for rows in sets], covered)
                continue
            with np.errstate(over="ignore", invalid="ignore"):  # the caller checks the diagonal
                tiles = [
                    self.centring(rows[:, span], covered, buffer)
                    for rows, buffer in zip(sets, buffers, strict=True)
                ]
                for total, i, j in wanted:
                    total += inner_products(tiles[i], tiles[j])

    def _add_exactly(
        self, wanted: Sequence[tuple[Array, int, int]], sets: Sequence[Array], points: slice
    ) -> None:
        m, n = wanted[0][0].shape
        piece = piece_for(m, n, sets[0].shape[1], sets[0].dtype)
        reference = to_device_of(sets[0], self.centring.reference[points], sets[0].dtype)
        split = [SplitRows.of(rows, reference, piece) for rows in sets]
        for total, i, j in wanted:
            split[i].add_products(split[j], total)


def cross_products(queries: Stack, points: Stack, centring: Centring, device: Device) -> Array:
    """(m, n) in float64, from one pass over both stacks by ranges of points."""
    m, n, p = len(queries), len(points), points.n_points
    total = device.xp.zeros((m, n))
    line_bytes = m * queries.dtype.itemsize + n * points.dtype.itemsize
    step = min(cut(points, device, "points")[0].shape[1], block_bytes(device) // line_bytes)
    exact = queries.dtype == points.dtype and in_bytes(points, centring, device)
    affordable = block_bytes(device) // (2 * max(m, n) * centring.dtype.itemsize)
    width = min(device.sizes.product_width, affordable)
    width = bytes_width(m + n, points.dtype, device) if exact else max(1, width)
    function = partial(_with_queries, RawProducts(centring, width, exact), queries)

    def add(_: Part, piece: Array) -> None:
        total[:] += piece

    map_reduce("products", function, points, point_parts(n, p, step), device, add, 2 * m * n * p)
    return total


def _with_queries(products: RawProducts, queries: Stack, block: Array, part: Part) -> Array:
    total = array_module(block).zeros((len(queries), len(block)))
    products.add(total, to_device_of(block, queries.read(points=part.points)), block, part.points)
    return total
