"""Putting Python functions where CuPy looks for the C functions of NVIDIA's libraries.

CuPy takes their addresses from tables in `cuda.bindings` and `nvmath` when it is imported. Each
entry is a capsule whose name is the C signature. A function that is missing here is a fault.
"""

import ctypes
import functools
import importlib
import re
import sys
import traceback

import numpy as np

from tests.cuda.simulator.build import runtime
from tests.cuda.simulator.machine import DEFAULT_STREAM, Fault, machine

PRECISIONS = {"S": np.float32, "D": np.float64, "C": np.complex64, "Z": np.complex128}
# By their number in cudaDataType.
DATA_TYPES = {
    0: np.float32,
    1: np.float64,
    3: np.int8,
    4: np.complex64,
    5: np.complex128,
    10: np.int32,
}
_EIGHT_BYTES = re.compile(
    r"\*|size_t|int64_t|LONG_LONG|(Handle|Stream|Event|Descr|Params|Info)_t$"
    r"|^CU(function|module|stream|context)$"
)
_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * 3)(
    ("PyCapsule_New", ctypes.pythonapi)
)


class Library:
    """One of NVIDIA's libraries. Its functions get addresses as integers, and may give a status."""

    def __init__(self, bindings, failure, without_effect=""):
        self._bindings, self._failure = bindings, failure
        self._without_effect = re.compile(without_effect)
        self._functions = {}

    def implements(self, *names):
        """`{}` in a name stands for each of S, D, C and Z. The function gets that type first."""

        def register(function):
            for name in names or [function.__name__]:
                for letter, dtype in PRECISIONS.items():
                    typed = functools.partial(function, dtype) if "{}" in name else function
                    self._functions[name.format(letter)] = typed
            return function

        return register

    def addresses(self):
        """Of a C function for each name in the library."""
        return {
            name: self._address(name, ctypes.string_at(_capsule_name(capsule)).decode())
            for name, capsule in self._table().items()
        }

    def install(self):
        table = self._table()
        for name, address in self.addresses().items():
            table[name] = _new_capsule(address, _capsule_name(_immortal(table[name])), None)

    def _table(self):
        return importlib.import_module(self._bindings).__pyx_capi__

    def _address(self, name, signature):
        if self._without_effect.fullmatch(name):
            return ctypes.cast(runtime().succeed, ctypes.c_void_p).value
        result, _, parameters = signature.removesuffix(")").partition(" (")
        if function := self._functions.get(name):
            types = [_c_type(text) for text in parameters.split(", ") if text != "void"]
        else:
            function, types = functools.partial(_missing, name), []
        result = ctypes.c_int64 if "*" in result else ctypes.c_int
        callback = ctypes.CFUNCTYPE(result, *types)(functools.partial(self._call, function))
        return ctypes.cast(_immortal(callback), ctypes.c_void_p).value

    def _call(self, function, *arguments, is_finalizing=sys.is_finalizing):
        """No exception can pass through C, so it is kept, and CuPy raises one of its own."""
        if is_finalizing():  # our modules are gone, and so is any need to free memory
            return 0
        try:
            with machine.lock, np.errstate(all="ignore"):
                return function(*arguments) or 0
        except BaseException as error:
            machine.faults.append(error)
            traceback.print_exception(error)
            return self._failure


class Handle:
    """The context of cuBLAS, cuSOLVER, cuSPARSE or cuFFT, by which a routine reaches memory."""

    def __init__(self):
        self.stream = DEFAULT_STREAM

    def vector(self, address, dtype, length=1):
        return machine.device_array(address, dtype, length, self.stream)

    def matrices(self, address, dtype, shape, leading, batch=1, stride=0):
        """(batch, rows, columns), stored by columns that start `leading` entries apart."""
        rows, columns = shape
        if leading < max(1, rows):
            raise Fault(f"A leading dimension of {leading} is too small for {rows} rows.")
        if 0 in (batch, *shape):
            return np.empty((batch, *shape), dtype)
        flat = self.vector(address, dtype, stride * (batch - 1) + leading * (columns - 1) + rows)
        strides = [flat.itemsize * step for step in (stride, 1, leading)]
        return np.lib.stride_tricks.as_strided(flat, (batch, *shape), strides)

    def matrix(self, address, dtype, shape, leading):
        return self.matrices(address, dtype, shape, leading)[0]

    def scattered(self, addresses, dtype, shape, leading, batch):
        """The matrices to which an array on the device points."""
        each = self.vector(addresses, np.uint64, batch).tolist()
        return [self.matrix(address, dtype, shape, leading) for address in each]


def add_handles(library, prefix):
    @library.implements(f"{prefix}Create")
    def create(out):
        machine.hand_out(out, Handle())

    @library.implements(f"{prefix}SetStream")
    def set_stream(handle, stream):
        machine.objects[handle].stream = stream


def note_routine(name, dtype, multiply_adds):
    """A routine counts as one launch, though NVIDIA's may need many."""
    dtype = np.dtype(dtype)
    real, factor = (np.finfo(dtype).dtype, 8) if dtype.kind == "c" else (dtype, 2)
    machine.note_launch(name, **{f"{real}_operations": int(factor * multiply_adds)})


def _c_type(text):
    if _EIGHT_BYTES.search(text):
        return ctypes.c_int64
    return ctypes.c_uint if text == "unsigned int" else ctypes.c_int


def _missing(name):
    raise Fault(f"The simulator does not implement {name}.")


def _immortal(thing):
    """CuPy frees its memory and handles while Python shuts down."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(thing))
    return thing
