"""The grid and the time step stored beside an array."""

import re
from dataclasses import dataclass

import numpy as np

from gpu_dr.data.metadata import are_usable, even_step, usable_step
from gpu_dr.io.readers.containers.catalog import Catalog, Entry, plain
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


@dataclass
class Grid:
    x: np.ndarray
    y: np.ndarray
    units: str | None
    x_first: bool | None  # whether x is the earlier axis of a mesh; None without a mesh


def grid_beside(catalog: Catalog, name: str) -> Grid | None:
    """x and y from vectors, or from meshes that vary along one axis each."""
    entry = catalog.entries[name]
    if "coord_min" in entry.attrs and {"x", "y"} <= set(dims := entry.dims or ()):  # PIVview
        ends = zip("xy", entry.attrs["coord_min"], entry.attrs["coord_max"], strict=False)
        across, up = (np.linspace(a, b, entry.shape[dims.index(axis)]) for axis, a, b in ends)
        return Grid(across, up, plain(entry.attrs.get("coord_units")), None)
    x_entry, y_entry = catalog.neighbour(name, "x"), catalog.neighbour(name, "y")
    x, y = _positions(x_entry), _positions(y_entry)
    if x is None or y is None or x_entry is None:
        return None
    units = plain(x_entry.attrs.get("units")) or catalog.fact(name, "length_units")
    units = units if isinstance(units, str) else None
    if x.ndim == y.ndim == 1:
        return Grid(x, y, units, None)
    if x.ndim == 2 and x.shape == y.shape:
        for x_first, (across, up) in ((False, (x, y)), (True, (x.T, y.T))):
            if _same_rows(across) and _same_rows(up.T):
                return Grid(across[0], up[:, 0], units, x_first)
    return None


def lengths_in_space(catalog: Catalog, name: str) -> set[int]:
    """How many positions each of x, y and z has, where they make no grid."""
    positions = (_positions(catalog.neighbour(name, axis)) for axis in "xyz")
    return {each.size for each in positions if each is not None and each.size > 1}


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


def time_step(catalog: Catalog, name: str, n_snapshots: int) -> float | None:
    """The step of evenly spaced times, or else a stored `dt`."""
    times = times_beside(catalog, name)
    if times is not None and len(times) == n_snapshots > 1:
        return even_step(times)
    stored = catalog.fact(name, "dt")
    return usable_step(stored) if isinstance(stored, int | float) else None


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


def _same_rows(mesh: np.ndarray) -> bool:
    return bool(np.abs(mesh - mesh[0]).max() <= 1e-2 * np.ptp(mesh[0]) / mesh.shape[1])
