"""Exact inner products of 8- and 16-bit rows, on the GPU's integer tensor cores.

Those multiply signed bytes. A 16-bit row becomes two rows of bytes, and a product four.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpu_dr.backend.arrays import Array, array_module, to_device_of
from gpu_dr.backend.matrix_launch import launch_over_matrix, pack_for, pitched, with_whole_rows
from gpu_dr.ops.products.short_sums import products_of_pieces

ALIGNMENT = 16  # of every size and address, or cuBLAS leaves the tensor cores out
LONGEST_PIECE = 2**16  # products of up to 128 x 128 each, so that int32 holds their sum
_SHORTEST_PIECE = 2**12
_ENTRIES_TO_FILL_A_GPU = 2**21


@dataclass(frozen=True)
class SplitRows:
    """A reference and then the rows, as planes of signed bytes that are padded with zeros."""

    planes: Array
    dtype: np.dtype
    piece: int  # columns whose products one int32 adds up

    @classmethod
    def of(cls, rows: Array, reference: Array, piece: int) -> "SplitRows":
        """`reference` holds numbers that the rows' type holds too."""
        xp, (m, p), rows = array_module(rows), rows.shape, with_whole_rows(rows)
        reference = xp.ascontiguousarray(to_device_of(rows, reference), rows.dtype)
        shape = _round_up(m + 1, ALIGNMENT), _round_up(p, piece)
        planes = xp.empty((shape[0] * rows.itemsize, shape[1]), np.int8)
        launch_over_matrix(
            "byte_products", "split_bytes", shape, *pitched(rows), m, p, reference, planes,
            pack=pack_for(rows, reference), sample=rows.dtype, real=np.float32,
        )  # fmt: skip
        return cls(planes, rows.dtype, piece)

    def add_products(self, right: "SplitRows", total: Array) -> None:
        """`total += (rows - reference) @ (right - reference).T`, which alone may round."""
        pieces = products_of_pieces(self.planes, right.planes, self.piece)
        launch_over_matrix(
            "byte_products", "add_products", total.shape, *pitched(total), pieces, *pieces.shape,
            rows=1, pack=1, sample=self.dtype, real=total.dtype,
        )  # fmt: skip


def piece_for(m: int, n: int, p: int, dtype: Any) -> int:
    """Few rows are cut into more pieces, so that every processor has one."""
    wanted = _ENTRIES_TO_FILL_A_GPU // (max(m, 128) * max(n, 128) * np.dtype(dtype).itemsize ** 2)
    shortest = max(_SHORTEST_PIECE, 16 * max(m, n))  # or the products would outgrow the rows
    count = max(-(-p // LONGEST_PIECE), min(wanted, p // shortest))
    return _round_up(-(-p // count), ALIGNMENT)


def _round_up(size: int, step: int) -> int:
    return -(-size // step) * step
