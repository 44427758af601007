"""How fast this machine multiplies matrices and moves memory, measured once a process."""

import functools
from collections.abc import Callable
from time import perf_counter

import numpy as np

from gpu_dr.backend.arrays import Array
from gpu_dr.backend.device import Device, select_device
from gpu_dr.backend.profiling_table import Limits
from gpu_dr.backend.threads import map_parallel, thread_count

_BEYOND_CACHES = 2**28
_LONG_ENOUGH_SECONDS = 0.01


@functools.cache
def machine_limits(device_name: str) -> Limits:
    device = select_device(device_name)
    n_bytes = min(_BEYOND_CACHES, device.memory_limit // 4)
    return Limits(
        _arithmetic(device, n_bytes),
        _bandwidth(device, n_bytes),
        _link(device, n_bytes // 4) if device.is_gpu else None,
    )


def _arithmetic(device: Device, n_bytes: int) -> float:
    side = 1024
    while True:
        matrices = [device.xp.ones((side, side), np.float32) for _ in _workers(device)]
        seconds = _best_time(device, lambda matrix: matrix @ matrix, matrices)
        if seconds > _LONG_ENOUGH_SECONDS or 4 * matrices[0].nbytes > n_bytes:
            return len(matrices) * 2 * side**3 / seconds
        side *= 2


def _bandwidth(device: Device, n_bytes: int) -> float:
    """A copy counts its reads and its writes."""
    length = n_bytes // (2 * len(_workers(device)))
    pairs = [device.xp.ones((2, length), np.uint8) for _ in _workers(device)]
    return n_bytes / _best_time(device, lambda pair: device.xp.copyto(pair[0], pair[1]), pairs)


def _link(device: Device, n_bytes: int) -> float:
    import cupyx

    source, target = cupyx.empty_pinned(n_bytes, np.uint8), device.xp.empty(n_bytes, np.uint8)
    return n_bytes / _best_time(device, target.set, [source])


def _workers(device: Device) -> range:
    return range(1 if device.is_gpu else thread_count())


def _best_time(device: Device, work: Callable[[Array], object], inputs: list[Array]) -> float:
    """Of all inputs side by side, each on a thread."""
    times = []
    for _ in range(3):
        start = perf_counter()
        map_parallel(work, inputs)
        if device.is_gpu:
            device.xp.cuda.get_current_stream().synchronize()
        times.append(perf_counter() - start)
    return min(times)
