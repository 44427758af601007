"""What every method leaves behind: a way to tell the background of a block of frames."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Self

import numpy as np

from gpu_dr.backend.arrays import Array, is_on_gpu
from gpu_dr.backend.device import Device
from gpu_dr.background.mode_sums import store_less_modes
from gpu_dr.background.rank import ModeChoice
from gpu_dr.io.stored.state_check import Numbers, check_state, require

_CHOICE = {"count": int, "singular_values": Numbers("f", "values"), "reason": str}


@dataclass(eq=False, kw_only=True)
class Estimate(ABC):
    """The background of one laser over one stretch of a recording."""

    kinds: ClassVar[dict[str, type["Estimate"]]] = {}
    form: ClassVar[dict[str, Any]]  # of its state, for `check_state`
    choice: ModeChoice | None = None

    def __init_subclass__(cls) -> None:
        Estimate.kinds[cls.__name__] = cls

    @abstractmethod
    def separate(self, images: Array, out: Array, subtract: bool) -> None:
        """Write these flattened frames less their background, or else the background."""

    def on(self, device: Device) -> Self:
        """A copy whose arrays lie on the device."""
        arrays = {k: v for k, v in vars(self).items() if isinstance(v, np.ndarray) or is_on_gpu(v)}
        return replace(self, **{name: device.put(array) for name, array in arrays.items()})

    def state(self) -> dict[str, Any]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return values | {"kind": type(self).__name__, "choice": self.choice and vars(self.choice)}

    @staticmethod
    def from_state(state: dict[str, Any], n_pixels: int) -> "Estimate":
        kind = Estimate.kinds[state["kind"]]
        check_state(state, {"choice": (None, _CHOICE)} | kind.form, pixels=n_pixels)
        values = {name: value for name, value in state.items() if name != "kind"}
        choice = state["choice"] and ModeChoice(**state["choice"])
        return kind.restored(values | {"choice": choice}, n_pixels)

    @classmethod
    @abstractmethod
    def restored(cls, values: dict[str, Any], n_pixels: int) -> Self:
        """The estimate with these fields, after any check that `form` cannot make."""


@dataclass(eq=False, kw_only=True)
class Modes(Estimate):
    """A background that is a sum of fixed images, with strengths found from each frame."""

    modes: Array  # (modes, pixels)
    floor: float = -np.inf
    ceiling: float = np.inf

    @abstractmethod
    def strengths(self, images: Array) -> Array:
        """`(frames, modes)`."""

    def separate(self, images: Array, out: Array, subtract: bool) -> None:
        strengths, bounds = self.strengths(images), (self.floor, self.ceiling)
        store_less_modes(out, images if subtract else None, strengths, self.modes, bounds)

    @classmethod
    def restored(cls, values: dict[str, Any], n_pixels: int) -> Self:
        require(len(values["modes"]) and values["modes"].dtype in (np.float32, np.float64), "modes")
        floor, ceiling = float(values["floor"]), float(values["ceiling"])
        require(floor <= ceiling, "range")
        values["floor"], values["ceiling"] = floor, ceiling
        return cls(**values)
