"""When a compiled CPU twin repays the wait for numba, and how its work is shared among cores."""

import importlib
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from gpu_dr.backend import tuning
from gpu_dr.backend.device import Device
from gpu_dr.backend.threads import map_parallel, spans

_BYTES_OF_NUMBA = 2**27
_ENOUGH_TASKS = 256
_is_short = False


def twin(name: str, seconds_saved: float, host: Device | None = None, exact: bool = False) -> Any:
    """The compiled module `gpu_dr.<name>_cpu`, or None where it would save too little.

    That depends on the call alone, so a job gives the same bits whatever ran before it. An `exact`
    twin gives the bits of the plain code, and so may also serve whenever numba is running. None is
    started for a `host` whose budget is smaller than numba itself.
    """
    if host is not None and host.memory_limit < _BYTES_OF_NUMBA:
        return None
    price = tuning.START_OF_NUMBA if _is_short else tuning.WORTH_A_TWIN
    price = tuning.START_OF_NUMBA * ("numba" not in sys.modules) if exact else price
    return importlib.import_module(f"gpu_dr.{name}_cpu") if seconds_saved >= price else None


@contextmanager
def only_fit(n: int, n_bytes: int) -> Iterator[None]:
    """For a process that ends after one fit. If that is short, a call must repay numba alone."""
    global _is_short
    _is_short = n <= tuning.SHORT_FIT[0] and n_bytes <= tuning.SHORT_FIT[1]
    try:
        yield
    finally:
        _is_short = False


def on_all_cores(function: Callable[[slice], Any], length: int, seconds: float) -> None:
    """Call `function` on slices that cover `range(length)`: about `seconds` of work in all."""
    n_tasks = int(
        min(seconds / tuning.SHORTEST_TASK, max(_ENOUGH_TASKS, seconds / tuning.LONGEST_TASK))
    )
    if n_tasks > 1:
        map_parallel(function, spans(length, -(-length // n_tasks)))
    else:
        function(slice(0, length))
