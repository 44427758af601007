"""Fixed-width SIMD values for compiled loops, where LLVM does not vectorise unaided.

They are LLVM's own vector types, so they compile for any processor. Nothing checks bounds.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LANE_BYTES = 128


class Lanes(types.Type):
    """`LANE_BYTES` of floats, held in registers."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.count = 8 * LANE_BYTES // dtype.bitwidth
        super().__init__(name=f"Lanes({dtype})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = signature.args[0]
    data = context.make_array(array)(context, builder, arguments[0]).data
    vector = context.get_value_type(Lanes(array.dtype))
    return builder.bitcast(builder.gep(data, [arguments[1]]), vector.as_pointer())


@intrinsic
def load(_: Any, array: Any, start: Any) -> Any:
    """The lanes from flat position `start` of a contiguous array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=1)

    return Lanes(array.dtype)(array, types.intp), generate


@intrinsic
def store(_: Any, array: Any, start: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=1)

    return types.void(array, types.intp, Lanes(array.dtype)), generate


@intrinsic
def spread(_: Any, value: Any) -> Any:
    """`value` in every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        empty = context.get_value_type(signature.return_type)(ir.Undefined)
        first = builder.insert_element(empty, arguments[0], ir.IntType(32)(0))
        zeros = ir.VectorType(ir.IntType(32), signature.return_type.count)(None)
        return builder.shuffle_vector(first, empty, zeros)

    return Lanes(value)(value), generate


def _binary(build: Callable[[Any, Any, Any], Any], result: Any = None) -> Any:
    def operation(_: Any, a: Any, b: Any) -> Any:
        return (result or a)(a, a), lambda _, builder, __, arguments: build(builder, *arguments)

    return intrinsic(operation)


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """An LLVM intrinsic on values that are never NaN."""
    vector = arguments[0].type
    name += f".v{vector.count}{vector.element.intrinsic_name}"
    kind = ir.FunctionType(result, [vector] * len(arguments))
    function = cgutils.get_or_insert_function(builder.module, kind, name)
    return builder.call(function, arguments, fastmath=("nnan", "nsz"))


def _less_bits(builder: Any, a: Any, b: Any) -> Any:
    bits = builder.bitcast(builder.fcmp_ordered("<", a, b), ir.IntType(a.type.count))
    return builder.zext(bits, ir.IntType(64))


add = _binary(lambda builder, a, b: builder.fadd(a, b))
multiply = _binary(lambda builder, a, b: builder.fmul(a, b))
# Not a select, which LLVM turns into masked stores: those are ten times slower on AMD.
minimum = _binary(lambda builder, a, b: _call(builder, "llvm.minnum", a.type, a, b))
less_bits = _binary(_less_bits, types.int64)  # a bit for each lane in which a < b


@intrinsic
def lesser(_: Any, a: Any, b: Any) -> Any:
    """The smaller of two floats that are not NaN: `minimum` for loops that LLVM vectorises."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = arguments[0].type
        signed = ir.FunctionType(kind, [kind, kind])
        function = builder.module.declare_intrinsic("llvm.minnum", [kind], signed)
        return builder.call(function, arguments, fastmath=("nnan", "nsz"))

    return b(b, b), generate


@intrinsic
def least(_: Any, value: Any) -> Any:
    """The smallest lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _call(builder, "llvm.vector.reduce.fmin", arguments[0].type.element, *arguments)

    return value.dtype(value), generate
