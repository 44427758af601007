"""Running work on all cores. Compiled loops release the GIL, so plain threads suffice."""

import functools
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

import psutil
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")
_thread = threading.local()


def thread_count() -> int:
    """Cores to use: `GPU_DR_THREADS`, else all that are ours. One inside a worker thread."""
    if getattr(_thread, "is_worker", False):
        return 1
    if requested := os.environ.get("GPU_DR_THREADS"):
        return max(1, int(requested))
    process = psutil.Process()
    return len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else os.cpu_count() or 1


def _pool(workers: int) -> ThreadPoolExecutor:
    """Its threads take over the caller's GPU and stream, which CuPy keeps for each thread."""
    gpu_and_stream: tuple[Any, ...] = ()
    cupy = sys.modules.get("gpu_dr.backend.checked_cupy")  # loaded once a job has used a GPU
    if cupy is not None and cupy.is_available():
        gpu_and_stream = cupy.cuda.Device(), cupy.cuda.get_current_stream()

    def become_worker() -> None:
        _thread.is_worker = True
        for current in gpu_and_stream:
            current.use()

    return ThreadPoolExecutor(workers, initializer=become_worker)


@contextmanager
def on_one_core() -> Iterator[None]:
    """For work on a thread of somebody else's pool."""
    before, _thread.is_worker = getattr(_thread, "is_worker", False), True
    try:
        with single_threaded_blas():
            yield
    finally:
        _thread.is_worker = before


def map_ahead(
    function: Callable[[Item], Result], items: Iterable[Item], workers: int | None = None
) -> Iterator[Result]:
    """Results in order, computed on threads at most `workers + 1` items ahead of the consumer."""
    workers = workers or thread_count()
    pending: deque[Future[Result]] = deque()
    pool = _pool(workers)
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def map_parallel(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """All results in order, one item to a core at a time."""
    items = list(items)
    workers = min(thread_count(), len(items))
    if workers <= 1:
        return [function(item) for item in items]
    pool = _pool(workers)
    try:
        with single_threaded_blas():
            return list(pool.map(function, items))
    finally:
        pool.shutdown(cancel_futures=True)


def spans(length: int, step: int) -> list[slice]:
    """`range(length)` cut into slices of `step`."""
    step = max(1, int(step))
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


def even_spans(length: int, most: int) -> list[slice]:
    """As few slices of at most `most` as cover `range(length)`, of nearly equal size."""
    return spans(length, -(-length // -(-length // max(1, most))))


@functools.cache
def _blas() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (its BLAS must be loaded to be found)

    return ThreadpoolController().select(user_api="blas")


class _SharedBlasLimit:
    """The limit is global to the process, so overlapping users share one."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if self._users == 0:
                self._limit = _blas().limit(limits=1)
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if self._users == 0:
                    self._limit.restore_original_limits()


single_threaded_blas = _SharedBlasLimit()
