"""A simulated GPU: the real CuPy, on a driver that runs NVRTC's output on the CPU.

| File | Job |
|---|---|
| `machine.py` | Memory, the order of streams, counts, and the settings that tests change |
| `library.py` | How a Python function takes the place of one of NVIDIA's |
| `driver.py`, `cu*.py`, `thrust.py` | Those functions, a file for each library |
| `ptx.py`, `kernels.py`, `build.py`, `native/` | Translating, compiling and running kernels |
| `counting.py`, `__main__.py` | The counts of each stage, also for a whole command |
"""

import importlib
import os
import shutil
import sys
from importlib import metadata
from unittest import mock

CUPY_VERSION = "14.3.0"  # the simulator stands on its internals; pyproject.toml pins it too
_NEEDED = ("cupy-cuda13x", "nvidia-cuda-nvrtc", "nvidia-cuda-runtime")


def obstacle():
    """Why the simulator cannot run here, or None."""
    if sys.platform != "linux":
        return "the simulator needs Linux"
    if not shutil.which("g++"):
        return "the simulator needs g++"
    try:
        cupy, *_ = [metadata.version(name) for name in _NEEDED]
    except metadata.PackageNotFoundError as missing:
        return f"{missing.name} is not installed (install the simulator extra)"
    if cupy != CUPY_VERSION:
        return f"the simulator needs CuPy {CUPY_VERSION}, not {cupy} (install the simulator extra)"
    return None


def install():
    """Import CuPy onto the simulator. It can allocate while `machine.present`."""
    from tests.cuda.simulator import (
        build,
        cublas,
        cufft,
        cusolver,
        cusparse,
        driver,
        kernels,
        thrust,
    )

    if "cupy_backends" in sys.modules:
        raise RuntimeError("The simulator must be installed before CuPy is imported.")
    for library in (
        *(driver.runtime, driver.driver, cublas.cublas, cusparse.cusparse, cufft.cufft),
        *(cusolver.cusolver, cusolver.sparse, cusolver.version),
    ):
        library.install()
    settings = {
        "CUPY_COMPILE_WITH_PTX": "1",
        "CUPY_CACHE_DIR": str(build.CACHE / "ptx"),
        "CUPY_ACCELERATORS": "",  # CUB's reductions are machine code; CuPy's own kernels stand in
        "CUPY_CI": "1",  # do not insist on NVIDIA's libraries
    }
    with mock.patch.dict(os.environ, settings):
        cupy = importlib.import_module("cupy")
        for name in ("cublas", "cusolver", "cusparse", "cufft"):
            getattr(cupy.cuda, name)
    for name in ("sort", "argsort", "lexsort"):
        setattr(cupy.cuda.thrust, name, getattr(thrust, name))
    cupy.RawModule = kernels.watched(cupy.RawModule)
    cupy.cuda.set_allocator(allocate)


def allocate(n_bytes):
    """From CuPy's own pool, which hides from the driver where each array ends."""
    import cupy

    from tests.cuda.simulator.machine import Fault, machine

    if not machine.present:
        raise Fault("A test that asks for no GPU has used one.")
    pool = cupy.get_default_memory_pool()
    memory = pool.malloc(n_bytes)
    if n_bytes:
        machine.note_allocation(memory.ptr, n_bytes, cupy.cuda.get_current_stream().ptr)
        machine.peak = max(machine.peak, pool.used_bytes())
    return memory
