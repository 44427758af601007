"""What the files leave unsaid, and the parts of them to use, applied as lazy views."""

import math
import numbers
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gpu_dr.backend.arrays import working_dtype
from gpu_dr.data.grid import Grid
from gpu_dr.data.source import WrappingSource
from gpu_dr.data.stack import Stack
from gpu_dr.data.views import ChosenPoints, Reshaped, Weighted
from gpu_dr.errors import InputError
from gpu_dr.io.formats import suffix_of
from gpu_dr.io.recording.opener import Opener

type Frames = slice | str | Sequence[int] | np.ndarray
type Crop = str | Sequence[slice | tuple[int, int]]
type Mask = str | os.PathLike[str] | np.ndarray


def with_components(stack: Stack, components: str | Sequence[str]) -> Stack:
    """Choose components by name, or name those that the file leaves unnamed."""
    if isinstance(components, str):
        components = components.split(",") if "," in components else list(components)
    wanted = tuple(name.strip().lower() for name in components)
    if not wanted or len(set(wanted)) < len(wanted):
        raise InputError(f'components must name each one once, as in "uv", not {components!r}.')
    if stack.kind in ("images", "scalars") and len(wanted) == 1:
        stack = Stack(Reshaped(stack.source, (len(stack), 1, *stack.shape[1:])), stack.metadata)
    elif (
        stack.kind == "rows"
        and stack.ndim > 2
        and len(wanted) <= stack.shape[-1] <= 3 < stack.shape[1]
    ):
        stack = _choose_points(stack, np.moveaxis(_positions(stack), -1, 0))
    elif stack.kind in ("images", "scalars") or not 2 < stack.ndim < 6:
        raise InputError(
            f"components applies to vector fields, but these have shape {stack.shape}. "
            "Say which axis holds them with axes."
        )
    count = stack.shape[1]
    held = [name.lower() for name in stack.metadata.components or "uvw"[: count * (count <= 3)]]
    if set(wanted) <= set(held):
        if list(wanted) != held:
            stack = _choose_points(stack, _positions(stack)[[held.index(n) for n in wanted]])
    elif len(wanted) != count:
        raise InputError(
            f"components asks for {', '.join(wanted)}, but the data has {count} "
            f"({', '.join(held) or 'unnamed'}). Choose among these, or name all {count}."
        )
    return Stack(stack.source, replace(stack.metadata, kind="fields", components=wanted))


def with_dt(stack: Stack, dt: float) -> Stack:
    if not (isinstance(dt, numbers.Real) and 0 < dt < math.inf):
        raise InputError(f"dt must be a positive time between snapshots, not {dt!r}.")
    return Stack(stack.source, stack.metadata.sampled_every(float(dt)))


def with_units(name: str, stack: Stack, units: str) -> Stack:
    if not (isinstance(units, str) and units.strip()):
        raise InputError(f'{name} must be text, such as "m/s" or "mm", not {units!r}.')
    return Stack(stack.source, replace(stack.metadata, **{name: units.strip()}))  # type: ignore[arg-type]


def scaled(stack: Stack, scale: float) -> Stack:
    if not (isinstance(scale, numbers.Real) and 0 < abs(scale) < math.inf):
        raise InputError(f"scale must be a finite number other than 0, not {scale!r}.")
    factor = np.array(scale, working_dtype(stack.dtype))
    return Stack(Weighted(stack.source, factor), replace(stack.metadata, units=None))


def flipped(stack: Stack) -> Stack:
    """Mirrored top to bottom within the same range of y. In a field, v changes sign."""
    grid, y = _require_grid(stack, "flip_y"), stack.y
    if grid.kind == "points":
        if y is None:
            raise InputError("flip_y needs the y of each point. Give y.")
        stack = Stack(stack.source, replace(stack.metadata, y=y.min() + y.max() - y))
    else:
        y = None if y is None else y[0] + y[-1] - y[::-1]
        stack = _choose_points(stack, _positions(stack)[..., ::-1, :], y=y)
    names = [name.lower() for name in stack.components]
    if stack.kind != "fields" or "v" not in names:
        return stack
    signs = np.ones(stack.shape[1:], working_dtype(stack.dtype))
    signs[names.index("v")] = -1
    return Stack(Weighted(stack.source, signs), stack.metadata)


def cropped(stack: Stack, crop: Crop) -> Stack:
    if (grid := _require_grid(stack, "crop")).kind == "points":
        raise InputError("crop needs a plane or a volume. Leave points out with a mask.")
    try:
        parts = [_as_slice(part) for part in (crop.split(",") if isinstance(crop, str) else crop)]
        window: Any = (..., *parts)
        index = _positions(stack)[window] if 2 <= len(parts) <= len(grid.shape) else None
    except (TypeError, ValueError):
        index = None
    if index is None:
        raise InputError(f'crop must be rows and columns, as in "0:100,20:80", not {crop!r}.')
    for part, length in zip(parts[::-1], grid.shape[::-1], strict=False):
        if index.size == 0 or (part.step or 1) < 0 or (part.stop or 0) > length:
            raise InputError(
                f"crop {crop!r} does not lie within {stack.shape[-2]} rows and {stack.shape[-1]} "
                f"columns{f' of {grid.shape[0]} planes' * (grid.kind == 'volume')}. "
                "Give rising ranges, rows before columns."
            )
    known, cuts = stack.metadata.coordinates, dict(zip("xyz", parts[::-1], strict=False))
    return _choose_points(stack, index, **{a: known[a][cuts[a]] for a in known.keys() & cuts})


def masked(stack: Stack, mask: Mask) -> Stack:
    """Where the mask is white or true, integer images become 0 and all else NaN."""
    is_file = isinstance(mask, str | os.PathLike)
    hidden = _read_mask(os.path.abspath(mask)) if is_file else np.asarray(mask) != 0  # type: ignore[arg-type]
    shape = stack.shape[1:]
    nodes = shape if stack.grid is None else stack.grid.shape
    if hidden.shape not in (shape, nodes, shape[-2:]):
        raise InputError(
            f"The mask has shape {hidden.shape}, but a snapshot has {nodes} "
            "before any crop. Make the mask that size."
        )
    if hidden.all():
        raise InputError("The mask hides every point. White or true marks the points to leave out.")
    keeps_counts = stack.kind in ("images", "pairs") and stack.dtype.kind != "f"
    factors = np.ones(stack.shape[1:], stack.dtype if keeps_counts else working_dtype(stack.dtype))
    factors[..., hidden] = 0 if keeps_counts else np.nan
    source = Weighted(stack.source, factors)
    return Stack(_AlsoReading(source, Path(mask)) if is_file else source, stack.metadata)  # type: ignore[arg-type]


def chosen_frames(stack: Stack, frames: Frames) -> Stack:
    try:
        index: Any = _as_slice(frames) if isinstance(frames, str | slice) else np.asarray(frames)
        chosen = stack[index] if isinstance(index, slice) or index.ndim == 1 else None
    except (TypeError, ValueError, IndexError):
        chosen = None
    if chosen is None or len(chosen) == 0:
        raise InputError(
            f"frames {frames!r} is no choice among {len(stack):,} snapshots. Give "
            f"start:stop or start:stop:step, counting from 0, as in 0:{len(stack)}."
        )
    return chosen


class _AlsoReading(WrappingSource):
    """Counts the mask among the inputs, so that no output replaces it."""

    def __init__(self, inner: Weighted, path: Path) -> None:
        super().__init__(inner)
        self.path = path.absolute()

    def read(self, frames: np.ndarray, points: slice) -> np.ndarray:
        return self.inner.read(frames, points)

    def files(self) -> list[Path]:
        return [*self.inner.files(), self.path]


def _read_mask(path: str) -> np.ndarray:
    stack = Opener(time_axis="files")(path)
    values = stack[0][0] if stack.shape[1] == 1 and stack.ndim > 3 else stack[0]
    return values > (127 if suffix_of(path) == ".jpg" else 0)  # JPEG blurs black near an edge


def _as_slice(part: Any) -> slice:
    if isinstance(part, str):
        part = [int(bound) if bound.strip() else None for bound in part.split(":")]
    if not isinstance(part, slice) and len(part) < 2:
        raise ValueError("a range needs two ends")
    return part if isinstance(part, slice) else slice(*part)


def _require_grid(stack: Stack, option: str) -> Grid:
    if (grid := stack.grid) is None:
        raise InputError(
            f"{option} needs images or fields, but these are rows {stack.shape}. "
            'Say which axes are the grid, as in axes="tyxc".'
        )
    return grid


def _positions(stack: Stack) -> np.ndarray:
    return np.arange(stack.n_points).reshape(stack.shape[1:])


def _choose_points(stack: Stack, index: np.ndarray, **changes: Any) -> Stack:
    return Stack(ChosenPoints(stack.source, index), replace(stack.metadata, **changes))
