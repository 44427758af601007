"""Named stages of a job: NVTX ranges, and progress for whoever listens."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Literal, Protocol

from gpu_dr.errors import MemoryLimitError

_HAS_NVTX = sys.platform != "darwin"  # macOS has no CUDA, and no wheel of nvtx
if _HAS_NVTX:
    import nvtx


@dataclass(eq=False)
class Stage:
    """One running step. `total` and `done` count whatever the step iterates over."""

    name: str
    total: float | None = None
    done: float = 0
    bytes_read: int = 0
    bytes_moved: int = 0
    flops: float = 0


class Listener(Protocol):
    def started(self, stage: Stage) -> None: ...
    def finished(self, stage: Stage) -> None: ...


_listeners: ContextVar[tuple[Listener, ...]] = ContextVar("listeners", default=())


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    token = _listeners.set((*_listeners.get(), listener))
    try:
        yield
    finally:
        _listeners.reset(token)


@contextmanager
def stage(name: str, total: float | None = None, flops: float = 0) -> Iterator[Stage]:
    """Mark a step; advance it with `running.done += n`."""
    running = Stage(name, total, flops=flops)
    listeners = _listeners.get()
    for listener in listeners:
        listener.started(running)
    try:
        with nvtx.annotate(name, domain="gpu_dr") if _HAS_NVTX else nullcontext():
            yield running
    except MemoryError as error:
        if not type(error).__module__.startswith("cupy"):
            raise
        raise MemoryLimitError(
            f'The GPU ran out of memory in "{name}". {error} If another program has taken some, '
            'free it or lower memory_limit; or use device="cpu".'
        ) from error
    finally:
        for listener in listeners:
            listener.finished(running)


_choices: ContextVar[dict[str, list[str]] | None] = ContextVar("choices", default=None)


def chose(what: Literal["route", "solver"], name: str) -> None:
    """Say which of several ways an op has taken, for the model that is being fitted."""
    if (choices := _choices.get()) is not None and name not in choices[what]:
        choices[what].append(name)


@contextmanager
def recording_choices() -> Iterator[dict[str, list[str]]]:
    choices: dict[str, list[str]] = {"route": [], "solver": []}
    token = _choices.set(choices)
    try:
        yield choices
    finally:
        _choices.reset(token)
