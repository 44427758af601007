"""Products of a vector with chosen rows of a small matrix, where a BLAS call would cost more.

Vectors are padded with zeros to whole `Lanes`, and nothing checks bounds.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic

from gpu_dr.backend.jit import called, inlined
from gpu_dr.backend.lanes import LANE_BYTES, Lanes, add, load, spread, store

WIDTH = LANE_BYTES // 8  # of float64 lanes
_ROWS_AT_ONCE = 16  # few enough streams for the processor to fetch ahead
_INT32 = ir.IntType(32)


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(get_or_insert_function(builder.module, kind, name), arguments)


def _indices(numbers: Any) -> Any:
    return ir.Constant(ir.VectorType(_INT32, len(numbers)), list(numbers))


def _pointer(context: Any, builder: Any, kind: Any, array: Any, start: Any, vector: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [start]), vector.as_pointer())


def _fold(builder: Any, value: Any, merge: Any) -> Any:
    while (half := value.type.count // 2) > 0:
        low = builder.shuffle_vector(value, value, _indices(range(half)))
        high = builder.shuffle_vector(value, value, _indices(range(half, 2 * half)))
        value = merge(low, high)
    return builder.extract_element(value, _INT32(0))


@intrinsic
def _multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        product = builder.fmul(*arguments[:2], flags=["contract"])
        return builder.fadd(product, arguments[2], flags=["contract"])

    return a(a, a, a), generate


@intrinsic
def _total(_: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _fold(builder, arguments[0], builder.fadd)

    return lanes.dtype(lanes), generate


@intrinsic
def _largest_magnitude(_: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def larger(a: Any, b: Any) -> Any:
            return builder.select(builder.fcmp_ordered(">", a, b), a, b)

        return _fold(builder, larger(arguments[0], builder.fneg(arguments[0])), larger)

    return lanes.dtype(lanes), generate


@intrinsic
def _strike(_: Any, lanes: Any, peaks: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values, peak = arguments
        equal = (builder.fcmp_ordered("==", peak, v) for v in (values, builder.fneg(values)))
        bits = builder.bitcast(builder.or_(*equal), ir.IntType(lanes.count))
        first = builder.and_(bits, builder.neg(bits))
        mask = builder.bitcast(first, ir.VectorType(ir.IntType(1), lanes.count))
        lane = builder.zext(builder.cttz(bits, ir.IntType(1)(0)), ir.IntType(64))
        rest = builder.select(mask, values.type(None), values)
        return context.make_tuple(builder, signature.return_type, (lane, rest))

    return types.Tuple((types.int64, lanes))(lanes, lanes), generate


@intrinsic
def _load_first(_: Any, array: Any, start: Any, count: Any) -> Any:
    """Like `load`, but lanes from `count` on are zero and their memory is not touched."""
    lanes = Lanes(array.dtype)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, numbers = context.get_value_type(lanes), _indices(range(lanes.count))
        limit = builder.trunc(arguments[2], _INT32)
        limit = builder.insert_element(numbers, limit, _INT32(0))
        limit = builder.shuffle_vector(limit, limit, _indices([0] * lanes.count))
        pointer = _pointer(context, builder, array, arguments[0], arguments[1], vector)
        mask = builder.icmp_signed("<", numbers, limit)
        name = f"llvm.masked.load.v{lanes.count}f{array.dtype.bitwidth}.p0"
        return _call(builder, name, vector, pointer, _INT32(1), mask, vector(None))

    return lanes(array, types.intp, types.intp), generate


@intrinsic
def _add_to(_: Any, array: Any, start: Any, lanes: Any) -> Any:
    """Add lanes of either precision to a float64 array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = ir.VectorType(ir.DoubleType(), lanes.count)
        pointer = _pointer(context, builder, array, arguments[0], arguments[1], vector)
        total = builder.fadd(builder.load(pointer, align=1), builder.fpext(arguments[2], vector))
        builder.store(total, pointer, align=1)

    return types.void(array, types.intp, lanes), generate


@intrinsic
def _lane_count(_: Any, array: Any) -> Any:
    count = Lanes(array.dtype).count
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, count)


@inlined
def clear(vector: np.ndarray, length: int) -> None:
    for start in range(0, length, WIDTH):
        store(vector, start, spread(0.0))


@inlined
def block_peak(vector: np.ndarray, block: int) -> float:
    return _largest_magnitude(load(vector, block * WIDTH))


@inlined
def strike(vector: np.ndarray, block: int, peak: float) -> tuple[int, float]:
    """Zero the first entry of a block whose magnitude is `peak`: its index, and the next peak."""
    lane, rest = _strike(load(vector, block * WIDTH), spread(peak))
    store(vector, block * WIDTH, rest)
    return block * WIDTH + lane, _largest_magnitude(rest)


@inlined
def copy(out: np.ndarray, vector: np.ndarray, length: int) -> None:
    for start in range(0, length, WIDTH):
        store(out, start, load(vector, start))


@inlined
def largest_magnitude(matrix: np.ndarray, row: int) -> float:
    length, peak = matrix.shape[1], 0.0
    for start in range(0, length, WIDTH):
        lanes = _load_first(matrix, row * length + start, length - start)
        peak = max(peak, _largest_magnitude(lanes))
    return peak


@inlined
def scale_row(out: np.ndarray, matrix: np.ndarray, row: int, factor: float) -> None:
    length = matrix.shape[1]
    for start in range(0, length, WIDTH):
        lanes = _load_first(matrix, row * length + start, length - start)
        store(out, start, _multiply_add(spread(factor), lanes, spread(0.0)))


@inlined
def dot_row(matrix: np.ndarray, row: int, vector: np.ndarray, length: int) -> float:
    first, total = row * matrix.shape[-1], spread(0.0)
    for start in range(0, length, WIDTH):
        total = _multiply_add(load(matrix, first + start), load(vector, start), total)
    return _total(total)


@inlined
def add_to_row(
    matrix: np.ndarray, row: int, factor: float, vector: np.ndarray, length: int
) -> None:
    first, factors = row * matrix.shape[-1], spread(factor)
    for start in range(0, length, WIDTH):
        changed = _multiply_add(factors, load(vector, start), load(matrix, first + start))
        store(matrix, first + start, changed)


@inlined
def add_rows(
    out: np.ndarray,
    matrix: np.ndarray,
    rows: np.ndarray,
    weights: np.ndarray,
    count: int,
    length: int,
) -> None:
    stride = matrix.shape[-1]
    for start in range(0, length, WIDTH):
        even, odd = load(out, start), spread(0.0)
        for i in range(0, count - 1, 2):
            at = np.uint64(i)  # unsigned, to spare the test for a negative index
            next_at = np.uint64(i + 1)
            even = _multiply_add(spread(weights[at]), load(matrix, rows[at] * stride + start), even)
            lanes = load(matrix, rows[next_at] * stride + start)
            odd = _multiply_add(spread(weights[next_at]), lanes, odd)
        if count % 2:
            lanes = load(matrix, rows[count - 1] * stride + start)
            even = _multiply_add(spread(weights[count - 1]), lanes, even)
        store(out, start, add(even, odd))


@called
def add_all_rows(out: np.ndarray, matrix: np.ndarray, weights: np.ndarray) -> None:
    n_rows, length = matrix.shape
    width, zero = _lane_count(matrix), spread(matrix.dtype.type(0))
    whole = length - length % width
    for first in range(0, n_rows, _ROWS_AT_ONCE):
        last = min(first + _ROWS_AT_ONCE, n_rows)
        for start in range(0, whole, width):
            even, odd = zero, zero
            for i in range(first, last - 1, 2):
                at = i * length + start
                even = _multiply_add(spread(weights[np.uint64(i)]), load(matrix, at), even)
                odd = _multiply_add(
                    spread(weights[np.uint64(i + 1)]), load(matrix, at + length), odd
                )
            if (last - first) % 2:
                lanes = load(matrix, (last - 1) * length + start)
                even = _multiply_add(spread(weights[last - 1]), lanes, even)
            _add_to(out, start, add(even, odd))
        if whole < length:
            rest = zero
            for i in range(first, last):
                lanes = _load_first(matrix, i * length + whole, length - whole)
                rest = _multiply_add(spread(weights[np.uint64(i)]), lanes, rest)
            _add_to(out, whole, rest)
