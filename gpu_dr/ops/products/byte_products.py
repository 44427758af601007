"""Exact inner products of 8-bit frames, on the GPU's integer tensor cores."""

import numpy as np

from gpu_dr.backend.arrays import Array, array_module, beside
from gpu_dr.backend.threads import spans

ALIGNMENT = 16  # of every size and address, or cuBLAS leaves the tensor cores out
_LONGEST_SUM = 2**16  # products of up to 128 x 128 each, so that int32 holds their sum


def byte_products(left: Array, right: Array, reference: Array) -> Array:
    """`(left - reference) @ (right - reference).T` in float64, with no rounding at all.

    The rows are uint8 on the GPU, and `reference` holds whole numbers from 0 to 255.
    """
    xp, m, n = array_module(left), len(left), len(right)
    reference = beside(left, reference).astype(np.uint8)
    signed_left = _signed(left, reference)
    signed_right = signed_left if right is left else _signed(right, reference)
    total = xp.zeros((m + 1, n + 1), np.float64)
    piece = xp.empty((len(signed_left), len(signed_right)), np.int32)
    for span in spans(signed_left.shape[1], _LONGEST_SUM):
        _multiply(signed_left[:, span], signed_right[:, span], piece)
        total += piece[: m + 1, : n + 1]
    return about_last_row(total)


def about_last_row(total: Array) -> Array:
    """Inner products of rows less a reference, from those with the reference as a last row."""
    products = total[:-1, :-1] - total[:-1, -1:]
    products -= total[-1, :-1] - total[-1, -1]
    return products


def _signed(rows: Array, reference: Array) -> Array:
    """The rows and then the reference, less 128, padded with zeros."""
    xp, (m, p) = array_module(rows), rows.shape
    padded = xp.zeros([-(-size // ALIGNMENT) * ALIGNMENT for size in (m + 1, p)], np.uint8)
    xp.bitwise_xor(rows, np.uint8(128), out=padded[:m, :p])
    xp.bitwise_xor(reference, np.uint8(128), out=padded[m, :p])
    return padded.view(np.int8)


def _multiply(left: Array, right: Array, out: Array) -> None:
    """`out = left @ right.T`. CuPy's own product would wrap around to int8.

    cuBLAS reads matrices by columns, so it is asked for the transpose.
    """
    import cupy

    cublas, runtime = cupy.cuda.cublas, cupy.cuda.runtime
    one, zero = np.ones(1, np.int32), np.zeros(1, np.int32)
    cublas.gemmEx(
        cupy.cuda.get_cublas_handle(), cublas.CUBLAS_OP_T, cublas.CUBLAS_OP_N,
        len(right), len(left), left.shape[1],
        one.ctypes.data,
        right.data.ptr, runtime.CUDA_R_8I, right.strides[0],
        left.data.ptr, runtime.CUDA_R_8I, left.strides[0],
        zero.ctypes.data,
        out.data.ptr, runtime.CUDA_R_32I, len(right),
        cublas.CUBLAS_COMPUTE_32I, cublas.CUBLAS_GEMM_DEFAULT,
    )  # fmt: skip
