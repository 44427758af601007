"""What we call of cuML, cuVS and pylibraft 26.10: their signatures, limits and known weaknesses."""

from importlib.machinery import ModuleSpec

import cupy
import numpy as np
from cupyx.scipy.sparse import csr_matrix

from tests.cuda.simulator.machine import machine

_OWN_STREAM_ORDER = "RAPIDS has its own stream, so the host must first wait for work on its input"


def _input(array):
    assert isinstance(array, cupy.ndarray) and array.flags.c_contiguous
    assert machine.is_finished(machine.allocation_at(array.data.ptr)), _OWN_STREAM_ORDER
    values = array.get()
    assert np.isfinite(values).all(), "Input contains NaN or infinity"
    return values


def _expanded(x, y):
    """From norms and products, with small results between equal norms set to 0."""
    x_norms, y_norms = (x * x).sum(axis=1)[:, None], (y * y).sum(axis=1)
    squared = np.maximum(x_norms + y_norms - 2 * x @ y.T, 0)
    least = 1e-3 if x.dtype == np.float32 else 1e-15**0.5
    return np.where((squared < least) & (x_norms == y_norms), 0, squared)


class NearestNeighbors:
    def __init__(
        self, *, n_neighbors=5, radius=1.0, algorithm="auto", metric="euclidean", p=2,
        algo_params=None, metric_params=None, n_jobs=None, verbose=False, output_type=None,
    ):  # fmt: skip
        assert (algorithm, metric, output_type) == ("brute", "sqeuclidean", "cupy")

    def fit(self, X, y=None):
        self._points = X
        return self

    def kneighbors(
        self, X=None, n_neighbors=None, return_distance=True, *, two_pass_precision=False
    ):
        if not 0 < n_neighbors <= len(self._points):
            raise ValueError("n_neighbors must be <= number of samples in index")
        assert return_distance and not two_pass_precision
        squared = _expanded(*(_input(rows).astype(np.float32) for rows in (X, self._points)))
        indices = np.argsort(squared)[:, :n_neighbors]
        return cupy.asarray(np.take_along_axis(squared, indices, 1)), cupy.asarray(indices)


def pairwise_distance(X, Y, out=None, metric="euclidean", p=2.0, resources=None):
    assert metric == "sqeuclidean" and X.dtype == Y.dtype == out.dtype and X.dtype.char in "fd"
    assert out.shape == (len(X), len(Y)) and out.flags.c_contiguous
    out.set(_expanded(_input(X), _input(Y)))
    return out


def eigsh(A, k=6, which="LM", v0=None, ncv=None, maxiter=None, tol=0, seed=None, handle=None):
    """Lanczos in exact arithmetic: of each value it finds the start's share, and so only one."""
    assert isinstance(A, csr_matrix) and A.indices.dtype == A.indptr.dtype
    assert which == "LA" and k + 1 < ncv < A.shape[0]
    values, vectors = np.linalg.eigh(A.get().toarray())
    shares = vectors * np.random.default_rng(seed).standard_normal(len(values))
    firsts = np.flatnonzero(np.diff(values, prepend=-np.inf) > 1e-12)
    found = np.add.reduceat(shares, firsts, axis=1)[:, -k:]
    return cupy.asarray(values[firsts][-k:]), cupy.asarray(
        np.asfortranarray(found / np.linalg.norm(found, axis=0))
    )


MODULES = {
    "cuml.neighbors": NearestNeighbors,
    "cuvs.distance": pairwise_distance,
    "pylibraft.sparse.linalg": eigsh,
}
PACKAGES = {name.partition(".")[0] for name in MODULES}


class ImportHook:
    def find_spec(self, name, path, target=None):
        known = any(f"{module}.".startswith(f"{name}.") for module in MODULES)
        return ModuleSpec(name, self, is_package=True) if known else None

    def create_module(self, spec):
        return None

    def exec_module(self, module):
        if module.__name__ == "cuml":
            cupy.cuda.set_allocator(cupy.cuda.MemoryPool().malloc)
        if thing := MODULES.get(module.__name__):
            setattr(module, thing.__name__, thing)
