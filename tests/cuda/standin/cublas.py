"""The one cuBLAS routine that is called directly, with the limits of NVIDIA's manual."""

import ctypes

import numpy as np

from tests.cuda.standin.machine import machine
from tests.cuda.standin.real import real

HANDLE = 0xB1A5
CUBLAS_OP_N, CUBLAS_OP_T, CUBLAS_COMPUTE_32I, CUBLAS_GEMM_DEFAULT = 0, 1, 72, -1
TYPES = {name: getattr(real["cupy.cuda.runtime"], name) for name in ("CUDA_R_8I", "CUDA_R_32I")}


def _by_columns(address, dtype, n_rows, n_columns, leading):
    assert leading >= n_rows and leading % 4 == address % 4 == 0, "CUBLAS_STATUS_NOT_SUPPORTED"
    size = np.dtype(dtype).itemsize
    memory = (ctypes.c_char * (size * (leading * (n_columns - 1) + n_rows))).from_address(address)
    return np.ndarray((n_rows, n_columns), dtype, memory, strides=(size, size * leading))


def gemmEx(
    handle, transa, transb, m, n, k, alpha, A, Atype, lda, B, Btype, ldb, beta, C, Ctype, ldc,
    computeType, algo,
):  # fmt: skip
    """Only in the form that runs on integer tensor cores. Sums wrap, as they do there."""
    machine.require_present()
    assert (handle, transa, transb) == (HANDLE, CUBLAS_OP_T, CUBLAS_OP_N)
    assert (Atype, Btype, Ctype) == (TYPES["CUDA_R_8I"], TYPES["CUDA_R_8I"], TYPES["CUDA_R_32I"])
    assert (computeType, algo, m % 4, k % 4) == (CUBLAS_COMPUTE_32I, CUBLAS_GEMM_DEFAULT, 0, 0)
    assert [ctypes.c_int.from_address(at).value for at in (alpha, beta)] == [1, 0]
    a, b = _by_columns(A, np.int8, k, m, lda), _by_columns(B, np.int8, k, n, ldb)
    _by_columns(C, np.int32, m, n, ldc)[...] = (a.T.astype(float) @ b).astype(np.int64)
