"""When a RAPIDS library stands in for our own GPU code, and loading it without side effects."""

import importlib
import importlib.util
import logging
import os
import sys
from collections.abc import Iterator
from typing import Any

from gpu_dr.backend.device import Device
from gpu_dr.errors import DeviceError, InputError

SETTING = "GPU_DR_RAPIDS"
_USES = {  # each package's job, and when "auto" takes it
    "cuml": ("neighbours", "for very many short rows"),
    "pylibraft": ("sparse eigenvectors", "for large matrices"),
    "cuvs": ("distances", ""),
}
_SECONDS_TO_IMPORT = 5.0
_unusable: set[str] = set()


def choice() -> str:
    chosen = os.environ.get(SETTING, "").lower() or "auto"
    if chosen not in ("auto", "always", "never"):
        raise InputError(f'{SETTING} must be "auto", "always" or "never", not {chosen!r}.')
    return chosen


def describe() -> Iterator[str]:
    """Whose code does each job on a GPU."""
    for package, (job, where) in _USES.items():
        if not is_installed(package):
            runs = "refused" if choice() == "always" else "our own code"
            yield f"{job}: {runs}, as {package} is not installed"
        elif choice() == "always":
            yield f"{job}: {package} ({SETTING}=always)"
        elif choice() == "auto" and where:
            yield f"{job}: {package} {where}, otherwise our own code"
        else:
            yield f"{job}: our own code ({SETTING}={choice()})"


def is_installed(module: str) -> bool:
    package = module.partition(".")[0]
    return package in sys.modules or importlib.util.find_spec(package) is not None


def library(module: str, device: Device, seconds_saved: float) -> Any:
    """The imported `module` if it is forced, or expected to repay its import; otherwise None."""
    if not device.is_gpu or choice() == "never":
        return None
    price = 0.0 if module in sys.modules else _SECONDS_TO_IMPORT
    if choice() == "auto" and (
        seconds_saved <= price or module in _unusable or not is_installed(module)
    ):
        return None
    try:
        return _imported(module)
    except Exception as error:  # a broken install fails in many ways
        if choice() == "always":
            raise DeviceError(
                f"{SETTING}=always, but {module} cannot be imported ({error}). "
                f"Install the rapids extra, or unset {SETTING}."
            ) from error
        _unusable.add(module)
        logging.getLogger("gpu_dr").warning("Doing without %s: %s", module, error)
        return None


def _imported(module: str) -> Any:
    """Importing cuML gives CuPy an allocator that has no pool, and that no budget can follow."""
    import cupy

    allocator = cupy.cuda.get_allocator()
    try:
        return importlib.import_module(module)
    finally:
        cupy.cuda.set_allocator(allocator)


def hand_over() -> None:
    """Call before each use: RAPIDS runs on a stream of its own, and cannot reach CuPy's pool."""
    import cupy

    cupy.cuda.get_current_stream().synchronize()
    cupy.get_default_memory_pool().free_all_blocks()
