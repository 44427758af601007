"""The state of the pretended GPU: its memory, the order of its streams, and counts of events."""

import threading
import weakref
from collections import Counter

from tests.cuda.standin.real import real

TOTAL_MEMORY = 2 * 10**9
_ALLOCATION_UNIT = 512


class StreamRace(AssertionError):
    """Work that a real GPU could run in the wrong order."""


class Queue:
    """One stream's vector clock: how much of each stream's work precedes its next."""

    def __init__(self):
        self.clock = Counter()


class Allocation:
    __slots__ = ("n_bytes", "owner", "queue", "tick")


def _owner_of(values):
    """The array that a view looks into."""
    while hasattr(values.base, "base"):
        values = values.base
    return values


class Machine:
    """`counts` tallies transfers, their bytes, syncs, launches and pinned allocations."""

    def __init__(self):
        self.lock = threading.RLock()
        self.default_queue = Queue()
        self.used = 0
        self._allocations = {}
        self.pinned = {}  # the size at each address
        self._host_clock = Counter()
        self._per_thread = threading.local()
        self.reset(present=False)

    def reset(self, present):
        self.present = present
        self.counts = Counter()
        self.order = "shuffled"
        self.finds_races = False
        self.traffic = None  # a list here collects (kernel name, traffic) for each launch
        self.limit = 0
        self.allocator = "the pool"
        self.peak = self.used
        self._copies_under_way = []

    @property
    def streams(self):
        """The streams that this thread has entered."""
        return self._per_thread.__dict__.setdefault("streams", [])

    @property
    def queue(self):
        return self.streams[-1]._queue if self.streams else self.default_queue

    def require_present(self):
        if not self.present:
            raise RuntimeError("There is no GPU outside the cuda runs of the device fixture.")

    def reserve(self, n_bytes):
        self.require_present()
        if self.used + n_bytes > (self.limit or TOTAL_MEMORY):
            raise real["cupy.cuda.memory"].OutOfMemoryError(n_bytes, self.used, self.limit)

    def allocation_of(self, values):
        """The allocation behind a NumPy array, charged to the pool when first seen."""
        values = _owner_of(values)
        key = id(values)
        with self.lock:
            if key not in self._allocations:
                allocation = Allocation()
                allocation.n_bytes = -(-values.nbytes // _ALLOCATION_UNIT) * _ALLOCATION_UNIT
                self.reserve(allocation.n_bytes)
                self.used += allocation.n_bytes
                self.peak = max(self.peak, self.used)
                allocation.owner = weakref.ref(values, lambda _: self._free(key))
                allocation.queue = None
                self._allocations[key] = allocation
                self.touch(allocation)  # pooled memory may still be in use by earlier work
            return self._allocations[key]

    def _free(self, key):
        with self.lock:
            self.used -= self._allocations.pop(key).n_bytes

    def touch(self, allocation, queue=None):
        """Note work on some memory, which must come after any other stream's work on it."""
        queue = queue or self.queue
        last = allocation.queue
        if last not in (queue, None) and allocation.tick > max(
            queue.clock[last], self._host_clock[last]
        ):
            raise StreamRace("Two streams use an array with no event between them.")
        with self.lock:
            queue.clock[queue] += 1
            allocation.queue, allocation.tick = queue, queue.clock[queue]

    def is_finished(self, allocation):
        """Whether the host has waited for all work on some memory."""
        return allocation.tick <= self._host_clock[allocation.queue]

    def is_pinned(self, address):
        return any(0 <= address - start < size for start, size in self.pinned.copy().items())

    def start_upload(self, source, queue):
        """Only a copy from pinned memory goes on after the call returns."""
        self.counts.update(uploads=1, uploaded_bytes=source.nbytes)
        if self.is_pinned(source.ctypes.data):
            self.counts["pinned_uploads"] += 1
            with self.lock:
                self._copies_under_way.append((queue, queue.clock[queue], source, source.tobytes()))

    def wait_for(self, clock, counted_as="syncs"):
        """The host waits until the work in `clock` is done."""
        with self.lock:
            self.counts[counted_as] += 1
            self._host_clock |= clock
            copies, self._copies_under_way = self._copies_under_way, []
            for copy in copies:
                queue, tick, source, content = copy
                if source.tobytes() != content:
                    raise StreamRace("Pinned memory was overwritten while it was being copied.")
                if tick > self._host_clock[queue]:
                    self._copies_under_way.append(copy)

    def synchronize(self):
        self.wait_for(self.queue.clock)


machine = Machine()
