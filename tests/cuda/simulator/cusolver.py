"""cuSOLVER's dense factorisations, through LAPACK. Like NVIDIA's, they fail only in a status."""

import numpy as np

from tests.cuda.simulator.cublas import UPPER, factorise, lapack, solve
from tests.cuda.simulator.library import DATA_TYPES, Library, add_handles, note_routine
from tests.cuda.simulator.machine import machine, view

_NOT_SUPPORTED = 9

version = Library("nvmath.bindings.cycusolver", _NOT_SUPPORTED)
sparse = Library("nvmath.bindings.cycusolverSp", _NOT_SUPPORTED)
cusolver = Library(
    "nvmath.bindings.cycusolverDn",
    _NOT_SUPPORTED,
    "cusolverDn(Destroy|(Create|Destroy)(Params|SyevjInfo))",
)
add_handles(cusolver, "cusolverDn")


@version.implements()
def cusolverGetProperty(part, out):
    view(out, np.int32)[0] = (12, 0, 4)[part]


_WITH_SMALL_WORKSPACE = ("potrf", "getrf", "geqrf", "orgqr", "ungqr", "gesvd")


@cusolver.implements(*(f"cusolverDn{{}}{name}_bufferSize" for name in _WITH_SMALL_WORKSPACE))
def _small_workspace(*arguments):
    view(arguments[-1], np.int32)[0] = 1024


def _eigh_workspace(n):
    """In entries: what LAPACK's divide and conquer needs. NVIDIA does not say what its own does."""
    return 1 + 6 * n + 2 * n * n


@cusolver.implements("cusolverDnXsyevd_bufferSize", "cusolverDnXsyevBatched_bufferSize")
def _eigh_bytes(
    handle, options, job, triangle, n, type_a, a, lda, type_w, w, compute, device, host, batch=1
):
    itemsize = np.dtype(DATA_TYPES[type_a]).itemsize
    view(device, np.uint64)[0], view(host, np.uint64)[0] = batch * itemsize * _eigh_workspace(n), 0


@cusolver.implements("cusolverDn{}syevjBatched_bufferSize", "cusolverDn{}heevjBatched_bufferSize")
def _eigh_entries(dtype, handle, job, triangle, n, a, lda, w, out, options, batch):
    view(out, np.int32)[0] = batch * _eigh_workspace(n)


def _eigh(dtype, handle, triangle, n, a, lda, w, status, batch):
    context = machine.objects[handle]
    matrices = context.matrices(a, dtype, (n, n), lda, batch, n * lda)
    values = context.vector(w, np.finfo(dtype).dtype, batch * n).reshape(batch, n)
    statuses = context.vector(status, np.int32, batch)
    routine = lapack("heevd" if matrices.dtype.kind == "c" else "syevd", dtype)
    for i, matrix in enumerate(matrices):
        values[i], matrix[...], statuses[i] = routine(matrix, lower=triangle != UPPER)
    note_routine("eigh", dtype, batch * 2 * n**3)


@cusolver.implements("cusolverDnXsyevd", "cusolverDnXsyevBatched")
def _eigh_of_any_type(handle, options, job, triangle, n, type_a, a, lda, type_w, w, *rest):
    status, batch = (*rest[5:], 1)[:2]  # after the type to compute in, and two workspaces
    _eigh(DATA_TYPES[type_a], handle, triangle, n, a, lda, w, status, batch)


@cusolver.implements("cusolverDn{}syevjBatched", "cusolverDn{}heevjBatched")
def _eigh_by_jacobi(dtype, handle, job, triangle, n, a, lda, w, work, size, status, options, batch):
    _eigh(dtype, handle, triangle, n, a, lda, w, status, batch)


def _cholesky(matrices, triangle, statuses):
    for i, matrix in enumerate(matrices):
        routine = lapack("potrf", matrix.dtype)
        matrix[...], statuses[i] = routine(matrix, lower=triangle != UPPER, clean=False)
    note_routine("potrf", matrix.dtype, len(matrices) * len(matrix) ** 3 / 6)


@cusolver.implements("cusolverDn{}potrf")
def _potrf(dtype, handle, triangle, n, a, lda, work, size, status):
    context = machine.objects[handle]
    _cholesky(context.matrices(a, dtype, (n, n), lda), triangle, context.vector(status, np.int32))


@cusolver.implements("cusolverDn{}potrfBatched")
def _potrf_batched(dtype, handle, triangle, n, a, lda, status, batch):
    context = machine.objects[handle]
    matrices = context.scattered(a, dtype, (n, n), lda, batch)
    _cholesky(matrices, triangle, context.vector(status, np.int32, batch))


@cusolver.implements("cusolverDn{}getrf")
def _getrf(dtype, handle, m, n, a, lda, work, pivots, status):
    context = machine.objects[handle]
    pivots = context.vector(pivots, np.int32, min(m, n))
    context.vector(status, np.int32)[0] = factorise(context.matrix(a, dtype, (m, n), lda), pivots)
    note_routine("getrf", dtype, m * n * min(m, n) / 3)


@cusolver.implements("cusolverDn{}getrs")
def _getrs(dtype, handle, operation, n, n_sides, a, lda, pivots, b, ldb, status):
    context = machine.objects[handle]
    factors, sides = (
        context.matrix(a, dtype, (n, n), lda),
        context.matrix(b, dtype, (n, n_sides), ldb),
    )
    solve(factors, context.vector(pivots, np.int32, n), sides, operation)
    context.vector(status, np.int32)[0] = 0
    note_routine("getrs", dtype, n * n * n_sides)


@cusolver.implements("cusolverDn{}geqrf")
def _geqrf(dtype, handle, m, n, a, lda, tau, work, size, status):
    context = machine.objects[handle]
    matrix, scales = context.matrix(a, dtype, (m, n), lda), context.vector(tau, dtype, min(m, n))
    matrix[...], scales[:], _, context.vector(status, np.int32)[0] = lapack("geqrf", dtype)(matrix)
    note_routine("geqrf", dtype, m * n * min(m, n))


@cusolver.implements("cusolverDn{}orgqr", "cusolverDn{}ungqr")
def _orgqr(dtype, handle, m, n, k, a, lda, tau, work, size, status):
    context = machine.objects[handle]
    matrix, scales = context.matrix(a, dtype, (m, n), lda), context.vector(tau, dtype, k)
    matrix[...], _, context.vector(status, np.int32)[0] = lapack("orgqr", dtype)(matrix, scales)
    note_routine("orgqr", dtype, m * n * k)


@cusolver.implements("cusolverDn{}gesvd")
def _gesvd(dtype, handle, job_u, job_v, m, n, a, lda, s, u, ldu, vt, ldvt, *rest):
    """A job is A for all the vectors, S for the leading ones, or N for none."""
    context, job = machine.objects[handle], chr(job_u)
    matrix = context.matrix(a, dtype, (m, n), lda)
    left, values, right, status = lapack("gesvd", dtype)(matrix, job != "N", job == "A")
    context.vector(s, values.dtype, len(values))[:] = values
    if job != "N":
        context.matrix(u, dtype, left.shape, ldu)[...] = left
        context.matrix(vt, dtype, right.shape, ldvt)[...] = right
    context.vector(rest[-1], np.int32)[0] = status
    note_routine("gesvd", dtype, 3 * m * n * n + 10 * n**3)
