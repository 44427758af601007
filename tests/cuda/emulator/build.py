"""Compiling C++ to shared libraries, each once."""

import ctypes
import functools
import hashlib
import os
import platform
import subprocess
from pathlib import Path

HERE = Path(__file__).parent
_CACHE = HERE / "__pycache__" / "libraries"
_COMMON = ["-std=c++17", "-shared", "-fPIC", "-pipe", "-fno-exceptions", "-fcf-protection=none"]
_KERNEL = [
    "-O1",
    "-nostdlib",
    "-fno-strict-aliasing",
    "-fno-math-errno",
    "-fno-threadsafe-statics",
    "-fno-tree-sra",  # a float4 stays one access
    "-fsanitize=kernel-address,bounds,integer-divide-by-zero",
    "--param=asan-instrumentation-with-call-threshold=0",
    "--param=asan-globals=1",
    "--param=asan-stack=0",
    "-Wl,-Bsymbolic",  # a kernel named like a C function must not resolve to that
]


class CompileError(Exception):
    pass


@functools.cache
def _headers():
    return [platform.machine(), *(path.read_text() for path in sorted(HERE.glob("*.h")))]


def _library(source, options):
    key = hashlib.sha256(repr((source, options, _headers())).encode()).hexdigest()[:24]
    path = _CACHE / f"{key}.so"
    if not path.exists():
        _CACHE.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}")  # other test processes may be at it too
        command = ["g++", *_COMMON, *options, "-I", HERE, "-x", "c++", "-", "-o", partial]
        done = subprocess.run(command, input=source, encoding="utf-8", capture_output=True)
        if done.returncode:
            raise CompileError(done.stderr)
        partial.replace(path)
    return str(path)


@functools.cache
def runtime():
    portable = ["-DPORTABLE_FIBERS"] if os.environ.get("GPU_DR_PORTABLE_FIBERS") else []
    options = ["-O2", "-fno-semantic-interposition", "-Wl,--no-as-needed", "-lm", *portable]
    path = _library((HERE / "runtime.cpp").read_text(), options)
    library = ctypes.CDLL(path, ctypes.RTLD_GLOBAL)
    library.run_grid.restype = ctypes.c_char_p
    library.dynamic_shared_address.restype = ctypes.c_size_t
    return library


def kernel_library(source):
    runtime()
    return ctypes.CDLL(_library(f'#include "device.h"\n{source}', _KERNEL))
