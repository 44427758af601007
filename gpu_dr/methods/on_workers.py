"""A fitted model on the workers of a cluster, each of which prepares its own copy once."""

import functools
import pickle
import secrets
import sys
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from gpu_dr.backend.arrays import Array
from gpu_dr.backend.device import Device
from gpu_dr.data.passes import Part, map_reduce
from gpu_dr.data.planner import cut
from gpu_dr.data.source import ArraySource
from gpu_dr.data.stack import Stack


class Travelling:
    """A model on its way to the workers, each of which unpickles it only once."""

    def __init__(self, model: Any) -> None:
        self.model, self._name = model, secrets.token_hex()
        self._first_use, self._is_ready = threading.Lock(), False

    @functools.cached_property
    def _pickled(self) -> bytes:
        return sys.modules.get("cloudpickle", pickle).dumps(self.model)  # as Dask would

    def __reduce__(self) -> tuple[Any, ...]:
        return _arrived, (self._name, self._pickled)

    def use[Result](self, job: Callable[[Any], Result]) -> Result:
        """The first job fills the model's caches, and the other threads wait for that."""
        with self._first_use:
            if not self._is_ready:
                result, self._is_ready = job(self.model), True
                return result
        return job(self.model)


_latest: dict[str, Travelling] = {}
_arriving = threading.Lock()


def _arrived(name: str, pickled: bytes) -> Travelling:
    with _arriving:
        if name not in _latest:
            _latest.clear()
            _latest[name] = Travelling(pickle.loads(pickled))
        return _latest[name]


def encode_on_workers(model: Any, stack: Stack, device: Device, notes: list[str]) -> np.ndarray:
    """Only coordinates, and the `notes` on repairs, come back."""
    found = []

    def keep(_: Part, result: tuple[np.ndarray, list[str]]) -> None:
        found.append(result[0])
        notes.extend(result[1])

    function = functools.partial(_encode_block, Travelling(model), stack.shape[1:])
    map_reduce("encode on workers", function, stack, cut(stack, device, "frames"), device, keep)
    return np.concatenate(found)


def _encode_block(
    travelling: Travelling, shape: tuple[int, ...], block: Array, _: Part
) -> tuple[np.ndarray, list[str]]:
    stack, notes = Stack(ArraySource(block.reshape(-1, *shape))), list[str]()
    return travelling.use(lambda model: model._encode(stack, notes)), notes


class DecodingAnywhere:
    """A model's decoding here, and that of its copy wherever this is sent."""

    def __init__(self, travelling: Travelling, n_rows: int, here: Any = None) -> None:
        self._travelling, self._n_rows, self._here = travelling, n_rows, here
        self.reads_all_snapshots = getattr(here, "reads_all_snapshots", False)

    def __reduce__(self) -> tuple[Any, ...]:
        return DecodingAnywhere, (self._travelling, self._n_rows)

    def __call__(self, z: np.ndarray, selves: np.ndarray | None) -> Array:
        if self._here is None:
            self._here = self._travelling.use(lambda model: model._synthesis(self._n_rows))
        return self._here(z, selves)
