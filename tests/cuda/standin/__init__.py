"""A stand-in for CuPy that computes on the host and is as strict as the real package."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

from tests.cuda.standin import cublas, functions, runtime, sparse
from tests.cuda.standin.array import ndarray
from tests.cuda.standin.machine import machine
from tests.cuda.standin.real import forget_real_modules, real

# Whatever both the real module and its twin have is mirrored on demand.
_TWINS = {
    "cupy": "numpy",
    "cupy.linalg": "numpy.linalg",
    "cupy.fft": "numpy.fft",
    "cupyx.scipy.linalg": "scipy.linalg",
    "cupyx.scipy.special": "scipy.special",
}


def _named(*things):
    return {thing.__name__: thing for thing in things}


WRITTEN_BY_HAND = {
    "cupy": {
        **_named(ndarray, runtime.RawModule, functions.get_array_module, functions.from_dlpack),
        **_named(functions.array, functions.asarray, functions.asnumpy),
        **_named(functions.empty, functions.empty_like),
        "asanyarray": functions.asarray,
        "get_default_memory_pool": runtime.MemoryPool,
        "is_available": lambda: machine.present,
        "__version__": real["cupy"].__version__,
    },
    "cupy.cublas": _named(functions.syrk),
    "cupy.cuda": {
        **_named(runtime.Device, runtime.Stream, runtime.Event, runtime.alloc_pinned_memory),
        **_named(runtime.get_current_stream, runtime.get_elapsed_time),
        **_named(runtime.get_allocator, runtime.set_allocator),
        "cublas": cublas,
        "get_cublas_handle": lambda: cublas.HANDLE,
    },
    "cupy.cuda.memory": _named(real["cupy.cuda.memory"].OutOfMemoryError),
    "cupy.cuda.runtime": {
        **runtime.RUNTIME,
        **cublas.TYPES,
        **_named(real["cupy.cuda.runtime"].CUDARuntimeError),
    },
    "cupyx": {
        **_named(runtime.empty_pinned),
        **{name: getattr(real["cupyx"], name) for name in ("errstate", "seterr", "geterr")},
    },
    "cupyx.scipy.sparse": {**sparse.FORMATS, **_named(sparse.issparse)},
}


class _Module(ModuleType):
    def __getattr__(self, name):
        if name[0] == "_" or name not in dir(real[self.__name__]):
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        twin = importlib.import_module(_TWINS.get(self.__name__, "types"))
        if not hasattr(twin, name) or isinstance(getattr(twin, name), ModuleType):
            raise AttributeError(f"{self.__name__}.{name} is real, but not in tests/cuda/standin")
        mirrored = functions.mirror(getattr(real[self.__name__], name), getattr(twin, name))
        setattr(self, name, mirrored)
        return mirrored


class _ImportHook:
    """Submodules that CuPy does not import by itself must be imported here too."""

    def find_spec(self, name, path, target=None):
        return ModuleSpec(name, self, is_package=True) if name in real else None

    def create_module(self, spec):
        return _Module(spec.name)

    def exec_module(self, module):
        vars(module).update(WRITTEN_BY_HAND.get(module.__name__, {}))


def install():
    """From now on `import cupy` gives the stand-in. It finds a GPU while `machine.present`."""
    forget_real_modules()
    sys.meta_path.insert(0, _ImportHook())
    for name in real.keys() - {"cupy.cublas", "cupyx.scipy.linalg", "cupyx.scipy.special"}:
        importlib.import_module(name)
