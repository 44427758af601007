"""The twin of kernels/kernel_matrix.cu."""

import math
from decimal import Decimal
from typing import Any

import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from gpu_dr.backend.jit import compiled


@compiled()
def gram_to_distances(gram: np.ndarray, row_norms: np.ndarray, column_norms: np.ndarray) -> None:
    for i in range(len(gram)):
        norm = row_norms[i]
        for j in range(gram.shape[1]):
            squared = column_norms[j] - 2.0 * gram[i, j] + norm
            gram[i, j] = 0.0 if squared < 0 else squared


def _exponential_constants(real: Any, degree: int) -> tuple[Any, ...]:
    limits, ln2 = np.finfo(real), Decimal(2).ln()
    ln2_high = round(ln2 * 2**12) / 2**12  # so few bits that its multiples are exact
    return (
        tuple(real(1 / math.factorial(power)) for power in range(degree, -1, -1)),
        (real(1 / ln2), real(ln2_high), real(ln2 - Decimal(ln2_high))),
        real(limits.minexp * ln2),
        real(1.5 * 2**limits.nmant + limits.maxexp - 1),
    )


_CONSTANTS = {
    np.dtype(np.float32): _exponential_constants(np.float32, 7),
    np.dtype(np.float64): _exponential_constants(np.float64, 13),
}


def distances_to_kernel(squared: np.ndarray, gamma: float) -> None:
    _exponential(squared, squared.dtype.type(-gamma), *_CONSTANTS[squared.dtype])


@intrinsic
def _low_bits_as_exponent(_: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.bitcast(arguments[0], ir.IntType(value.bitwidth))
        shifted = builder.shl(bits, bits.type(np.finfo(value.name).nmant))
        return builder.bitcast(shifted, arguments[0].type)

    return value(value), generate


@compiled(fastmath={"contract"})
def _exponential(
    values: np.ndarray,
    factor: float,
    series: tuple[float, ...],
    logarithms: tuple[float, float, float],
    lowest: float,
    shifter: float,
) -> None:
    """`exp(factor * values)` for exponents up to 0, as 2^n exp(r): libm's does not vectorise.

    Adding `shifter` rounds to n and leaves it, biased, in the low bits. Results below the
    smallest normal number become 0, as on the GPU.
    """
    log2_e, ln2_high, ln2_low = logarithms
    for i in range(len(values)):
        x = values[i] * factor
        shifted = x * log2_e + shifter
        n = shifted - shifter
        r = x - n * ln2_high - n * ln2_low
        total = series[0]
        for term in series[1:]:
            total = total * r + term
        power = _low_bits_as_exponent(shifted)
        values[i] = values.dtype.type(0) if x < lowest else total * power
