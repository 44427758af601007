"""What a stack's values mean: its kind, coordinates, units and times."""

import json
from dataclasses import dataclass, replace
from typing import Any, Literal, Self, get_args

import numpy as np

type Kind = Literal["images", "pairs", "fields", "scalars", "rows"]
KINDS = get_args(Kind.__value__)
# The axes of a snapshot: c component, f the frames of a pair, z y x a grid, p points.
_LAYOUTS = {
    "images": ("yx",),
    "pairs": ("fyx",),
    "fields": ("cp", "cyx", "czyx"),
    "scalars": ("p", "yx", "zyx"),
}
AXIS_NAMES = {"t": "time", "c": "component", "f": "pulse", "p": "point", **{a: a for a in "zyx"}}
MOST_COMPONENTS = 3  # an unnamed axis of up to so many entries may as well hold components
JITTER = 0.05  # of a step: above the rounding of stored times, far below a dropped frame
_FARTHEST = 1e100  # leaves room for sums and differences


@dataclass(frozen=True, eq=False)
class Metadata:
    """What is known of a stack beside its values. None stands for unknown.

    `x`, `y` and `z` run along the axes of a grid, or hold a position for each point. `frames`,
    `times` and `run_numbers` have an entry a snapshot; without them, the snapshots are one run
    that is numbered from 0 and sampled every `dt`.
    """

    kind: Kind = "rows"
    x: np.ndarray | None = None
    y: np.ndarray | None = None
    dt: float | None = None
    components: tuple[str, ...] | None = None
    units: str | None = None
    length_units: str | None = None
    z: np.ndarray | None = None
    frames: np.ndarray | None = None
    times: np.ndarray | None = None
    run_numbers: np.ndarray | None = None  # places in `run_names`
    run_names: tuple[str, ...] | None = None

    @property
    def coordinates(self) -> dict[str, np.ndarray]:
        known = {"x": self.x, "y": self.y, "z": self.z}
        return {axis: values for axis, values in known.items() if values is not None}

    @property
    def timing(self) -> dict[str, np.ndarray]:
        """What differs from one evenly sampled run, by the names that it has in exports."""
        known = {
            "time": self.times,
            "snapshot_number": self.frames,
            "run_number": self.run_numbers,
        }
        return {name: values for name, values in known.items() if values is not None}

    def frames_of(self, n: int) -> np.ndarray:
        return np.arange(n) if self.frames is None else self.frames

    def times_of(self, n: int) -> np.ndarray | None:
        if self.times is not None or self.dt is None:
            return self.times
        return self.frames_of(n) * self.dt

    def runs_of(self, n: int) -> np.ndarray:
        return np.zeros(n, np.int64) if self.run_numbers is None else self.run_numbers

    def timeless(self, dt: float | None = None) -> Self:
        """For other snapshots on the same grid."""
        return replace(self, dt=dt, frames=None, times=None, run_numbers=None, run_names=None)

    def take(self, chosen: np.ndarray, n: int) -> Self:
        """For some of n snapshots, which keep their runs, numbers and times."""
        steps = np.diff(chosen)
        step = steps[0] if len(steps) else 1
        is_even = step > 0 and bool((steps == step).all())
        if is_even and step == 1 and not self.timing and not chosen[:1].any():
            return self
        times = self.times_of(n)
        times = None if times is None else times[chosen]
        runs = None if self.run_numbers is None else self.run_numbers[chosen]
        dt = float(step * self.dt) if self.dt is not None and is_even else None
        if dt is None and times is not None:
            dt = even_step(times)
        return replace(self, dt=dt, frames=self.frames_of(n)[chosen], times=times, run_numbers=runs)

    def sampled_every(self, dt: float) -> Self:
        """With this time between neighbouring snapshots, and more across gaps in the numbering."""
        steps = np.diff(self.frames if self.frames is not None else [])
        stride = steps[steps > 0].min() if (steps > 0).any() else 1
        times = None if stride == 1 or self.frames is None else self.frames * (dt / stride)
        return replace(self, dt=dt, times=times)

    def notes(self) -> dict[str, str | float]:
        """All but the arrays, in the plain terms that other programs show and `load` reads back."""
        known = {
            "kind": self.kind,
            "dt": self.dt and float(self.dt),
            "components": ",".join(self.components or ()),
            "units": self.units,
            "length_units": self.length_units,
            "run_names": self.run_names and json.dumps(self.run_names),
        }
        return {key: value for key, value in known.items() if value}


def axes_of(kind: str, shape: tuple[int, ...]) -> str:
    """The letters of the axes of a snapshot of this shape; none for plain rows."""
    return next((axes for axes in _LAYOUTS.get(kind, ()) if len(axes) == len(shape)), "")


def axis_names(kind: Kind, shape: tuple[int, ...]) -> tuple[str, ...]:
    """Of a whole stack whose snapshots have this shape."""
    if letters := axes_of(kind, shape) or "p" * (len(shape) == 1):
        return tuple(AXIS_NAMES[letter] for letter in f"t{letters}")
    return ("time", *(f"axis_{number + 1}" for number in range(len(shape))))


def component_names(metadata: Metadata, shape: tuple[int, ...]) -> tuple[str, ...]:
    """A name for each value at a node. Two or three unnamed components are u, v and w."""
    match axes_of(metadata.kind, shape)[:1]:
        case "f":
            return "frame A", "frame B"
        case "c" if metadata.components:
            return metadata.components
        case "c" if shape[0] in (2, 3):
            return tuple("uvw"[: shape[0]])
        case "c" if shape[0] > 1:
            return tuple(f"component {number + 1}" for number in range(shape[0]))
    return ("value",)


def kind_of(shape: tuple[int, ...], dtype: np.dtype) -> Kind:
    """What a bare array is taken for. Velocities have a sign, and a camera's counts have none."""
    if len(shape) < 3 or min(shape[-2:]) <= MOST_COMPONENTS:
        return "rows"
    if len(shape) == 3:
        return "images"
    if len(shape) == 4:
        return "pairs" if shape[1] == 2 and dtype.kind == "u" else "fields"
    return "fields" if len(shape) == 5 and shape[1] in (2, 3) else "rows"


def are_usable(numbers: Any) -> bool:
    """Finite, and not so large that arithmetic on them overflows."""
    return bool((np.abs(numbers) < np.float64(_FARTHEST)).all())


def usable_step(step: float) -> float | None:
    return float(step) if 0 < step < _FARTHEST else None


def even_step(times: np.ndarray) -> float | None:
    """None unless there are two or more times that rise in equal steps."""
    if len(times) < 2 or not are_usable(times):
        return None
    step = float(times[-1] - times[0]) / (len(times) - 1)
    even = step > 0 and np.abs(np.diff(times) - step).max() <= JITTER * step
    return float(f"{step:.12g}") if even else None


def at_times(metadata: Metadata, times: np.ndarray | None) -> Metadata:
    """With the times that a file states, and their step if it is even."""
    if times is None or not are_usable(times):
        return metadata
    dt = even_step(times) if len(times) > 1 else metadata.dt
    return replace(metadata, dt=dt, times=None if times[0] == 0 and dt else times)
