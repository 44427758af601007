"""Whether a GPU can be used, what it is, and how much of its memory is free."""

import functools
import logging
import os
import shutil
from pathlib import Path

from gpu_dr.backend import first_use

_NO_DEVICE = "no CUDA device is visible"
_NO_DRIVER = "the NVIDIA driver is missing, or older than the installed CuPy needs"
NOT_INSTALLED = "CuPy is not installed (install the cuda12 or cuda13 extra)"


def obstacle() -> str | None:
    """Why no GPU can be used, or None if one can."""
    return driver_obstacle() or _coarse_products() or first_use.failure(describe())


def _coarse_products() -> str | None:
    """A remembered pass of the kernels says nothing of this process's environment."""
    if os.environ.get("CUPY_TF32", "0") != "0":
        return "CUPY_TF32 is set, which rounds float32 products to three digits (unset it)"
    return None


@functools.cache
def driver_obstacle() -> str | None:
    """Why CuPy sees no GPU, or None if it sees one."""
    try:
        import cupy

        if cupy.cuda.runtime.getDeviceCount() == 0:
            return _NO_DEVICE
    except Exception as error:  # broken installs fail in many ways, and each means "no GPU"
        if isinstance(error, ModuleNotFoundError) and error.name == "cupy":
            return NOT_INSTALLED
        if "cudaErrorInsufficientDriver" in str(error):
            return _NO_DRIVER
        return f"CuPy is installed but reports: {' '.join(str(error).split())}"
    return None


@functools.cache
def explain_fallback(reason: str) -> None:
    """Tell those who have CuPy and a GPU, once, why they do not get it. `doctor` tells all."""
    if reason != NOT_INSTALLED and (reason not in (_NO_DEVICE, _NO_DRIVER) or _has_nvidia_card()):
        logging.getLogger("gpu_dr").warning("Using the CPU: %s.", reason)


def _has_nvidia_card() -> bool:
    vendors = Path("/sys/bus/pci/devices").glob("*/vendor")
    return bool(shutil.which("nvidia-smi")) or any("0x10de" in each.read_text() for each in vendors)


def describe() -> str:
    """The current GPU and the software under it."""
    import cupy

    return _describe(cupy.cuda.runtime.getDevice())


@functools.cache
def _describe(gpu: int) -> str:
    import cupy

    runtime = cupy.cuda.runtime
    properties = runtime.getDeviceProperties(gpu)
    driver, toolkit = (
        f"{version // 1000}.{version % 1000 // 10}"
        for version in (runtime.driverGetVersion(), runtime.runtimeGetVersion())
    )
    return (
        f"{properties['name'].decode()} (GPU {gpu}, sm_{properties['major']}{properties['minor']}, "
        f"driver for CUDA {driver}, runtime {toolkit}, CuPy {cupy.__version__})"
    )


def free_memory() -> int:
    """Bytes that CuPy can still hand out on the current GPU, within its pool's limit."""
    import cupy

    pool = cupy.get_default_memory_pool()
    free = cupy.cuda.runtime.memGetInfo()[0] + pool.free_bytes()
    if limit := pool.get_limit():
        free = min(free, max(0, limit - pool.used_bytes()))
    return int(free)


def used_memory() -> int:
    """Bytes that CuPy's arrays hold on the current GPU."""
    import cupy

    return int(cupy.get_default_memory_pool().used_bytes())
