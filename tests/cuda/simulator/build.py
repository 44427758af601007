"""Compiling C++ to shared libraries, each once."""

import ctypes
import functools
import hashlib
import os
import subprocess
from pathlib import Path

NATIVE = Path(__file__).parent / "native"
CACHE = Path(__file__).parent / "__pycache__" / "compiled"
_COMPILER = ["g++", "-std=c++17", "-march=native", "-x", "c++"]
_COMMON = ["-shared", "-fPIC", "-pipe", "-fno-exceptions", "-fcf-protection=none"]
_KERNEL = [
    *("-O1", "-nostdlib", "-fno-strict-aliasing", "-fno-math-errno", "-fno-threadsafe-statics"),
    "-Wl,-Bsymbolic",  # a kernel named like a C function must not resolve to that
]


class CompileError(Exception):
    pass


@functools.cache
def _environment():
    """The headers, and the macros that tell which compiler and which processor this is."""
    macros = subprocess.run([*_COMPILER, "-E", "-dM", os.devnull], capture_output=True).stdout
    headers = [path.read_text() for path in sorted(NATIVE.glob("*.h"))]
    return hashlib.sha256(repr((sorted(macros.splitlines()), headers)).encode()).hexdigest()


def library(source, *options, mode=ctypes.RTLD_LOCAL):
    key = hashlib.sha256(repr((source, options, _environment())).encode()).hexdigest()[:24]
    path = CACHE / f"{key}.so"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}")  # other test processes may be at it too
        command = [*_COMPILER, *_COMMON, "-I", NATIVE, "-", *options, "-o", partial]
        done = subprocess.run(command, input=source, encoding="utf-8", capture_output=True)
        if done.returncode:
            raise CompileError(done.stderr[:3000])
        partial.replace(path)
    return ctypes.CDLL(str(path), mode)


@functools.cache
def runtime():
    portable = ["-DPORTABLE_FIBERS"] if os.environ.get("GPU_DR_PORTABLE_FIBERS") else []
    options = ["-O2", "-fno-semantic-interposition", "-Wl,--no-as-needed", "-lm", *portable]
    loaded = library((NATIVE / "runtime.cpp").read_text(), *options, mode=ctypes.RTLD_GLOBAL)
    loaded.run_grid.restype = ctypes.c_char_p
    return loaded


def kernel_library(source, *options):
    runtime()
    return library(source, *_KERNEL, *options)
