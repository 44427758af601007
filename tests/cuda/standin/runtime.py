"""Streams, events, pinned memory, the memory pool, and kernels that run on the emulator."""

import math
import weakref
from collections import Counter
from time import perf_counter
from types import SimpleNamespace

import numpy as np

from tests.cuda import emulator
from tests.cuda.standin.array import ndarray, unwrap
from tests.cuda.standin.machine import TOTAL_MEMORY, Queue, machine

_ATTRIBUTES = {  # the smallest GPU that is supported, but for its number of multiprocessors
    "MaxSharedMemoryPerBlock": 48 * 1024,
    "MaxSharedMemoryPerBlockOptin": 64 * 1024,
    "MaxThreadsPerBlock": 1024,
    "MaxThreadsPerMultiProcessor": 1024,
    "MultiProcessorCount": 2,
    "WarpSize": 32,
}
RUNTIME = {
    "getDeviceCount": lambda: int(machine.present),
    "getDevice": lambda: 0,
    "getDeviceProperties": lambda device: {
        "name": b"Emulated GPU",
        "major": 7,
        "minor": 5,
        "totalGlobalMem": TOTAL_MEMORY,
    },
    "driverGetVersion": lambda: 13000,
    "runtimeGetVersion": lambda: 13000,
    "memGetInfo": lambda: (TOTAL_MEMORY - machine.used, TOTAL_MEMORY),
    "memoryTypeHost": 1,
    "pointerGetAttributes": lambda ptr: SimpleNamespace(type=int(machine.is_pinned(ptr))),
    "deviceSynchronize": lambda: Device().synchronize(),
}


class Device:
    id, compute_capability, attributes = 0, "75", _ATTRIBUTES
    mem_info = property(lambda self: RUNTIME["memGetInfo"]())

    def __init__(self, device=None):
        assert device in (None, 0), "there is one GPU"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    def use(self):
        return self

    def synchronize(self):
        machine.wait_for(Counter({queue: queue.clock[queue] for queue in Stream._queues}))


class Stream:
    _queues = [machine.default_queue]  # noqa: RUF012

    def __init__(self, null=False, non_blocking=False, ptds=False, priority=None):
        # A blocking stream takes turns with the default one.
        self._queue = Queue() if non_blocking else machine.default_queue
        if non_blocking:
            self._queues.append(self._queue)
        self.ptr = id(self) if non_blocking else 0

    def __enter__(self):
        machine.streams.append(self)
        return self

    def __exit__(self, *_):
        machine.streams.pop()

    def use(self):
        machine.streams[-1:] = [self]
        return self

    def synchronize(self):
        machine.wait_for(self._queue.clock)

    def record(self, event=None):
        event = event or Event()
        event.record(self)
        return event

    def wait_event(self, event):
        self._queue.clock |= event._clock


Stream.null = Stream(null=True)


def get_current_stream(device_id=-1):
    return machine.streams[-1] if machine.streams else Stream.null


class Event:
    def __init__(self, block=False, disable_timing=False, interprocess=False):
        self._clock, self._timed, self._time = Counter(), not disable_timing, None

    def record(self, stream=None):
        self._clock = (stream or get_current_stream())._queue.clock.copy()
        self._time = perf_counter() if self._timed else None

    def synchronize(self):
        machine.wait_for(self._clock, counted_as="event_waits")


def get_elapsed_time(start_event, end_event):
    return 1e3 * (end_event._time - start_event._time)


def alloc_pinned_memory(size):
    machine.require_present()
    machine.counts["pinned_allocations"] += 1
    memory = np.empty(size, np.uint8)
    machine.pinned[memory.ctypes.data] = size
    weakref.finalize(memory, machine.pinned.pop, memory.ctypes.data)
    return memory


def empty_pinned(shape, dtype=float, order="C"):
    n_bytes = math.prod(np.atleast_1d(shape).tolist()) * np.dtype(dtype).itemsize
    return np.ndarray(shape, dtype, alloc_pinned_memory(n_bytes), order=order)


class MemoryPool:
    """Freed memory goes straight back, so the pool keeps no free blocks."""

    def used_bytes(self):
        return machine.used

    total_bytes = used_bytes

    def free_bytes(self):
        return 0

    def free_all_blocks(self, stream=None):
        pass

    def set_limit(self, size=None, fraction=None):
        machine.limit = int(fraction * TOTAL_MEMORY if size is None else size)

    def get_limit(self):
        return machine.limit


def get_allocator():
    return machine.allocator


def set_allocator(allocator=None):
    machine.allocator = allocator


class RawModule:
    def __init__(self, code=None, *, options=()):
        self._code = code

    def get_function(self, name):
        machine.require_present()
        return _Kernel(emulator.load(self._code), name)


class _Kernel:
    max_threads_per_block = _ATTRIBUTES["MaxThreadsPerBlock"]
    shared_size_bytes = 0  # the emulator cannot tell whose the static arrays are

    def __init__(self, module, name):
        self._module, self.name = module, name
        self.max_dynamic_shared_size_bytes = _ATTRIBUTES["MaxSharedMemoryPerBlock"]

    def __call__(self, grid, block, args, *, shared_mem=0):
        machine.require_present()
        allowed = min(
            self.max_dynamic_shared_size_bytes, _ATTRIBUTES["MaxSharedMemoryPerBlockOptin"]
        )
        if shared_mem > allowed or 0 in (*grid, *block):
            raise RuntimeError("CUDA_ERROR_INVALID_VALUE: invalid argument")
        values = [
            unwrap(x) if isinstance(x, ndarray | np.ndarray) else np.array(x)[()] for x in args
        ]
        machine.counts["launches"] += 1
        counting = machine.traffic is not None
        traffic = self._module.run(
            self.name, grid, block, values, shared_mem, machine.order, counting, machine.finds_races
        )
        if counting:
            machine.traffic.append((self.name, traffic))
