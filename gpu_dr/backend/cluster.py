"""A Dask cluster, as a place to run the parts of a pass."""

import pickle
import sys
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from itertools import accumulate, islice, pairwise
from typing import Any

from gpu_dr.backend import cuda
from gpu_dr.errors import DeviceError, InputError

_PATIENCE_SECONDS = 30
_USUAL_MEMORY = 2**33  # of a worker that has no limit
_TASKS_A_THREAD = 4
_SENT_WITH_EACH_TASK = 2**18  # bytes


class Cluster:
    """A connection to the workers of a Dask scheduler.

    It pickles as None, so a worker that is sent a stack works on that alone.
    """

    def __init__(self, client: Any) -> None:
        self.client = client
        self._with_gpus: set[str] = set()
        try:
            client.wait_for_workers(1, timeout=_PATIENCE_SECONDS)
        except TimeoutError as error:
            raise DeviceError(
                "The scheduler has no workers. Start some with `dask worker`."
            ) from error

    @property
    def threads(self) -> int:
        """Of the workers that there are now, as a queue may start more at any time."""
        return max(1, sum(self.client.nthreads().values()))

    def each_can_hold(self, n_bytes: float) -> bool:
        """Whether every worker has room for this, beside its share of the data."""
        workers = self.client.scheduler_info(n_workers=-1)["workers"].values()
        return all(n_bytes <= (worker["memory_limit"] or _USUAL_MEMORY) / 8 for worker in workers)

    @property
    def is_open(self) -> bool:
        return self.client.status not in ("closing", "closed")

    @classmethod
    def at(cls, scheduler: Any) -> "Cluster":
        """From an address, a Dask cluster or a client."""
        try:
            from distributed import Client
        except ImportError as error:
            raise InputError('A scheduler needs Dask: pip install "dask[distributed]".') from error
        if isinstance(scheduler, Client):
            return cls(scheduler)
        try:
            return cls(Client(scheduler, timeout=10, set_as_default=False))
        except (OSError, ValueError) as error:
            raise DeviceError(
                f"No Dask scheduler answers at {scheduler} ({error}). "
                "Give the address that `dask scheduler` prints, such as tcp://node1:8786."
            ) from error

    @classmethod
    def current(cls) -> "Cluster | None":
        """The one that Dask itself would compute on."""
        try:
            return cls(sys.modules["distributed"].default_client())
        except (KeyError, ValueError):
            return None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()

    def require_gpus(self) -> None:
        if new := self.client.nthreads().keys() - self._with_gpus:
            for worker, obstacle in self.client.run(_gpu_obstacle, workers=list(new)).items():
                if obstacle:
                    raise DeviceError(
                        f"The worker at {worker} cannot use CUDA: {obstacle}. "
                        'Start the workers with `dask cuda worker`, or use device="cpu".'
                    )
            self._with_gpus |= new

    def persist(self, array: Any) -> Any:
        with _large_graphs():
            return self.client.persist(array)

    def blocks(self, rows: Any, ranges: Iterable[tuple[slice, slice]]) -> Iterator[Any]:
        """A future for each range of a Dask array. Chunks that workers hold are used in place."""
        from distributed import futures_of

        held = {future.key: future for future in futures_of(rows)}
        places = [
            {ends: i for i, ends in enumerate(pairwise(accumulate(sizes, initial=0)))}
            for sizes in rows.chunks
        ]
        for both in ranges:
            index = (at.get((cut.start, cut.stop)) for at, cut in zip(places, both, strict=True))
            chunk = held.get((rows.name, *index))
            with _large_graphs():
                chunk = chunk or self.client.compute(rows[both])
            yield chunk

    def map(
        self, function: Callable[..., Any], arguments: Iterator[tuple[Any, ...]], at_once: int = 1
    ) -> Generator[Any, None, None]:
        """Results in order, fetched `at_once`. Dask repeats whatever a lost worker held."""
        from distributed import KilledWorker
        from distributed.protocol.pickle import dumps

        most, pending = _TASKS_A_THREAD * self.threads, deque[Any]()
        shared: Any = dumps(function)
        if len(shared) > _SENT_WITH_EACH_TASK:  # else fetching it would take longer than copies
            with _large_graphs():
                shared = self.client.submit(bytes, shared, pure=False)
        try:
            while True:
                if batch := list(islice(arguments, max(most, 2 * at_once) - len(pending))):
                    columns = zip(*((shared, *each) for each in batch), strict=True)
                    pending.extend(self.client.map(_call, *columns, pure=False))
                if not pending:
                    return
                due = [pending.popleft() for _ in range(min(at_once, len(pending)))]
                yield from self.client.gather(due)
        except KilledWorker as error:
            raise DeviceError(
                "Several workers died on the same block, most likely for lack of memory. "
                "Give them more, or lower memory_limit, which makes the blocks smaller."
            ) from error
        finally:
            if pending:
                self.client.cancel(list(pending))


def _gpu_obstacle() -> str | None:
    return cuda.obstacle()


def _call(pickled_function: bytes, *arguments: Any) -> Any:
    return pickle.loads(pickled_function)(*arguments)


@contextmanager
def _large_graphs() -> Iterator[None]:
    """Operands travel in the graph on purpose: scattered data is lost with its worker."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        yield
