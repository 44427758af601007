"""The curl of velocity fields on a plane or in a volume."""

from dataclasses import replace
from typing import Any

import numpy as np

from gpu_dr.backend.arrays import Array, array_module, to_device_of, working_dtype
from gpu_dr.data.grid import Grid, is_even
from gpu_dr.data.metadata import Metadata, component_names
from gpu_dr.data.source import Source, WrappingSource
from gpu_dr.data.stack import Stack
from gpu_dr.errors import InputError
from gpu_dr.flow.validation import ScreenedWhenRead
from gpu_dr.io.arrays import as_stack
from gpu_dr.ops.snapshots.spurious import check_outliers

_METRES = {"m": 1.0, "cm": 1e-2, "mm": 1e-3, "µm": 1e-6, "um": 1e-6}
_PIXELS = ("px", "pix", "pixel", "pixels")


def vorticity(stack: Any, *, outliers: str = "auto") -> Stack:
    """The vorticity of each snapshot, computed when it is read.

    Differences are central, also on a stretched grid, and one-sided at an edge or beside an
    invalid vector. Without coordinates, x and y count the columns and the rows.

    Args:
        stack: Fields with the components u and v on a plane, or u, v and w in a volume.
        outliers: "auto" leaves out what `POD` would find spurious, for which the first read looks
            through the whole record; "keep" takes the data as it is.

    Returns:
        A lazy stack, in 1/s where the units are known: dv/dx - du/dy as `(n, ny, nx)`, or all
        three components as `(n, 3, nz, ny, nx)`. It is NaN at invalid vectors.

    Raises:
        InputError: If the snapshots are not velocities on a grid.

    Examples:
        >>> x, y = np.meshgrid(np.arange(8.0), np.arange(6.0))  # in mm
        >>> turning = dr.load(np.array([[-y, x]]), x=x, y=y, units="m/s", length_units="mm")
        >>> curl = dr.vorticity(turning)
        >>> float(curl[0].mean()), curl.units
        (2000.0, '1/s')
    """
    stack = as_stack(stack)
    check_outliers(outliers)
    if not has_vorticity(stack.metadata, stack.shape[1:]):
        raise InputError(
            "Vorticity needs u and v on a plane, or u, v and w in a volume, but these are "
            f'{stack.kind} of shape {stack.shape}. Load them with x, y and axes, as in "tcyx".'
        )
    source = _Curl(stack.source if outliers == "keep" else ScreenedWhenRead(stack), stack.metadata)
    names = ("omega_x", "omega_y", "omega_z") if stack.ndim == 5 else None
    kind, units = "fields" if names else "scalars", vorticity_units(stack.metadata)[0]
    return Stack(source, replace(stack.metadata, kind=kind, components=names, units=units))  # type: ignore[arg-type]


def has_vorticity(metadata: Metadata, shape: tuple[int, ...]) -> bool:
    grid, names = Grid.of(metadata, shape), map(str.lower, component_names(metadata, shape))
    is_grid = grid is not None and grid.kind != "points" and min(grid.shape) > 1
    return is_grid and set("uvw"[: len(shape) - 1]) <= set(names)


def vorticity_units(metadata: Metadata) -> tuple[str | None, float]:
    """The unit, and the factor to it from a velocity over a length."""
    distance, _, time = (metadata.units or "").partition("/")
    length = "grid step" if metadata.x is None else metadata.length_units
    if time and {distance, length} <= set(_METRES):
        return f"1/{time}", _METRES[distance] / _METRES[str(length)]
    if time and (distance == length or {distance, length} <= set(_PIXELS)):
        return f"1/{time}", 1.0
    return f"{metadata.units} per {length}" if metadata.units and length else None, 1.0


def curl(fields: Array, metadata: Metadata) -> Array:
    """Of a block (m, c, *grid) of which `has_vorticity` holds."""
    xp, shape = array_module(fields), fields.shape[1:]
    grid, names = (
        Grid.or_line(metadata, shape),
        list(map(str.lower, component_names(metadata, shape))),
    )
    factor = vorticity_units(metadata)[1]

    def slope(component: int, axis: int) -> Array:
        positions = grid.coordinates["xyz"[axis]] / factor
        return _derivative(fields[:, names.index("uvw"[component])], positions, -1 - axis)

    if grid.kind == "plane":
        return slope(1, 0) - slope(0, 1)
    return xp.stack([slope(b, a) - slope(a, b) for a, b in ((1, 2), (2, 0), (0, 1))], axis=1)


def _derivative(values: Array, positions: np.ndarray, axis: int) -> Array:
    xp, steps = array_module(values), np.diff(positions)
    steps = np.full(len(steps), steps.mean()) if is_even(positions) else steps  # less rounding
    values = xp.moveaxis(values, axis, -1)
    slopes = (values[..., 1:] - values[..., :-1]) / to_device_of(values, steps, values.dtype)
    before, after = slopes[..., :-1], slopes[..., 1:]
    share = to_device_of(values, steps[:-1] / (steps[:-1] + steps[1:]), values.dtype)
    inner = before + share * (after - before)
    if xp.isnan(inner).any():
        inner = xp.where(xp.isnan(inner), xp.fmax(before, after), inner)  # whichever is a number
    return xp.moveaxis(
        xp.concatenate([slopes[..., :1], inner, slopes[..., -1:]], axis=-1), -1, axis
    )


class _Curl(WrappingSource):
    def __init__(self, inner: Source, metadata: Metadata) -> None:
        super().__init__(inner)
        n, _, *grid = inner.shape
        self.shape = (n, *grid) if len(grid) == 2 else (n, 3, *grid)
        self.metadata, self.dtype = metadata.timeless(), working_dtype(inner.dtype)
        self.cheap_points = self.in_memory = False

    def origin(self) -> None:
        return None

    def read(self, frames: np.ndarray, points: slice) -> Array:
        block = self.inner.read(frames, slice(0, self.inner.n_points)).astype(
            self.dtype, copy=False
        )
        found = curl(block.reshape(len(frames), *self.inner.shape[1:]), self.metadata)
        return found.reshape(len(frames), self.n_points)[:, points]
