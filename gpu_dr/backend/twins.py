"""When a compiled CPU twin repays the wait for numba, and how its work is shared among cores."""

import importlib
import sys
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from gpu_dr.backend.device import Device
from gpu_dr.backend.threads import map_parallel, spans

_SECONDS_TO_START_NUMBA = 0.4
_BYTES_OF_NUMBA = 2**27
_SECONDS_TO_LOAD_A_TWIN = 0.01
_SECONDS_A_TASK = 1e-3
_ENOUGH_TASKS = 256
_LONGEST_TASK = 0.1  # seconds; Ctrl-C is heard only between tasks
_seconds_lost: defaultdict[str, float] = defaultdict(float)


def twin(name: str, seconds_saved: float, host: Device | None = None) -> Any:
    """The module `ops.cpu.<name>`, or None while doing without has cost less than loading it.

    The estimates add up over calls, so a loop of small calls also gets its twin in the end.
    numba is not started for a `host` whose budget is smaller than numba itself.
    """
    if host is not None and host.memory_limit < _BYTES_OF_NUMBA and "numba" not in sys.modules:
        return None
    _seconds_lost[name] += seconds_saved
    price = _SECONDS_TO_LOAD_A_TWIN if "numba" in sys.modules else _SECONDS_TO_START_NUMBA
    if _seconds_lost[name] < price:
        return None
    return importlib.import_module(f"gpu_dr.{name}_cpu")


def on_all_cores(function: Callable[[slice], Any], length: int, seconds: float) -> None:
    """Call `function` on slices that cover `range(length)`: about `seconds` of work in all."""
    n_tasks = int(min(seconds / _SECONDS_A_TASK, max(_ENOUGH_TASKS, seconds / _LONGEST_TASK)))
    if n_tasks > 1:
        map_parallel(function, spans(length, -(-length // n_tasks)))
    else:
        function(slice(0, length))
