"""What a stack's values mean: its kind, grid, units and times."""

from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np

_JITTER = 0.05  # of a step: above the rounding of stored times, far below a dropped frame
_FARTHEST = 1e100  # leaves room for sums and differences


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
    even = step > 0 and np.abs(np.diff(times) - step).max() <= _JITTER * step
    return float(f"{step:.12g}") if even else None


type Kind = Literal["images", "pairs", "fields", "rows"]


KINDS = get_args(Kind.__value__)


@dataclass(frozen=True, eq=False)
class Metadata:
    """What is known of a stack beside its values. None stands for unknown."""

    kind: Kind = "rows"
    x: np.ndarray | None = None
    y: np.ndarray | None = None
    dt: float | None = None
    components: tuple[str, ...] | None = None
    units: str | None = None
    length_units: str | None = None


def kind_of(shape: tuple[int, ...]) -> Kind:
    """What an array of this shape is taken for when nothing says otherwise."""
    return "images" if len(shape) == 3 else "fields" if len(shape) == 4 else "rows"


_AXES = {
    "images": ("y", "x"),
    "pairs": ("pulse", "y", "x"),
    "fields": ("component", "y", "x"),
    "rows": ("point",),
}


def axis_names(kind: Kind, n_axes: int) -> tuple[str, ...]:
    if len(_AXES[kind]) == n_axes - 1:
        return ("time", *_AXES[kind])
    return ("time", *(f"axis_{number}" for number in range(1, n_axes)))


def notes(metadata: Metadata) -> dict[str, str | float]:
    """All that is known beside the grid."""
    known = {
        "kind": metadata.kind,
        "dt": metadata.dt and float(metadata.dt),
        "components": ",".join(metadata.components or ()),
        "units": metadata.units,
        "length_units": metadata.length_units,
    }
    return {key: value for key, value in known.items() if value}
