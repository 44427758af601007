"""The basics of cupyx.scipy.sparse, over SciPy's matrices."""

import operator

import numpy as np
import scipy.sparse

from tests.cuda.standin.array import unwrap, wrap
from tests.cuda.standin.machine import machine
from tests.cuda.standin.real import check_call, real


def _unwrap(value):
    return value._matrix if isinstance(value, _Matrix) else unwrap(value)


def _wrap(result):
    if scipy.sparse.issparse(result):
        matrix = object.__new__(FORMATS[f"{result.format}_matrix"])
        matrix._matrix = result
        return matrix
    return wrap(np.asarray(result)) if isinstance(result, np.ndarray | np.generic) else result


class _Matrix:
    __array_ufunc__ = None

    def __init__(self, arg1, shape=None, dtype=None, copy=False):
        if scipy.sparse.issparse(arg1):
            arg1 = arg1.copy()
            machine.counts.update(uploads=1, uploaded_bytes=arg1.data.nbytes)
        else:
            arg1 = _unwrap(arg1)
        self._matrix = getattr(scipy.sparse, type(self).__name__)(arg1, shape, dtype, copy)
        if self._matrix.dtype.char not in "?fdFD":
            raise ValueError("Only bool, float32, float64, complex64 and complex128 are supported")

    def get(self, stream=None):
        machine.counts.update(downloads=1, downloaded_bytes=self._matrix.data.nbytes)
        machine.synchronize()
        return self._matrix.copy()

    def __getattr__(self, name):
        genuine = getattr(real["cupyx.scipy.sparse"], type(self).__name__)
        if name[0] == "_" or not (hasattr(genuine, name) or name in _STORED):
            raise AttributeError(f"CuPy's {genuine.__name__} has no attribute {name!r}")
        found = getattr(self._matrix, name)
        if not callable(found):
            return _wrap(found)

        def method(*arguments, **keywords):
            check_call(getattr(genuine, name), (self, *arguments), keywords)
            return _wrap(found(*map(_unwrap, arguments), **keywords))

        return method


_STORED = ("data", "indices", "indptr", "row", "col")
for _name in ("add", "sub", "mul", "matmul"):
    _apply = getattr(operator, _name)
    setattr(_Matrix, f"__{_name}__", lambda a, b, f=_apply: _wrap(f(_unwrap(a), _unwrap(b))))
    setattr(_Matrix, f"__r{_name}__", lambda a, b, f=_apply: _wrap(f(_unwrap(b), _unwrap(a))))

FORMATS = {name: type(name, (_Matrix,), {}) for name in ("csr_matrix", "csc_matrix", "coo_matrix")}


def issparse(x):
    return isinstance(x, _Matrix)
