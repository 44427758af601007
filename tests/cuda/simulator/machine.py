"""The state of the simulated GPU: its memory, the order of its streams, and what it has done.

All work is done at once, when it is queued. Vector clocks tell whether a real GPU, which may
start it much later, could have run it in another order.
"""

import bisect
import ctypes
import itertools
import mmap
import threading
from collections import Counter
from dataclasses import dataclass

import numpy as np
from xxhash import xxh3_64_intdigest

TOTAL_MEMORY = 2 * 10**9
DEFAULT_STREAM = 0
_UNSET = np.uint32(0x7FF77F7F)  # NaN in either precision, and far too large for an index


class Fault(AssertionError):
    """Something that a real GPU would refuse or get wrong, or that the simulator cannot do."""


def view(address, dtype, count=1):
    """The memory at an address as a NumPy array."""
    dtype = np.dtype(dtype)
    return np.frombuffer((ctypes.c_char * (count * dtype.itemsize)).from_address(address), dtype)


def scramble(address, n_bytes):
    view(address, np.uint32, n_bytes // 4)[:] = _UNSET
    view(address + n_bytes // 4 * 4, np.uint8, n_bytes % 4)[:] = 0x7F


class Heap:
    """Memory that was asked of the driver: on the device, or pinned on the host."""

    def __init__(self):
        self.blocks, self.used, self.capacity = {}, 0, TOTAL_MEMORY

    def allocate(self, n_bytes):
        """An address, or None if there is no room."""
        if self.used + n_bytes > self.capacity:
            return None
        block = np.frombuffer(mmap.mmap(-1, max(n_bytes, 1)), np.uint8)
        self.blocks[block.ctypes.data] = block
        self.used += block.size
        return block.ctypes.data

    def free(self, address):
        self.used -= self.blocks.pop(address).size

    def holds(self, address):
        return any(0 <= address - at < block.size for at, block in self.blocks.copy().items())


@dataclass
class Allocation:
    """The memory of one array within CuPy's pool, and the last work that used it."""

    start: int
    end: int
    stream: int = DEFAULT_STREAM
    tick: int = 0


@dataclass
class _HostCopy:
    """A copy from or to pinned memory, which goes on after its call has returned."""

    stream: int
    tick: int
    pinned: np.ndarray
    checksum: int
    arriving: np.ndarray | None


class Machine:
    """What tests can read and set. `reset` restores the settings.

    Attributes:
        counts: Launches, waits, transfers, their bytes, and arithmetic operations by type.
        launched: How often each kernel and library routine ran, by name.
        faults: What went wrong, even where the code under test caught CuPy's exception.
        peak: The most bytes that CuPy's pool has had in use.
        memory, pinned: Lower the `capacity` of either to make it run out.
        order: Of threads and blocks: "forward", "reversed" or "shuffled".
        from_source: Whether g++ compiles our kernels, to check their array indices.
        finds_races: Whether our kernels are watched for races in shared memory.
        traffic: A list here collects the name and the `Traffic` of each launch of ours.
        running_sums: Whether real matrix products add one term after another, and not as BLAS.
    """

    def __init__(self):
        self.lock = threading.RLock()
        self.memory, self.pinned = Heap(), Heap()
        self.objects = {}  # whatever a handle stands for
        self._handles = itertools.count(16)
        self._allocations = []  # by address
        self._clocks = {DEFAULT_STREAM: Counter()}  # how much of each stream's work comes first
        self._host_clock, self._host_copies = Counter(), []
        self.reset(present=False)

    def reset(self, present):
        self.present = present
        self.counts, self.launched, self.faults, self.peak = Counter(), Counter(), [], 0
        self.memory.capacity = self.pinned.capacity = TOTAL_MEMORY
        self.order, self.from_source, self.finds_races = "shuffled", False, False
        self.traffic, self.running_sums = None, True

    def raise_faults(self):
        if self.faults:
            raise self.faults[0]

    def hand_out(self, address, thing, dtype=np.uint64):
        """Write a new handle for `thing` to an address."""
        handle = view(address, dtype)[0] = next(self._handles)
        self.objects[handle] = thing
        return handle

    def note_allocation(self, start, n_bytes, stream):
        """The pool has handed out memory, which work in any stream may have used before."""
        with self.lock:
            first = bisect.bisect_right(self._allocations, start, key=lambda old: old.end)
            last = bisect.bisect_left(self._allocations, start + n_bytes, key=lambda old: old.start)
            replaced = self._allocations[first:last]
            self._allocations[first:last] = [Allocation(start, start + n_bytes)]
            self._use([*replaced, self._allocations[first]], stream)
            scramble(start, n_bytes)

    def allocation_at(self, address):
        at = bisect.bisect_right(self._allocations, address, key=lambda found: found.end)
        found = self._allocations[at] if at < len(self._allocations) else None
        return found if found and found.start <= address else None

    def device_array(self, address, dtype, count, stream):
        """Device memory as a NumPy array, for work in a stream."""
        if count == 0:
            return np.empty(0, dtype)
        allocation, n_bytes = self.allocation_at(address), count * np.dtype(dtype).itemsize
        if allocation is None or address + n_bytes > allocation.end:
            raise Fault(f"{n_bytes:,} bytes at {address:#x} do not lie within one device array.")
        self._use([allocation], stream)
        return view(address, dtype, count)

    def use_addresses(self, addresses, stream):
        """Work in a stream uses the arrays at these addresses. Other numbers are passed over."""
        self._use(filter(None, map(self.allocation_at, addresses)), stream)

    def _use(self, allocations, stream):
        stream, clock = self._queue(stream), self.clock(stream)
        clock[stream] += 1
        for allocation in allocations:
            if allocation.tick > clock[allocation.stream] and not self.is_finished(allocation):
                raise Fault("Two streams use an array with no event between them.")
            allocation.stream, allocation.tick = stream, clock[stream]

    def note_launch(self, name, **operations):
        self.launched[name] += 1
        self.counts.update(launches=1, **operations)

    def add_stream(self, handle):
        self._clocks[handle] = Counter()

    def _queue(self, stream):
        """A blocking stream takes turns with the default one, so it has no clock of its own."""
        return stream if stream in self._clocks else DEFAULT_STREAM

    def clock(self, stream):
        return self._clocks[self._queue(stream)]

    def is_finished(self, work):
        """Whether the host has waited for the last work on an allocation, or for a copy."""
        return work.tick <= self._host_clock[work.stream]

    def unfinished(self, clock):
        """The part of a clock that the host has not waited for."""
        return Counter({s: tick for s, tick in clock.items() if tick > self._host_clock[s]})

    def queue_after(self, stream, clock):
        """Further work in a stream waits for the work in `clock`."""
        stream = self._queue(stream)
        own = Counter({stream: self._clocks[stream][stream]})
        self._clocks[stream] = own | self.unfinished(self._clocks[stream] | clock)

    def start_host_copy(self, pinned, stream, arriving=None):
        """Until the host waits, it must not write to `pinned`, and finds nothing `arriving`."""
        if arriving is not None:
            arriving = arriving.copy()
            scramble(pinned.ctypes.data, pinned.nbytes)
        stream = self._queue(stream)
        tick, checksum = self.clock(stream)[stream], xxh3_64_intdigest(pinned)
        self._host_copies.append(_HostCopy(stream, tick, pinned, checksum, arriving))

    def wait_for(self, clock, counted_as):
        """The host waits until the work in `clock` is done."""
        self.counts[counted_as] += 1
        dict.update(self._host_clock, self.unfinished(clock))
        done = [copy for copy in self._host_copies if self.is_finished(copy)]
        self._host_copies = [copy for copy in self._host_copies if not self.is_finished(copy)]
        if any(xxh3_64_intdigest(copy.pinned) != copy.checksum for copy in done):
            raise Fault("Pinned memory was overwritten while it was being copied.")
        for copy in done:
            if copy.arriving is not None:
                copy.pinned[:] = copy.arriving

    def synchronize(self):
        everything = Counter({stream: clock[stream] for stream, clock in self._clocks.items()})
        self.wait_for(everything, "waits")
        for stream in everything.keys() - self.objects.keys() - {DEFAULT_STREAM}:
            del self._clocks[stream]  # it has been destroyed


machine = Machine()
