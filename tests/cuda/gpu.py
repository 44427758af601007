"""The GPU that tests run on: a real one, or else the stand-in. It is hidden until plugged in."""

from contextlib import contextmanager
from unittest import mock

from gpu_dr.backend import cuda

find_obstacle = cuda.obstacle
OBSTACLE = cuda.driver_obstacle()
IS_REAL = OBSTACLE is None
machine = None
if not IS_REAL:
    from tests.cuda import standin

    standin.install()
    machine = standin.machine

cuda.obstacle = lambda: cuda.NOT_INSTALLED


@contextmanager
def plugged_in():
    """The check on first use is left out, as it would hide which test a broken kernel fails."""
    import cupy

    if machine:
        machine.reset(present=True)
    try:
        with mock.patch.object(cuda, "obstacle", lambda: None):
            yield cupy
    finally:
        cupy.get_default_memory_pool().set_limit(0)
        if machine:
            machine.reset(present=False)
