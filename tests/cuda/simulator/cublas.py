"""cuBLAS: matrix products, and batches of small LU factors."""

import functools
from ctypes import c_long

import numpy as np
from scipy.linalg import get_lapack_funcs

from tests.cuda.simulator import build
from tests.cuda.simulator.library import DATA_TYPES, Library, add_handles, note_routine
from tests.cuda.simulator.machine import Fault, machine, view

_NOT_SUPPORTED = 15
_PLAIN, _TRANSPOSED = 0, 1
# cuBLAS also takes the name of a data type here. The types that are left out round the factors.
_COMPUTE_TYPES = {68: np.float32, 70: np.float64, 72: np.int32} | DATA_TYPES
UPPER = 1

cublas = Library(
    "nvmath.bindings.cycublas", _NOT_SUPPORTED, "cublasDestroy|cublasSet(Math|Pointer)Mode"
)
add_handles(cublas, "cublas")


@cublas.implements()
def cublasGetVersion(handle, out):
    view(out, np.int32)[0] = 130000


@cublas.implements("cublasGetPointerMode", "cublasGetMathMode")
def _default_mode(handle, out):
    view(out, np.int32)[0] = 0


@functools.cache
def _running_sums():
    return build.library((build.NATIVE / "running_sums.cpp").read_text(), "-O3")


def _product(left, right):
    """Of two batches. Sums of int8 wrap around in int32, as on the tensor cores."""
    if left.dtype == np.int8:
        return (left.astype(np.float64) @ right).astype(np.int64).astype(np.int32)
    if left.dtype.kind == "c" or not machine.running_sums:
        return np.ascontiguousarray(left) @ np.ascontiguousarray(right)
    (batch, m, k), n = left.shape, right.shape[2]
    if m > n:  # the compiled loop runs along the rows of the result
        return _product(right.mT, left.mT).mT
    arrays = *map(np.ascontiguousarray, (left, right)), np.zeros((batch, m, n), left.dtype)
    multiply = _running_sums()[left.dtype.name]
    multiply(*(array.ctypes for array in arrays), *map(c_long, (batch, m, n, k)))
    return arrays[2]


def combined(alpha, product, beta, out):
    """With a beta of 0, what `out` held is not read."""
    alpha, beta = (view(address, out.dtype)[0] for address in (alpha, beta))
    return alpha * product + (beta * out if beta else 0)


def _stored_shape(operation, rows, columns):
    return (rows, columns) if operation == _PLAIN else (columns, rows)


def applied(operation, matrices):
    if operation == _PLAIN:
        return matrices
    transposed = matrices.T if matrices.ndim == 2 else matrices.mT
    return transposed if operation == _TRANSPOSED else transposed.conj()


@cublas.implements("cublas{}gemmStridedBatched")
def _strided(
    dtype, handle, op_a, op_b, m, n, k, alpha, a, lda, stride_a, b, ldb, stride_b,
    beta, c, ldc, stride_c, batch,
):  # fmt: skip
    context = machine.objects[handle]
    left = context.matrices(a, dtype, _stored_shape(op_a, m, k), lda, batch, stride_a)
    right = context.matrices(b, dtype, _stored_shape(op_b, k, n), ldb, batch, stride_b)
    out = context.matrices(c, np.int32 if dtype == np.int8 else dtype, (m, n), ldc, batch, stride_c)
    out[...] = combined(alpha, _product(applied(op_a, left), applied(op_b, right)), beta, out)
    note_routine("gemm", dtype, batch * m * n * k)


@cublas.implements("cublas{}gemm")
def _single(dtype, handle, op_a, op_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc):
    _strided(dtype, handle, op_a, op_b, m, n, k, alpha, a, lda, 0, b, ldb, 0, beta, c, ldc, 0, 1)


@cublas.implements("cublas{}gemmBatched")
def _batched(dtype, handle, op_a, op_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc, batch):
    context = machine.objects[handle]
    left = np.stack(context.scattered(a, dtype, _stored_shape(op_a, m, k), lda, batch))
    right = np.stack(context.scattered(b, dtype, _stored_shape(op_b, k, n), ldb, batch))
    products = _product(applied(op_a, left), applied(op_b, right))
    for out, product in zip(context.scattered(c, dtype, (m, n), ldc, batch), products, strict=True):
        out[...] = combined(alpha, product, beta, out)
    note_routine("gemm", dtype, batch * m * n * k)


@cublas.implements()
def cublasGemmStridedBatchedEx(
    handle, op_a, op_b, m, n, k, alpha, a, type_a, lda, stride_a, b, type_b, ldb, stride_b,
    beta, c, type_c, ldc, stride_c, batch, compute_type, algorithm,
):  # fmt: skip
    dtype, result = DATA_TYPES[type_a], DATA_TYPES[type_c](0)
    exact = _COMPUTE_TYPES.get(compute_type) in (type(result), type(result.real))
    if type_b != type_a or not exact:
        raise Fault(f"The simulator has no product of types {type_a, type_b, compute_type}.")
    if dtype == np.int8:
        sizes = a, b, lda, ldb, m, k
        if (op_a, op_b) != (_TRANSPOSED, _PLAIN) or any(size % 4 for size in sizes):
            raise Fault("Integer tensor cores need A transposed, and sizes in multiples of 4.")
    _strided(
        dtype, handle, op_a, op_b, m, n, k, alpha, a, lda, stride_a, b, ldb, stride_b,
        beta, c, ldc, stride_c, batch,
    )  # fmt: skip


@cublas.implements()
def cublasGemmEx(
    handle, op_a, op_b, m, n, k, alpha, a, type_a, lda, b, type_b, ldb, beta, c, type_c, ldc, *how
):
    cublasGemmStridedBatchedEx(
        handle, op_a, op_b, m, n, k, alpha, a, type_a, lda, 0, b, type_b, ldb, 0,
        beta, c, type_c, ldc, 0, 1, *how,
    )  # fmt: skip


@cublas.implements("cublas{}syrk")
def _syrk(dtype, handle, triangle, operation, n, k, alpha, a, lda, beta, c, ldc):
    context = machine.objects[handle]
    factor = applied(operation, context.matrices(a, dtype, _stored_shape(operation, n, k), lda))
    out, lower = context.matrix(c, dtype, (n, n), ldc), np.tri(n, dtype=bool)
    updated = combined(alpha, _product(factor, factor.mT)[0], beta, out)
    np.copyto(out, updated, where=lower.T if triangle == UPPER else lower)
    note_routine("syrk", dtype, n * n * k / 2)


@cublas.implements("cublas{}geam")
def _geam(dtype, handle, op_a, op_b, m, n, alpha, a, lda, beta, b, ldb, c, ldc):
    context = machine.objects[handle]
    first = applied(op_a, context.matrix(a, dtype, _stored_shape(op_a, m, n), lda))
    second = applied(op_b, context.matrix(b, dtype, _stored_shape(op_b, m, n), ldb))
    context.matrix(c, dtype, (m, n), ldc)[...] = combined(alpha, first, beta, second)
    note_routine("geam", dtype, m * n)


def lapack(name, dtype):
    return get_lapack_funcs(name, dtype=dtype)


def factorise(matrix, pivots):
    """LU in place, with pivots that count from 1. Gives LAPACK's status."""
    matrix[...], rows, status = lapack("getrf", matrix.dtype)(matrix)
    pivots[:] = rows + 1
    return status


def solve(factors, pivots, sides, operation):
    sides[...] = lapack("getrs", factors.dtype)(factors, pivots - 1, sides, trans=operation)[0]


def _factors(context, dtype, n, a, lda, pivots, batch):
    pivots = context.vector(pivots, np.int32, batch * n).reshape(batch, n)
    return list(zip(context.scattered(a, dtype, (n, n), lda, batch), pivots, strict=True))


@cublas.implements("cublas{}getrfBatched")
def _getrf(dtype, handle, n, a, lda, pivots, status, batch):
    context = machine.objects[handle]
    each = _factors(context, dtype, n, a, lda, pivots, batch)
    context.vector(status, np.int32, batch)[:] = [factorise(*pair) for pair in each]
    note_routine("getrf", dtype, batch * n**3 / 3)


@cublas.implements("cublas{}getriBatched")
def _getri(dtype, handle, n, a, lda, pivots, c, ldc, status, batch):
    context = machine.objects[handle]
    inverses = context.scattered(c, dtype, (n, n), ldc, batch)
    statuses = context.vector(status, np.int32, batch)
    for i, (factors, rows) in enumerate(_factors(context, dtype, n, a, lda, pivots, batch)):
        inverses[i][...], statuses[i] = lapack("getri", dtype)(factors, rows - 1)
    note_routine("getri", dtype, batch * 2 * n**3 / 3)


@cublas.implements("cublas{}getrsBatched")
def _getrs(dtype, handle, operation, n, n_sides, a, lda, pivots, b, ldb, host_status, batch):
    context = machine.objects[handle]
    sides = context.scattered(b, dtype, (n, n_sides), ldb, batch)
    for i, pair in enumerate(_factors(context, dtype, n, a, lda, pivots, batch)):
        solve(*pair, sides[i], operation)
    view(host_status, np.int32)[0] = 0
    note_routine("getrs", dtype, batch * n * n * n_sides)
