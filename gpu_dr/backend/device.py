"""Choosing the device, and the memory budget that goes with it."""

import functools
import math
import numbers
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from gpu_dr.backend import cuda, tuning
from gpu_dr.backend.arrays import Array, gpu_module, to_gpu, to_host
from gpu_dr.backend.memory import format_bytes, free_host_memory
from gpu_dr.backend.threads import map_parallel
from gpu_dr.errors import DeviceError, InputError, MemoryLimitError

_SHARE_OF_FREE_MEMORY = 0.8
_LOOKS_A_SECOND = 20
_LEAST_SPARE = 1 / 16  # of a GPU's budget: what large arrays must leave for the work on them


@dataclass(frozen=True)
class Device:
    """Where a job runs, why there, and how many bytes it may allocate."""

    name: Literal["cpu", "cuda"]
    memory_limit: int
    reason: str = ""
    _used_before: int = field(default=0, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        if self.is_gpu:
            object.__setattr__(self, "_used_before", cuda.used_memory())

    @property
    def used(self) -> int:
        """The bytes of the budget that arrays hold. Only a GPU's pool can tell: 0 on the CPU."""
        return max(0, cuda.used_memory() - self._used_before) if self.is_gpu else 0

    @property
    def spare(self) -> int:
        """What is left of the budget, to size the next step by."""
        return max(self.memory_limit - self.used, math.ceil(_LEAST_SPARE * self.memory_limit))

    @property
    def is_gpu(self) -> bool:
        return self.name == "cuda"

    @property
    def sizes(self) -> tuning.Sizes:
        return tuning.ON_GPU if self.is_gpu else tuning.ON_CPU

    def map[Item, Result](
        self, function: Callable[[Item], Result], items: Iterable[Item]
    ) -> list[Result]:
        """Side by side on the CPU's cores, and in turn on a GPU, which each call fills."""
        return list(map(function, items)) if self.is_gpu else map_parallel(function, items)

    @property
    def xp(self) -> Any:
        return gpu_module() if self.is_gpu else np

    def put(self, array: Array, dtype: Any = None) -> Array:
        """`array` on this device, copied only if it must be."""
        return to_gpu(array, dtype) if self.is_gpu else np.asarray(to_host(array), dtype=dtype)

    def require(self, n_bytes: float, job: str, remedy: str = "use fewer snapshots") -> None:
        """Refuse a job that cannot fit, before it starts."""
        n_bytes /= 1 - _LEAST_SPARE * self.is_gpu
        if n_bytes > self.memory_limit:
            raise MemoryLimitError(
                f"{job} needs {format_bytes(n_bytes)} ({math.ceil(n_bytes):,} bytes), but the "
                f"budget on the {'GPU' if self.is_gpu else 'CPU'} is "
                f"{format_bytes(self.memory_limit)}. Raise memory_limit or {remedy}."
            )


def select_device(
    device: str = "auto", memory_limit: float | None = None, *, small: bool = False
) -> Device:
    """A `small` job is over on the CPU before a GPU has started, so "auto" leaves it there."""
    if device not in ("auto", "cpu", "cuda"):
        raise InputError(f'device must be "auto", "cpu" or "cuda", not {device!r}.')
    if memory_limit is not None and not (
        isinstance(memory_limit, numbers.Real) and 0 < memory_limit < math.inf
    ):
        raise InputError(f"memory_limit must be a positive number of bytes, not {memory_limit!r}.")
    if small and device == "auto":
        return replace(select_device("cpu", memory_limit), reason="the job is small")
    obstacle = "it was requested" if device == "cpu" else cuda.obstacle()
    if obstacle is None:
        free = cuda.free_memory() * _SHARE_OF_FREE_MEMORY
        return Device("cuda", int(min(memory_limit or free, free)), "a usable GPU was found")
    if device == "cuda":
        raise DeviceError(f'CUDA cannot be used: {obstacle}. Use device="cpu", or fix that.')
    if device == "auto":
        cuda.explain_fallback(obstacle)
    return Device(
        "cpu",
        int(
            memory_limit
            or _free_lately(int(time.monotonic() * _LOOKS_A_SECOND)) * _SHARE_OF_FREE_MEMORY
        ),
        obstacle,
    )


@functools.lru_cache(maxsize=1)
def _free_lately(_: int) -> int:
    """Asking the system takes longer than a small job."""
    return free_host_memory()
