"""Whether a GPU can be used, and how much of its memory is free."""

import functools
import logging

NOT_INSTALLED = "CuPy is not installed (install the cuda12 or cuda13 extra)"


def obstacle() -> str | None:
    """Why no GPU can be used, or None if one can."""
    return driver_obstacle()


@functools.cache
def driver_obstacle() -> str | None:
    try:
        import cupy

        if cupy.cuda.runtime.getDeviceCount() == 0:
            return "no CUDA device is visible"
    except Exception as error:  # broken installs fail in many ways, and each means "no GPU"
        if isinstance(error, ModuleNotFoundError) and error.name == "cupy":
            return NOT_INSTALLED
        return f"CuPy is installed but reports: {' '.join(str(error).split())}"
    return None


@functools.cache
def explain_fallback(reason: str) -> None:
    """Tell those who installed CuPy, once, why they do not get their GPU."""
    if reason != NOT_INSTALLED:
        logging.getLogger("gpu_dr").warning("Using the CPU: %s.", reason)


def free_memory() -> int:
    import cupy

    return int(cupy.cuda.runtime.memGetInfo()[0] + cupy.get_default_memory_pool().free_bytes())
