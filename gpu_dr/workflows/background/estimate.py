"""What every method leaves behind: a way to tell the background of a block of frames."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np

from gpu_dr.backend.arrays import Array, is_on_gpu
from gpu_dr.backend.device import Device
from gpu_dr.backend.threads import spans
from gpu_dr.workflows.background.rank import ModeChoice

Light: TypeAlias = Callable[[slice], Array]  # pixels -> a new (frames, pixels) array of floats
_CPU_TILE, _GPU_TILE = 2**14, 2**20


def tiles(block: Array) -> list[slice]:
    """Ranges of pixels that stay in the cache. Fixed, so that rounding is the same in any block."""
    return spans(block.shape[1], _GPU_TILE if is_on_gpu(block) else _CPU_TILE)


@dataclass(eq=False, kw_only=True)
class Estimate(ABC):
    """The background of one laser over one stretch of a recording."""

    kinds: ClassVar[dict[str, type["Estimate"]]] = {}
    choice: ModeChoice | None = None

    def __init_subclass__(cls) -> None:
        Estimate.kinds[cls.__name__] = cls

    @abstractmethod
    def light(self, block: Array) -> Light:
        """The background of these flattened frames."""

    def on(self, device: Device) -> Self:
        """A copy whose arrays lie on the device."""
        arrays = {k: v for k, v in vars(self).items() if isinstance(v, np.ndarray) or is_on_gpu(v)}
        return replace(self, **{name: device.put(array) for name, array in arrays.items()})

    def state(self) -> dict[str, Any]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return values | {"kind": type(self).__name__, "choice": self.choice and vars(self.choice)}

    @staticmethod
    def from_state(state: dict[str, Any]) -> "Estimate":
        values = state | {"choice": state["choice"] and ModeChoice(**state["choice"])}
        return Estimate.kinds[values.pop("kind")].restored(values)

    @classmethod
    def restored(cls, values: dict[str, Any]) -> Self:
        return cls(**values)


@dataclass(eq=False, kw_only=True)
class Modes(Estimate):
    """A background that is a sum of fixed images, with strengths found from each frame."""

    modes: Array  # (modes, pixels)

    @abstractmethod
    def strengths(self, block: Array) -> Array:
        """`(frames, modes)`."""

    def light(self, block: Array) -> Light:
        strengths = self.strengths(block).astype(self.modes.dtype)
        if len(self.modes) == 1:
            return lambda pixels: strengths * self.modes[:, pixels]
        return lambda pixels: frame_by_frame(strengths, self.modes[:, pixels])


def frame_by_frame(rows: Array, matrix: Array) -> Array:
    """`rows @ matrix`. On the CPU a row is rounded the same whatever rows come with it."""
    if is_on_gpu(rows):
        return rows @ matrix
    return np.matmul(rows[:, None], matrix)[:, 0]
