"""CuPy's functions, computed by NumPy and SciPy after a check against the real signature."""

import math

import numpy as np

from tests.cuda.standin.array import compute, ndarray, operand, unwrap, wrap
from tests.cuda.standin.machine import machine
from tests.cuda.standin.real import check_call, real

_ANSWERED_ON_HOST = {
    *("ndim", "shape", "size", "isscalar", "result_type", "can_cast", "iscomplexobj", "isrealobj"),
    *("may_share_memory", "shares_memory", "min_scalar_type"),
}
_DATA_PARAMETERS = {"a", "b", "x", "y", "v", "m", "ar", "arr", "array", "condition", "weights"}
_UFUNC_METHODS = {
    "at": {"add", "subtract", "maximum", "minimum", "bitwise_and", "bitwise_or", "bitwise_xor"},
    "reduce": {"add", "multiply"},
    "accumulate": {"add", "multiply"},
    "reduceat": {"add"},
}
_ON_CUSOLVER = {"cholesky", "qr", "svd", "eigh", "eigvalsh", "solve", "inv", "lstsq", "pinv"}


def mirror(genuine, twin):
    """The stand-in for `genuine`, which `twin` computes on the host."""
    if genuine is twin or not callable(genuine):
        return genuine
    if isinstance(twin, np.ufunc):
        return _Ufunc(twin)
    if isinstance(genuine, type):
        raise AttributeError(f"The stand-in lacks {genuine}.")

    def function(*arguments, **keywords):
        named = check_call(genuine, arguments, keywords)
        if twin.__name__ in _ANSWERED_ON_HOST:
            return twin(*(getattr(value, "_values", value) for value in arguments), **keywords)
        if twin.__name__ == "einsum" and set(keywords) - {"dtype", "optimize"}:
            raise TypeError(f"CuPy's einsum does not take {list(keywords)}")
        for name in _DATA_PARAMETERS & named.keys():
            if named[name] is not None:
                operand(named[name])
        if twin.__name__ in _ON_CUSOLVER:
            return _on_cusolver(twin, arguments, keywords)
        return compute(twin, *arguments, **keywords)

    return function


def _on_cusolver(twin, arguments, keywords):
    """Factors come in Fortran order, and a failure is silent unless errstate says otherwise."""
    raising = real["cupyx"].geterr()["linalg"] == "raise"
    if raising:
        machine.synchronize()
    try:
        result = compute(twin, *arguments, **keywords)
    except np.linalg.LinAlgError:
        if raising or twin.__name__ not in ("cholesky", "solve", "inv"):
            raise
        return arguments[-1] * np.nan
    if twin.__name__ in ("eigh", "qr") and isinstance(result, tuple):
        return type(result)(*(factor.copy(order="F") for factor in result))
    return result


class _Ufunc:
    def __init__(self, twin):
        self._twin, self.__name__ = twin, twin.__name__

    def __call__(self, *arguments, **keywords):
        if unknown := set(keywords) - {"out", "dtype", "casting"}:
            raise TypeError(f"Wrong arguments {unknown} for CuPy's {self.__name__}")
        for value in arguments[: self._twin.nin]:
            operand(value)
        return compute(self._twin, *arguments, **keywords)

    def __getattr__(self, method):
        if method != "outer" and self.__name__ not in _UFUNC_METHODS.get(method, ()):
            raise AttributeError(f"CuPy does not support {self.__name__}.{method}")
        return lambda *a, **k: compute(getattr(self._twin, method), *a, **k)


def array(obj, dtype=None, copy=True, order="K", subok=False, ndmin=0, *, blocking=False):
    if not isinstance(obj, ndarray) and hasattr(obj, "__cuda_array_interface__"):
        obj = wrap(np.asarray(_HostView(obj)))
    nested = isinstance(obj, list | tuple) and obj and all(isinstance(x, ndarray) for x in obj)
    if isinstance(obj, ndarray) or nested:
        return compute(np.array, obj, dtype, copy=copy or None, order=order or "K", ndmin=ndmin)
    values = np.array(obj, dtype, order=order or "K", ndmin=ndmin)
    values = values.astype(values.dtype.newbyteorder("="), copy=False)
    if not values.flags.forc:
        values = np.ascontiguousarray(values)
    machine.counts.update(uploads=1, uploaded_bytes=values.nbytes)
    return wrap(values)


class _HostView:
    def __init__(self, foreign):
        self.foreign, self.__array_interface__ = foreign, foreign.__cuda_array_interface__


def asarray(a, dtype=None, order=None, *, copy=None, blocking=False):
    return array(a, dtype, copy, order)


def asnumpy(a, stream=None, order="C", out=None, *, blocking=True):
    return (
        a.get(stream, order, out, blocking)
        if isinstance(a, ndarray)
        else np.asarray(a, None, order)
    )


def _scramble(values):
    """Fresh memory holds anything: here NaN, or integers too large to pass for an index."""
    values[...] = np.nan if values.dtype.kind in "fc" else np.array(0x7F7F7F7F).astype(values.dtype)
    return wrap(values)


def empty(shape, dtype=float, order="C"):
    machine.reserve(math.prod(np.atleast_1d(shape).tolist()) * np.dtype(dtype).itemsize)
    return _scramble(np.empty(shape, dtype, order))


def empty_like(prototype, dtype=None, order="K", subok=None, shape=None):
    return _scramble(np.empty_like(operand(prototype), dtype, order, shape=shape))


def from_dlpack(array, *, device=None, copy=None):
    if array.__dlpack_device__() != ndarray.__dlpack_device__(None):
        raise BufferError("CPU arrays cannot be directly imported to CuPy.")
    return asarray(array.__dlpack__().array, copy=copy)


def get_array_module(*args):
    import cupy

    return cupy if any(isinstance(value, ndarray) for value in args) else np


def syrk(trans, a, out=None, alpha=1.0, beta=0.0, lower=False):
    """Only one triangle is written."""
    if a.ndim != 2 or a.dtype.char not in "fd":
        raise TypeError("invalid dtype")
    if not a.flags.forc:
        raise AssertionError("CuPy's syrk can misread an array that is not contiguous.")
    factor = {"N": operand(a), "T": operand(a).T}[trans]
    n = len(factor)
    if out is None:
        out = wrap(np.zeros((n, n), a.dtype, order="F"))
    assert out.shape == (n, n) and out.dtype == a.dtype
    values, triangle = operand(out), np.tri(n, dtype=bool)
    with np.errstate(all="ignore"):
        updated = unwrap(alpha) * (factor @ factor.T) + (unwrap(beta) * values if beta else 0)
    np.copyto(values, updated, where=triangle if lower else triangle.T)
    return out
