"""From a catalog to a stack: which axis is time, which are the grid, and what is known of them."""

from collections.abc import Sequence
from itertools import permutations

import numpy as np

from gpu_dr.data.metadata import KINDS, Kind, Metadata, kind_of
from gpu_dr.data.stack import Stack
from gpu_dr.errors import InputError, warn
from gpu_dr.io.readers.containers.arranged import Arrangement, source_of
from gpu_dr.io.readers.containers.catalog import Catalog, Entry
from gpu_dr.io.readers.containers.choice import choose
from gpu_dr.io.readers.containers.conventions import decoded
from gpu_dr.io.readers.containers.coordinates import (
    TIME_NAMES,
    Grid,
    grid_beside,
    lengths_in_space,
    time_step,
    times_beside,
)

_AXES_OF_KIND = {"images": 3, "pairs": 4, "fields": 4}


def snapshots_from(
    catalog: Catalog, variable: str | Sequence[str] | None, time_axis: int | str | None
) -> Stack:
    names = choose(catalog, variable)
    name, entry = names[0], catalog.entries[names[0]]
    if len({catalog.entries[other].dims for other in names}) > 1:
        raise InputError(f"{catalog}: {', '.join(names)} lie on different dimensions.")
    grid = grid_beside(catalog, name)
    time = None if time_axis == "files" else _stated_time_axis(catalog, name, time_axis)
    plane = _plane_axes(entry, grid, time)
    if time is None and time_axis != "files":
        time = _likely_time_axis(catalog, name, plane, len(names))
    others = [axis for axis in range(len(entry.shape)) if axis != time and axis not in plane]
    if plane and len(others) + (len(names) > 1) > 1:  # such as a depth of one plane
        others = [axis for axis in others if entry.shape[axis] > 1]
    axes = (time, *others, *plane)

    kind = _kind(catalog, name, len(axes), len(names))
    coordinates = {-2: grid.y, -1: grid.x} if grid and plane else {}
    falling = [n for n, c in coordinates.items() if kind == "fields" and c[0] > c[-1]]
    coordinates = {n: c[::-1] if n in falling else c for n, c in coordinates.items()}
    arrangement = Arrangement(axes, tuple(len(axes) + n for n in falling))
    arrays = [decoded(catalog.entries[each]).open() for each in names]
    source = source_of(arrays, arrangement, catalog.path)
    units = catalog.fact(name, "units")
    metadata = Metadata(
        kind,
        x=coordinates.get(-1),
        y=coordinates.get(-2),
        dt=time_step(catalog, name, source.shape[0]),
        components=_components(catalog, names, source.shape[1]) if kind == "fields" else None,
        units=units if isinstance(units, str) and units else None,
        length_units=grid.units if grid and plane else None,
    )
    return Stack(source, metadata)


def _stated_time_axis(catalog: Catalog, name: str, time_axis: int | str | None) -> int | None:
    """The axis that the caller names, or else the file."""
    entry = catalog.entries[name]
    dims = [dim.lower() for dim in entry.dims or ()]
    if time_axis is None:
        named = next((dims.index(word) for word in TIME_NAMES if word in dims), None)
        noted = catalog.fact(name, "kind") in KINDS  # by Stack.save, which puts time first
        unnamed = not dims or not dims[0]
        return 0 if named is None and noted and unnamed else named
    n_axes = len(entry.shape)
    choices = {str(axis): axis % n_axes for axis in range(-n_axes, n_axes)}
    choices |= {dim: axis for axis, dim in enumerate(dims)}
    if str(time_axis).lower() not in choices:
        raise InputError(
            f"{catalog}: {name} has the axes {entry.dims or entry.shape}, so time_axis cannot be "
            f"{time_axis!r}. Count from 0, or give -1 for the last."
        )
    return choices[str(time_axis).lower()]


def _plane_axes(entry: Entry, grid: Grid | None, time: int | None) -> tuple[int, ...]:
    """The stored axes of y and x, by their names or else by their lengths; () if none fit."""
    dims = [dim.lower() for dim in entry.dims or ()]
    free = [axis for axis in range(len(entry.shape)) if axis != time]
    fitting = [
        (y, x)
        for y, x in permutations(free, 2)
        if grid is None or (entry.shape[y], entry.shape[x]) == (len(grid.y), len(grid.x))
    ]
    if "y" in dims and "x" in dims and (named := (dims.index("y"), dims.index("x"))) in fitting:
        return named
    if grid is None:
        return ()
    # Prefer the order of the mesh, or y before x; then neighbours; then the last axes.
    return min(
        fitting,
        key=lambda yx: ((yx[1] < yx[0]) != bool(grid.x_first), abs(yx[0] - yx[1]), -max(yx)),
        default=(),
    )


def _likely_time_axis(
    catalog: Catalog, name: str, plane: tuple[int, ...], n_arrays: int
) -> int | None:
    """The first axis that is not the grid's, unless the file says otherwise. None: one snapshot."""
    shape = catalog.entries[name].shape
    dims = catalog.entries[name].dims or ("",) * len(shape)
    free = [n for n, dim in enumerate(dims) if n not in plane and dim not in ("component", "pulse")]
    times = times_beside(catalog, name)
    timed = [axis for axis in free if times is not None and shape[axis] == len(times)]
    if timed and (plane or catalog.from_matlab):
        return timed[0]
    if plane and len(free) == 2 and n_arrays == 1 and free[0] > 0 and shape[free[0]] <= 3:
        return free[1]  # (y, x, component, time), as MATLAB users keep fields
    lengths = set() if plane or not free else lengths_in_space(catalog, name)
    spatial = [n for n in free if shape[n] in lengths]
    if spatial and len(others := [n for n in free if n not in spatial]) == 1:
        return others[0]  # as in u(x, t), or a matrix of points by time
    if not plane and ((timed and timed[0] > 0) or (catalog.from_matlab and len(shape) > 2)):
        warn(
            f"{catalog}: {name} {shape} is read as {shape[0]} snapshots along its first axis. "
            "If time is another axis, give its number as time_axis; time_axis=0 silences this."
        )
    return free[0] if free else None


def _kind(catalog: Catalog, name: str, n_axes: int, n_arrays: int) -> Kind:
    n_axes += n_arrays > 1
    noted = catalog.fact(name, "kind")
    if noted in KINDS and _AXES_OF_KIND.get(noted, n_axes) == n_axes:
        return noted
    return "rows" if n_arrays > 1 and n_axes == 3 else kind_of((1,) * n_axes)


def _components(catalog: Catalog, names: list[str], count: int) -> tuple[str, ...] | None:
    if len(names) > 1:
        labels = [name.rpartition("/")[2] for name in names]
        letters = [label[0].lower() for label in labels]  # u_filtered is still u
        return tuple(letters if len(set(letters) & set("uvw")) == count else labels)
    noted = catalog.fact(names[0], "components") or catalog.fact(names[0], "component")
    labels = noted.split(",") if isinstance(noted, str) else np.ravel(noted).tolist()
    if len(labels) == count and all(isinstance(label, str) for label in labels):
        return tuple(labels)
    return tuple("uvw"[:count]) if count in (2, 3) else None
