"""The hardware and software that a suite ran on."""

import os
import platform
import re
from contextlib import suppress
from importlib import metadata
from pathlib import Path

import psutil
from threadpoolctl import threadpool_info

from gpu_dr.backend import cuda
from gpu_dr.backend.threads import thread_count
from gpu_dr.profiling.limits import machine_limits


def hardware(device):
    limits = machine_limits(device)
    pools = [pool for pool in threadpool_info() if pool["user_api"] == "blas"]
    return {
        "device": device,
        "cpu": _processor(),
        "threads": thread_count(),
        "memory": psutil.virtual_memory().total,
        "gpu": cuda.describe() if device == "cuda" else None,
        "system": f"{platform.system()} {platform.machine()}",
        "blas": sorted({_blas(pool) for pool in pools}),
        "limits": vars(limits),
        "load": psutil.cpu_percent(0.2),  # tells a run on idle cores from a disturbed one
        "settings": {
            name: value
            for name, value in os.environ.items()
            if re.fullmatch(r"\w+_NUM_THREADS|OPENBLAS_CORETYPE|GPU_DR_THREADS", name)
        },
    }


def versions():
    installed = {str(found.name).lower(): found.version for found in metadata.distributions()}
    return {"python": platform.python_version(), **dict(sorted(installed.items()))}


def _blas(pool):
    tuning = f" for {pool['architecture']}" if pool.get("architecture") else ""
    return f"{pool['internal_api']} {pool['version']}{tuning}"


def _processor():
    with suppress(OSError):
        if found := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()):
            return found[1]
    return platform.processor() or platform.machine()
