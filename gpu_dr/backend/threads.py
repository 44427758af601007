"""Running work on all cores. Compiled loops release the GIL, so plain threads suffice."""

import functools
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any

from threadpoolctl import ThreadpoolController

_MOST_THREADS = 1024  # started only as they are needed
_thread = threading.local()
scratch = threading.local()  # what a worker keeps here is dropped when its job ends


def thread_count() -> int:
    """Cores to use: one inside a worker thread, and otherwise all."""
    return 1 if is_worker() else core_count()


def is_worker() -> bool:
    return getattr(_thread, "is_worker", False)


def core_count() -> int:
    """`GPU_DR_THREADS`, else all that are ours."""
    if requested := os.environ.get("GPU_DR_THREADS"):
        return max(1, int(requested))
    return _our_cores()


@functools.cache
def _our_cores() -> int:
    """joblib knows a container's quota as well as the affinity."""
    from joblib import cpu_count

    return int(cpu_count())


def _joining(as_worker: bool = True) -> Callable[[], None]:
    """What another thread calls first. CuPy keeps the current GPU and stream for each thread."""
    gpu_and_stream: tuple[Any, ...] = ()
    cupy = sys.modules.get("gpu_dr.backend.checked_cupy")  # loaded once a job has used a GPU
    if cupy is not None and cupy.is_available():
        gpu_and_stream = cupy.cuda.Device(), cupy.cuda.get_current_stream()

    def join() -> None:
        _thread.is_worker = as_worker
        for current in gpu_and_stream:
            current.use()

    return join


def with_all_cores[Result](function: Callable[[], Result]) -> Result:
    """For a worker that the others wait for, and that may therefore use their cores."""
    with ThreadPoolExecutor(1, initializer=_joining(as_worker=False)) as fresh:
        return fresh.submit(function).result()


@functools.cache
def _standing_pool(process: int) -> ThreadPoolExecutor:
    """Starting threads takes as long as a short job. A forked process has none of its parent's."""
    return ThreadPoolExecutor(_MOST_THREADS, "gpu_dr")


@contextmanager
def on_one_core() -> Iterator[None]:
    """For work on a thread that is not our own, while the other cores are busy."""
    before, _thread.is_worker = is_worker(), True
    try:
        with single_threaded_blas():
            yield
    finally:
        _thread.is_worker = before


def map_ahead[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], workers: int | None = None
) -> Iterator[Result]:
    """Results in order, computed on threads at most `workers + 1` items ahead of the consumer."""
    workers = workers or thread_count()
    pending: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(workers, initializer=_joining())
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def map_parallel[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> list[Result]:
    """All results in order, one item to a core at a time."""
    items = list(items)
    workers = min(thread_count(), len(items))
    if workers <= 1:
        return [function(item) for item in items]
    results: list[Any] = [None] * len(items)
    waiting, become_worker = deque(enumerate(items)), _joining()

    def work() -> None:
        try:
            while (taken := _first_of(waiting)) is not None:
                results[taken[0]] = function(taken[1])
        finally:
            waiting.clear()  # after an error, the others stop too

    def assist() -> None:
        become_worker()
        try:
            work()
        finally:
            vars(scratch).clear()

    with on_one_core():
        others = [_standing_pool(os.getpid()).submit(assist) for _ in range(workers - 1)]
        try:
            work()
        finally:
            started = [other for other in others if not other.cancel()]
            wait(started)
    for other in started:
        other.result()
    return results


def _first_of[Item](waiting: deque[Item]) -> Item | None:
    try:
        return waiting.popleft()
    except IndexError:
        return None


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
