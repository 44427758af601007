"""Device arrays: NumPy arrays in a wrapper that lets nothing in or out unasked."""

import operator
import sys
from types import SimpleNamespace

import numpy as np

from tests.cuda.standin.machine import machine
from tests.cuda.standin.real import check_call, real

_DLPACK_CUDA = 2
# The size of their result depends on the data, so the host waits for it.
_WAITING = {"nonzero", "flatnonzero", "argwhere", "unique", "bincount", "compress", "extract"}


def wrap(result):
    """Put what NumPy returned on the device. Scalars become arrays without axes."""
    if isinstance(result, np.ndarray | np.generic | int | float | complex):
        return ndarray._holding(np.asarray(result))
    if isinstance(result, tuple | list):
        items = [wrap(item) for item in result]
        return result._make(items) if hasattr(result, "_make") else type(result)(items)
    return result


def unwrap(value):
    """What NumPy needs in place of an argument. Host arrays are refused."""
    if isinstance(value, ndarray):
        machine.touch(value._allocation)
        return value._values
    if isinstance(value, np.ndarray):
        raise TypeError(f"Unsupported type {type(value)}: a host array among device arrays")
    if type(value) in (tuple, list):
        return type(value)(map(unwrap, value))
    return value


def operand(value):
    if not isinstance(value, ndarray | np.generic | int | float | complex):
        raise TypeError(f"Unsupported type {type(value)}")
    return unwrap(value)


def compute(function, *arguments, **keywords):
    """Call NumPy on device arrays. A GPU warns of nothing, and sorts stably."""
    name, out = getattr(function, "__name__", ""), keywords.get("out")
    if name in _WAITING or (name == "where" and len(arguments) == 1):
        machine.synchronize()
    if name in ("sort", "argsort") and len(arguments) < 3:
        if keywords.get("kind") not in (None, "stable"):
            raise ValueError("kind can only be None or 'stable'")
        keywords["kind"] = "stable"
    with np.errstate(all="ignore"):
        result = function(*unwrap(arguments), **{k: unwrap(v) for k, v in keywords.items()})
    if isinstance(out, ndarray):
        return out
    if arguments and isinstance(arguments[0], ndarray) and result is arguments[0]._values:
        return arguments[0]
    return wrap(result)


def _index(key):
    """CuPy uploads host arrays in an index."""
    if isinstance(key, tuple):
        return tuple(map(_index, key))
    if isinstance(key, np.ndarray | list):
        key = np.asarray(key, None if len(key) else int) if isinstance(key, list) else key
        machine.counts.update(uploads=1, uploaded_bytes=key.nbytes)
        return key
    if isinstance(key, ndarray) and key.dtype == bool:
        machine.synchronize()
    return unwrap(key)


class ndarray:
    __slots__ = ("__weakref__", "_allocation", "_values")
    __hash__ = None
    __array_priority__ = 100

    @classmethod
    def _holding(cls, values):
        if values.dtype.char not in "?bhilqBHILQefdFD" or not values.dtype.isnative:
            raise ValueError(f"Unsupported dtype {values.dtype}")
        array = object.__new__(cls)
        array._values, array._allocation = values, machine.allocation_of(values)
        return array

    def __getattr__(self, name):
        if name[0] == "_" or not hasattr(real["cupy"].ndarray, name):
            raise AttributeError(f"'cupy.ndarray' object has no attribute {name!r}")
        found = getattr(self._values, name)
        if not callable(found):
            return wrap(found) if isinstance(found, np.ndarray) else found
        unbound = getattr(np.ndarray, name)

        def method(*arguments, **keywords):
            check_call(getattr(real["cupy"].ndarray, name), (self, *arguments), keywords)
            if name in ("item", "tolist", "tobytes"):
                return unbound(self.get(), *arguments, **keywords)
            if name in ("reshape", "view", "transpose", "squeeze", "swapaxes"):
                return wrap(unbound(self._values, *arguments, **keywords))  # no work on the GPU
            return compute(unbound, self, *arguments, **keywords)

        return method

    shape = property(lambda self: self._values.shape)
    dtype = property(lambda self: self._values.dtype)
    device = property(lambda self: sys.modules["cupy"].cuda.Device())
    data = property(lambda self: SimpleNamespace(ptr=self._values.ctypes.data))

    @property
    def flat(self):
        raise NotImplementedError("The stand-in has no flat iterator.")

    @property
    def flags(self):
        names = ("c_contiguous", "f_contiguous", "owndata", "fnc", "forc")
        return SimpleNamespace(**{name: getattr(self._values.flags, name) for name in names})

    def get(self, stream=None, order="C", out=None, blocking=True):
        queue = stream._queue if stream else machine.queue
        machine.touch(self._allocation, queue)
        machine.counts.update(downloads=1, downloaded_bytes=self._values.nbytes)
        if blocking:
            machine.wait_for(queue.clock)
        if out is None:
            return self._values.copy(order)
        self._check_host_twin(out)
        if not (out.flags.c_contiguous or out.flags.f_contiguous):
            raise RuntimeError("`out` cannot be specified when copying to non-contiguous ndarray")
        out[...] = self._values
        return out

    def set(self, arr, stream=None):
        self._check_host_twin(arr)
        if not self._values.flags.forc:
            raise RuntimeError("Cannot set to non-contiguous array")
        queue = stream._queue if stream else machine.queue
        machine.touch(self._allocation, queue)
        self._values[...] = arr
        machine.start_upload(arr, queue)

    def _check_host_twin(self, array):
        if not isinstance(array, np.ndarray) or array.dtype != self.dtype:
            raise TypeError(f"Expected a NumPy array of {self.dtype}")
        if array.shape != self.shape:
            raise ValueError(f"Shape mismatch: {self.shape} and {array.shape}")

    def __getitem__(self, key):
        key = _index(key if isinstance(key, tuple) else (key,))
        if any(isinstance(part, np.ndarray) for part in key):
            machine.touch(self._allocation)
        # An ellipsis keeps a single element a view, as it is in CuPy.
        return wrap(self._values[key if any(part is ... for part in key) else (*key, ...)])

    def __setitem__(self, key, value):
        with np.errstate(all="ignore"):
            unwrap(self)[_index(key)] = operand(value)

    def __len__(self):
        return len(self._values)

    def __iter__(self):
        return (self[row] for row in range(len(self)))

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Please use `.get()`.")

    def __array_ufunc__(self, ufunc, method, *inputs, **keywords):
        ours = getattr(sys.modules["cupy"], ufunc.__name__)
        inputs = [x[()] if isinstance(x, np.ndarray) and x.ndim == 0 else x for x in inputs]
        if "out" in keywords:
            (keywords["out"],) = keywords["out"]
        return getattr(ours, method)(*inputs, **keywords)

    def __array_function__(self, function, types, arguments, keywords):
        module = sys.modules.get(function.__module__.replace("numpy", "cupy"))
        ours = getattr(module, function.__name__, None)
        if ours is None or set(types) != {ndarray}:
            return NotImplemented
        return ours(*arguments, **keywords)

    def __dlpack__(self, **_):
        return SimpleNamespace(array=self)  # no capsule, so that NumPy cannot take it

    def __dlpack_device__(self):
        return _DLPACK_CUDA, 0

    @property
    def __cuda_array_interface__(self):
        return self._values.__array_interface__

    def __reduce__(self):
        return wrap, (self.get(),)

    def __copy__(self):
        return self.copy()

    def __repr__(self):
        return f"cupy.{self._values!r}"

    def __format__(self, specification):
        return format(self.get(), specification)


def _binary(function, reflected=False):
    def method(self, other):
        if not isinstance(other, np.ndarray) and hasattr(other, "tocsr"):
            return NotImplemented
        operand(other)
        return compute(function, *((other, self) if reflected else (self, other)))

    return method


def _define_operators():
    for name in "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift".split():  # noqa: SIM905
        for form in (f"__{name}__", f"__i{name}__"):
            setattr(ndarray, form, _binary(getattr(operator, form)))
        setattr(ndarray, f"__r{name}__", _binary(getattr(operator, f"__{name}__"), reflected=True))
    for name in ("lt", "le", "eq", "ne", "gt", "ge"):
        setattr(ndarray, f"__{name}__", _binary(getattr(operator, name)))
    ndarray.__divmod__ = _binary(divmod)
    for unary in (operator.neg, operator.pos, operator.abs, operator.invert):
        setattr(ndarray, f"__{unary.__name__}__", lambda self, f=unary: compute(f, self))
    for kind in (bool, int, float, complex):
        setattr(ndarray, f"__{kind.__name__}__", lambda self, kind=kind: kind(self.get()))


_define_operators()
