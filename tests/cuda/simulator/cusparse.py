"""cuSPARSE: products of a sparse matrix with a dense one, through SciPy."""

from functools import partial

import numpy as np
from scipy import sparse

from tests.cuda.simulator.cublas import applied, combined
from tests.cuda.simulator.library import DATA_TYPES, Library, add_handles, note_routine
from tests.cuda.simulator.machine import machine, view

_NOT_SUPPORTED = 10
_INDEX_TYPES = {2: np.int32, 3: np.int64}
_BY_COLUMNS = 1

cusparse = Library(
    "nvmath.bindings.cycusparse",
    _NOT_SUPPORTED,
    r"cusparse(Destroy\w*|CreateMatDescr|SetMat(Type|IndexBase))",
)
add_handles(cusparse, "cusparse")


@cusparse.implements()
def cusparseGetVersion(handle, out):
    view(out, np.int32)[0] = 12603


# A descriptor stands for a function that gives the matrix, in the stream of a handle.


def _describe_sparse(kind, out, m, n, count, starts, indices, values, *types):
    start_type, index_type, _, data_type = types

    def matrix(context):
        arrays = (
            context.vector(values, DATA_TYPES[data_type], count),
            context.vector(indices, _INDEX_TYPES[index_type], count),
            context.vector(starts, _INDEX_TYPES[start_type], 1 + (m, n)[kind is sparse.csc_array]),
        )
        return kind(arrays, (m, n))

    machine.hand_out(out, matrix)


cusparse.implements("cusparseCreateCsr")(partial(_describe_sparse, sparse.csr_array))
cusparse.implements("cusparseCreateCsc")(partial(_describe_sparse, sparse.csc_array))


@cusparse.implements()
def cusparseCreateDnMat(out, m, n, leading, values, data_type, order):
    def matrix(context):
        if order == _BY_COLUMNS:
            return context.matrix(values, DATA_TYPES[data_type], (m, n), leading)
        return context.matrix(values, DATA_TYPES[data_type], (n, m), leading).T

    machine.hand_out(out, matrix)


@cusparse.implements()
def cusparseCreateDnVec(out, length, values, data_type):
    cusparseCreateDnMat(out, length, 1, length, values, data_type, _BY_COLUMNS)


@cusparse.implements("cusparseSpMM_bufferSize", "cusparseSpMV_bufferSize")
def _workspace(*arguments):
    view(arguments[-1], np.uint64)[0] = 1024


@cusparse.implements()
def cusparseSpMM(handle, op_a, op_b, alpha, a, b, beta, c, *_):
    matrix, dense, out = (machine.objects[each](machine.objects[handle]) for each in (a, b, c))
    out[...] = combined(alpha, applied(op_a, matrix) @ applied(op_b, dense), beta, out)
    note_routine("sparse product", out.dtype, matrix.nnz * out.shape[1])


@cusparse.implements()
def cusparseSpMV(handle, operation, *rest):
    cusparseSpMM(handle, operation, 0, *rest)
