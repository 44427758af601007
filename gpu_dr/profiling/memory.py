"""The peak of the process's memory, and of the GPU's, while something runs."""

import re
import threading
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import psutil

from gpu_dr.profiling.timeline import gpu_in_use

_SAMPLE_SECONDS = 0.002


@dataclass
class Peak:
    """Bytes: the host's resident memory, and what CuPy's pool has handed out."""

    host: int = 0
    device: int = 0


class MemoryWatch:
    """Samples memory on a thread, and keeps the peak between `started(key)` and `finished(key)`.

    A spike between two samples is caught if it sets the process's high-water mark.
    """

    def __init__(self) -> None:
        self.peaks: dict[object, Peak] = {}
        self.device_at_start = 0
        self._marks: dict[object, int] = {}  # the high-water mark when each running key started
        self._process = psutil.Process()
        self._gpu: int | None = None
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        self._sampler = threading.Thread(target=self._keep_sampling, daemon=True)

    def __enter__(self) -> Self:
        if cupy := gpu_in_use():
            self.device_at_start = cupy.get_default_memory_pool().used_bytes()
        self._sampler.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._sampler.join()

    def started(self, key: object) -> None:
        self.peaks[key] = Peak()
        self._marks[key] = self._high_water_mark()
        self._sample_here()

    def finished(self, key: object) -> None:
        self._sample_here()
        if (mark := self._high_water_mark()) > self._marks.pop(key):
            with self._lock:
                self.peaks[key].host = max(self.peaks[key].host, mark)

    def _sample_here(self) -> None:
        if cupy := gpu_in_use():
            self._gpu = cupy.cuda.runtime.getDevice()  # each thread has its own current GPU
        self._sample()

    def _keep_sampling(self) -> None:
        while not self._stopping.wait(_SAMPLE_SECONDS):
            self._sample()

    def _sample(self) -> None:
        running = list(self._marks)
        host, device = self._process.memory_info().rss, 0
        if self._gpu is not None and (cupy := gpu_in_use()):
            with cupy.cuda.Device(self._gpu):
                device = cupy.get_default_memory_pool().used_bytes()
        with self._lock:
            for peak in map(self.peaks.__getitem__, running):
                peak.host, peak.device = max(peak.host, host), max(peak.device, device)

    def _high_water_mark(self) -> int:
        """From Linux or Windows; 0 elsewhere, where only the samples count."""
        with suppress(OSError):
            if found := re.search(rb"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_bytes()):
                return 1024 * int(found[1])
        return getattr(self._process.memory_info(), "peak_wset", 0)
