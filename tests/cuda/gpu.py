"""The GPU that tests run on: a real one, or else the simulator. It is hidden until plugged in."""

import ctypes
import gc
import re
import sys
from contextlib import contextmanager
from unittest import mock

import pytest

from gpu_dr.backend import cuda
from tests.cuda import simulator
from tests.cuda.simulator.machine import Fault, machine


def _driver_sees_a_gpu():
    """Asked without CuPy, as the simulator cannot be installed once that is imported."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return driver.cuInit(0) == 0


HAS_HARDWARE = _driver_sees_a_gpu()
OBSTACLE = cuda.driver_obstacle() if HAS_HARDWARE else simulator.obstacle()
IS_REAL = HAS_HARDWARE and OBSTACLE is None
IS_SIMULATED = not HAS_HARDWARE and OBSTACLE is None
if IS_SIMULATED:
    simulator.install()
    with mock.patch("cupy.cuda.runtime.getDeviceCount", lambda: 0):
        cuda.driver_obstacle()  # it remembers that there is none

# How the tests of a kernel run it: its PTX in each order of threads, and then its source.
KERNEL_RUNS = ["real"] if IS_REAL else ["forward", "reversed", "shuffled", "source"]

find_obstacle = cuda.obstacle
cuda.obstacle = lambda: cuda.NOT_INSTALLED


@contextmanager
def plugged_in():
    """The check on first use is left out, as it would hide which test a broken kernel fails."""
    if OBSTACLE:
        pytest.skip(f"no GPU: {OBSTACLE}")
    import cupy

    pool, allocator = cupy.get_default_memory_pool(), cupy.cuda.get_allocator()
    machine.reset(present=True)
    try:
        with mock.patch.object(cuda, "obstacle", lambda: None):
            yield cupy
        cupy.cuda.Device().synchronize()
        machine.raise_faults()
    finally:
        pool.set_limit(0)
        cupy.cuda.set_allocator(allocator)
        machine.reset(present=False)


def run_kernels(how):
    """Take one of `KERNEL_RUNS`, and look for races."""
    machine.finds_races, machine.from_source = True, how == "source"
    if how not in ("real", "source"):
        machine.order = how


@contextmanager
def faulting(pattern):
    """The simulator must find this fault, and CuPy must raise."""
    with pytest.raises((RuntimeError, Fault)) as raised:
        yield
    found = machine.faults.pop() if machine.faults else raised.value
    assert re.search(pattern, str(found)), found


@contextmanager
def pool_of(n_bytes):
    """Only this many bytes can be allocated, whatever earlier tests have left in CuPy's pool.

    A limit binds only new blocks, so the free parts of the old ones are taken up first.
    """
    import cupy

    pool, taken = cupy.get_default_memory_pool(), []
    gc.collect()
    pool.free_all_blocks()
    pool.set_limit(max(pool.total_bytes(), 1))
    size = 1 << pool.free_bytes().bit_length()
    while size >= 512:
        try:
            taken.append(pool.malloc(size))
        except MemoryError:
            size //= 2
    pool.set_limit(pool.total_bytes() + n_bytes)
    try:
        yield
    finally:
        pool.set_limit(0)
