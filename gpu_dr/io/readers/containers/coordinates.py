"""The positions and the times that are stored beside an array."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gpu_dr.backend.arrays import to_host
from gpu_dr.data.grid import is_monotonic
from gpu_dr.data.metadata import KINDS, Metadata, are_usable, at_times, usable_step
from gpu_dr.errors import InputError
from gpu_dr.io.readers.containers.catalog import Catalog, Entry, plain
from gpu_dr.io.readers.containers.choice import coordinate_in, find
from gpu_dr.io.readers.containers.conventions import decoded

TIME_NAMES = ("time", "t", "times", "frame", "frames", "snapshot", "snapshots")
_SECONDS_IN = {
    **dict.fromkeys(("", "s", "sec", "second", "seconds"), 1.0),
    **dict.fromkeys(("ms", "millisecond", "milliseconds"), 1e-3),
    **dict.fromkeys(("us", "µs", "microsecond", "microseconds"), 1e-6),
    **dict.fromkeys(("ns", "nanosecond", "nanoseconds"), 1e-9),
    **dict.fromkeys(("min", "minute", "minutes"), 60.0),
    **dict.fromkeys(("h", "hour", "hours"), 3600.0),
    **dict.fromkeys(("day", "days"), 86400.0),
}
_LARGEST_COORDINATE_ARRAY = 2**25
_MOST_TRIED = 30


@dataclass
class Positions:
    """The coordinates of a file, before it is known which axes they belong to.

    Attributes:
        along: x, y and z as flat arrays. Of a rectangular mesh, only one line of each.
        order: The letters of such a mesh's axes.
        bent: The shape of a mesh that is not rectangular.
        given: The letters that the caller gave, which must fit.
    """

    along: dict[str, np.ndarray] = field(default_factory=dict)
    units: str | None = None
    order: str = ""
    bent: tuple[int, ...] = ()
    given: str = ""


def positions_of(catalog: Catalog, name: str, given: Mapping[str, Any]) -> Positions:
    """Each of x, y and z is an array, the name of one, or None to look for it."""
    entry = catalog.entries[name]
    stated = "".join(axis for axis in "xyz" if given.get(axis) is not None)
    dims = entry.dims or ()
    if not stated and "coord_min" in entry.attrs and {"x", "y"} <= set(dims):  # PIVview
        ends = zip("xy", entry.attrs["coord_min"], entry.attrs["coord_max"], strict=False)
        along = {axis: np.linspace(a, b, entry.shape[dims.index(axis)]) for axis, a, b in ends}
        return Positions(along, plain(entry.attrs.get("coord_units")))
    along, units = {}, catalog.fact(name, "length_units")
    for axis in "zyx":
        found, unit = _coordinate(catalog, name, axis, given.get(axis))
        if (values := _positions(found)) is not None:
            assert found is not None
            along[axis], units = values, plain(found.attrs.get("units")) or unit or units
        elif axis in stated:
            raise InputError(f"{catalog}: {axis} must hold finite numbers, the same at all times.")
    if "z" in along and np.ptp(along["z"]) == 0 and "z" not in (*stated, *dims):
        del along["z"]  # the place of a plane
    units = units if isinstance(units, str) else None
    return _unmeshed(Positions(dict(sorted(along.items())), units, given=stated))


def _coordinate(catalog: Catalog, name: str, axis: str, given: Any) -> tuple[Entry | None, Any]:
    """Also the unit that its name states, as in x_mm."""
    if given is not None and not isinstance(given, str):
        try:
            return Entry.of(np.asarray(to_host(given), float)), None
        except (TypeError, ValueError):
            return None, None
    if given is None and (exact := catalog.neighbour(name, axis)):
        return exact, None
    names = [find(catalog, given)] if given else catalog.around(name)
    found = [(key, coordinate_in(key)) for key in names]
    found = found if given else [each for each in found if each[1][0] == axis]
    return (catalog.entries[found[0][0]], found[0][1][1]) if len(found) == 1 else (None, None)


def _unmeshed(found: Positions) -> Positions:
    meshes = found.along
    flat = replace(found, along={axis: mesh.ravel() for axis, mesh in meshes.items()})
    shape = max((mesh.shape for mesh in meshes.values()), key=len, default=())
    if len(shape) < 2:
        return flat
    lines, order = {}, [""] * len(shape)
    for axis, mesh in meshes.items():
        if mesh.ndim == 1:
            lines[axis] = mesh
            continue
        for number, length in enumerate(mesh.shape):
            rows = np.moveaxis(mesh, number, -1).reshape(-1, length)
            if np.abs(rows - rows[0]).max() <= 1e-2 * np.ptp(rows[0]) / length and rows.any():
                lines[axis], order[number] = rows[0], axis
                break
    if len(lines) == len(meshes):
        return replace(found, along=lines, order="".join(order))
    return replace(flat, bent=shape)


def passed_over(catalog: Catalog, name: str, shape: tuple[int, ...]) -> list[str]:
    """Arrays under other names that could be the coordinates of snapshots of this shape."""
    lengths, found = {length for length in shape if length > 3}, []
    for key in catalog.around(name)[:_MOST_TRIED]:
        entry = catalog.entries[key]
        own = [length for length in entry.shape if length > 1]
        if key.rpartition("/")[2].lower() in TIME_NAMES or not 0 < len(own) < 3:
            continue
        if set(own) <= lengths and (values := _numbers(entry)) is not None:
            line = _unmeshed(Positions({"x": values}))
            found += [key] * (not line.bent and is_monotonic(line.along["x"]))
    return found


def times_beside(catalog: Catalog, name: str) -> np.ndarray | None:
    """The time of each snapshot in seconds, where the file has it."""
    entry = catalog.neighbour(name, "time", "times", "t")
    times = _numbers(entry)
    if entry is None or times is None or times.ndim != 1:
        return None
    units = plain(entry.attrs.get("units", ""))
    counts_frames = entry.dtype.kind != "f" and not units
    seconds = _SECONDS_IN.get(re.split(r"\s", str(units).lower())[0])
    return None if counts_frames or seconds is None else times * seconds


def with_timing(metadata: Metadata, catalog: Catalog, name: str, n: int) -> Metadata:
    """With the file's times or `dt`; and from our own exports, with the numbers and runs."""

    def each(values: np.ndarray | None) -> np.ndarray | None:
        return values if values is not None and values.shape == (n,) else None

    stored, times = catalog.fact(name, "dt"), each(times_beside(catalog, name))
    dt = usable_step(stored) if isinstance(stored, int | float) else None
    frames, runs = (
        each(_numbers(catalog.neighbour(name, key))) for key in ("snapshot_number", "run_number")
    )
    if catalog.fact(name, "kind") not in KINDS or frames is None:
        return at_times(replace(metadata, dt=dt), times)
    metadata = replace(
        metadata, dt=dt, times=times, frames=frames.clip(-(2**53), 2**53).astype(np.int64)
    )
    if runs is None:
        return metadata
    names = tuple(map(str, json.loads(catalog.fact(name, "run_names"))))
    if not np.isin(runs, range(len(names))).all():
        raise ValueError("a run has no name")
    return replace(metadata, run_numbers=runs.astype(np.int64), run_names=names)


def _positions(entry: Entry | None) -> np.ndarray | None:
    """Where each snapshot has its own copy, the first, if the last is the same."""
    if entry is None or not (entry.is_numeric and entry.dims and entry.dims[0] in TIME_NAMES):
        return _numbers(entry)
    if len(entry.shape) < 2 or not entry.size:
        return None
    array, within = decoded(entry).open(), (slice(None),) * (len(entry.shape) - 1)
    first, last = (array[slice(n, n + 1), *within] for n in (0, entry.shape[0] - 1))
    return _numbers(Entry.of(first)) if np.array_equal(first, last) else None


def _numbers(entry: Entry | None) -> np.ndarray | None:
    if entry is None or not entry.is_numeric or not 0 < entry.size <= _LARGEST_COORDINATE_ARRAY:
        return None
    values = np.atleast_1d(decoded(entry).values().squeeze())
    return values.astype(float) if are_usable(values) else None
