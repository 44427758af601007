"""Exact inner products of 8-bit rows. One instruction takes twice as many as it does floats."""

import itertools
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gpu_dr.backend.jit import compiled

_WIDTH = 2048  # so many products of bytes fit in int32, and their rows in the cache
_PITCH = _WIDTH + 32  # a power of two would crowd the same cache sets
_LANES, _DOWN, _ACROSS = 16, 4, 2


@intrinsic
def _block_of_products(_: Any, rows: Any, top: Any, left: Any) -> Any:
    """`_DOWN` rows from `top` times `_ACROSS` rows from `left`, as a flat tuple."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        int32, index = ir.IntType(32), arguments[1].type
        shorts, sums = ir.VectorType(ir.IntType(16), _LANES), ir.VectorType(int32, _LANES // 2)
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        totals = [cgutils.alloca_once_value(builder, sums(None)) for _ in range(_DOWN * _ACROSS)]

        def lanes(first: Any, row: int, step: Any) -> Any:
            start = builder.mul(builder.add(first, index(row)), index(_PITCH))
            place = builder.gep(data, [builder.add(start, builder.mul(step, index(_LANES)))])
            loaded = builder.load(builder.bitcast(place, shorts.as_pointer()), align=2)
            return builder.sext(loaded, ir.VectorType(int32, _LANES))

        with cgutils.for_range(builder, index(_WIDTH // _LANES)) as loop:
            down = [lanes(arguments[1], row, loop.index) for row in range(_DOWN)]
            across = [lanes(arguments[2], row, loop.index) for row in range(_ACROSS)]
            for total, pair in zip(totals, itertools.product(down, across), strict=True):
                # LLVM makes one instruction of a product whose neighbouring lanes are added.
                product = builder.mul(*pair)
                even, odd = (
                    builder.shuffle_vector(product, product, sums(list(range(first, _LANES, 2))))
                    for first in (0, 1)
                )
                builder.store(builder.add(builder.load(total), builder.add(even, odd)), total)
        name = f"llvm.vector.reduce.add.v{sums.count}i32"
        add = cgutils.get_or_insert_function(builder.module, ir.FunctionType(int32, [sums]), name)
        found = [builder.call(add, [builder.load(total)]) for total in totals]
        return context.make_tuple(builder, signature.return_type, found)

    return types.UniTuple(types.int32, _DOWN * _ACROSS)(rows, types.intp, types.intp), generate


@compiled()
def _add_lower_triangle(tile: np.ndarray, gram: np.ndarray) -> None:
    for top in range(0, len(tile), _DOWN):
        for left in range(0, top + _DOWN, _ACROSS):
            for place, product in enumerate(_block_of_products(tile, top, left)):
                gram[top + place // _ACROSS, left + place % _ACROSS] += product


def byte_gram(rows: np.ndarray, last_row: np.ndarray) -> np.ndarray:
    """All inner products of uint8 `rows` and one more row of such values, in float64."""
    n = len(rows) + 1
    padded = -(-n // _DOWN) * _DOWN
    tile, gram = np.zeros((padded, _PITCH), np.int16), np.zeros((padded, padded), np.int64)
    for start in range(0, rows.shape[1], _WIDTH):
        span, width = slice(start, start + _WIDTH), min(_WIDTH, rows.shape[1] - start)
        tile[: n - 1, :width], tile[n - 1, :width] = rows[:, span], last_row[span]
        tile[:, width:_WIDTH] = 0
        _add_lower_triangle(tile, gram)
    return (np.tril(gram) + np.tril(gram, -1).T)[:n, :n].astype(np.float64)
