"""When each stage ran: by the host's clock, or by CUDA events once a GPU is in use."""

import sys
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from time import perf_counter
from types import ModuleType
from typing import Any

from gpu_dr.backend import cuda
from gpu_dr.backend.stages import Stage, listening


@dataclass
class Span:
    """One run of a stage. `path` names the stages around it, and then itself."""

    stage: Stage
    path: tuple[str, ...]
    thread: int
    start: float = 0
    end: float = 0

    @property
    def seconds(self) -> float:
        return self.end - self.start


def gpu_in_use() -> ModuleType | None:
    """CuPy, if it has been imported and sees a GPU. A job on the CPU never starts CUDA."""
    cupy = sys.modules.get("cupy")
    return cupy if cupy is not None and cuda.driver_obstacle() is None else None


class Timeline:
    """A listener that keeps a `Span` for each stage, in the order in which they started."""

    def __init__(self) -> None:
        self.spans: list[Span] = []
        self.is_closed = False
        self._running: dict[Stage, Span] = {}
        self._origins: dict[int, tuple[Any, float]] = {}  # by GPU: an event, and its host time
        self._events: list[tuple[Span, str, Any, int]] = []

    def started(self, stage: Stage) -> None:
        thread = threading.get_ident()
        around = [span.path for span in list(self._running.values()) if span.thread == thread]
        span = Span(stage, (*(around[-1] if around else ()), stage.name), thread)
        self.spans.append(span)
        self._running[stage] = span
        self._mark(span, "start")

    def finished(self, stage: Stage) -> None:
        self._mark(self._running.pop(stage), "end")

    def seconds(self, depth: int = 0) -> dict[str, float]:
        """The total time under each name, of the stages that lie inside `depth` others."""
        totals: dict[str, float] = defaultdict(float)
        for span in self.spans:
            if len(span.path) == depth + 1:
                totals[span.stage.name] += span.seconds
        return dict(totals)

    def close(self) -> None:
        """Wait for the GPU and take its times. Nothing waits earlier, so overlaps are kept."""
        now = perf_counter()
        for span in self._running.values():  # in a generator that was left unfinished
            span.end = now
        for span, edge, event, gpu in self._events:
            origin, host_time = self._origins[gpu]
            event.synchronize()
            milliseconds = sys.modules["cupy"].cuda.get_elapsed_time(origin, event)
            setattr(span, edge, host_time + milliseconds / 1e3)
        self._events.clear()
        self.is_closed = True

    def _mark(self, span: Span, edge: str) -> None:
        if cupy := gpu_in_use():
            stream, gpu = cupy.cuda.get_current_stream(), cupy.cuda.runtime.getDevice()
            if gpu not in self._origins:
                origin = stream.record(cupy.cuda.Event())
                origin.synchronize()
                self._origins[gpu] = origin, perf_counter()
            self._events.append((span, edge, stream.record(cupy.cuda.Event()), gpu))
        setattr(span, edge, perf_counter())


@contextmanager
def timing_stages() -> Iterator[Timeline]:
    """Record the stages that run inside; read the timeline after the block has ended."""
    timeline = Timeline()
    try:
        with listening(timeline):
            yield timeline
    finally:
        timeline.close()
