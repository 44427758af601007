"""Which axis of a stored array is time, which hold components, and which are the grid.

Each axis gets a letter of `load`'s `axes`, or `UNKNOWN`. Nothing is guessed against the file.
"""

import math
from itertools import permutations

from gpu_dr.data.grid import is_monotonic
from gpu_dr.data.metadata import AXIS_NAMES, KINDS, MOST_COMPONENTS
from gpu_dr.errors import InputError
from gpu_dr.io.readers.containers.catalog import Catalog
from gpu_dr.io.readers.containers.coordinates import TIME_NAMES, Positions, times_beside

UNKNOWN = "?"
_LETTERS = {name: letter for letter, name in AXIS_NAMES.items()} | dict.fromkeys(TIME_NAMES, "t")


class UnknownAxesError(InputError):
    """The file does not settle which axis is time."""


def stated_axes(catalog: Catalog, names: list[str], axes: str) -> str:
    """The caller's letters, checked against the array."""
    shape, letters = catalog.entries[names[0]].shape, str(axes).lower()
    about = f"{catalog}: {names[0]} has the shape {shape}, and axes={axes!r}"
    legend = "t time, c component, z y x the grid, p points, f the two frames of a pair"
    if len(letters) != len(shape) or set(letters) - set(AXIS_NAMES):
        raise InputError(f"{about} must have a letter for each axis: {legend}.")
    once = letters.replace("p", "") + "p" * ("p" in letters)
    space = "".join(sorted(set(letters) - set("tcf")))
    if len(set(once)) < len(once) or space not in ("p", "x", "xy", "xyz"):
        raise InputError(f"{about} must hold yx, zyx or p, and no other letter twice.")
    if "f" in letters and (shape[letters.index("f")] != 2 or "c" in letters or space != "xy"):
        raise InputError(f"{about} has an f, which is an axis of two images: tfyx, for one.")
    if len(names) > 1 and set(letters) & set("cf"):
        raise InputError(f"{about} cannot have c or f, as the variables are the components.")
    return letters.replace("x", "p") if space == "x" else letters


def found_axes(
    catalog: Catalog, names: list[str], time_axis: int | str | None, positions: Positions
) -> str:
    """By the names of the dimensions, the lengths of the coordinates, and else time first."""
    name, entry = names[0], catalog.entries[names[0]]
    letters = [_LETTERS.get(dim.lower(), UNKNOWN) for dim in entry.dims or [""] * len(entry.shape)]
    letters = [UNKNOWN if a in letters[:n] else a for n, a in enumerate(letters)]
    if time_axis is not None:
        letters = [UNKNOWN if letter == "t" else letter for letter in letters]
        if time_axis != "files":
            letters[_numbered(catalog, name, time_axis)] = "t"
    elif "t" not in letters and letters[0] == UNKNOWN and catalog.fact(name, "kind") in KINDS:
        letters[0] = "t"  # as `Stack.save` puts it
    if not (is_named := {"x", "y"} <= set(letters)):
        letters = [UNKNOWN if letter in "xyz" else letter for letter in letters]
    fits = [] if is_named else _fits("".join(letters), entry.shape, positions)
    fits = fits or ["".join(letters)]
    if "t" in letters or time_axis == "files":
        return fits[0]
    timed = [_with_time(catalog, names, each, positions) for each in fits]
    settled = [each for each in timed if each is not None]
    first = next((each for each in settled if each[0] == "t" and not catalog.from_matlab), None)
    if first or len({each.find("t") for each in settled}) == 1:
        return first or settled[0]
    raise UnknownAxesError(
        f"{catalog}: nothing settles which axis of {name} {entry.shape} is time. Give its number "
        'as time_axis, from 0, or name all axes, as in axes="yxt".'
    )


def _numbered(catalog: Catalog, name: str, time_axis: int | str) -> int:
    entry = catalog.entries[name]
    n_axes = len(entry.shape)
    choices = {str(axis): axis % n_axes for axis in range(-n_axes, n_axes)}
    choices |= {dim.lower(): axis for axis, dim in enumerate(entry.dims or ())}
    if str(time_axis).lower() not in choices:
        raise InputError(
            f"{catalog}: {name} has the axes {entry.dims or entry.shape}, so time_axis cannot be "
            f"{time_axis!r}. Count from 0, or give -1 for the last."
        )
    return choices[str(time_axis).lower()]


def _fits(letters: str, shape: tuple[int, ...], positions: Positions) -> list[str]:
    """The ways in which the coordinates fit the axes, the likeliest first."""
    along, free = positions.along, [n for n, letter in enumerate(letters) if letter in "?p"]

    def marked(axes: tuple[int, ...], marks: str) -> str:
        own = dict(zip(axes, marks, strict=True))
        return "".join(own.get(n, letter) for n, letter in enumerate(letters))

    for grid in () if positions.bent else ("zyx", "yx"):
        if all(axis in along and is_monotonic(along[axis]) for axis in grid):
            lengths, usual = tuple(len(along[axis]) for axis in grid), positions.order or grid
            ways = [
                w for w in permutations(free, len(grid)) if tuple(shape[n] for n in w) == lengths
            ]
            # Prefer the order of the mesh, or y before x; then neighbours; then the last axes.
            ways.sort(key=lambda way: (max(way) - min(way), -max(way)))
            found = [marked(way, grid) for way in ways]
            if found:
                return sorted(found, key=lambda way: [a for a in way if a in grid] != list(usual))
    lengths_of_points = {len(values) for values in along.values()}
    are_points = "x" in along and len(lengths_of_points) == 1 and (len(along) > 1 or len(shape) < 3)
    return [marked((n,), "p") for n in free[::-1] if are_points and shape[n] in lengths_of_points]


def _with_time(
    catalog: Catalog, names: list[str], letters: str, positions: Positions
) -> str | None:
    """Without a t for a single snapshot; None where the file leaves it open."""
    shape, times = catalog.entries[names[0]].shape, times_beside(catalog, names[0])
    free = [n for n, letter in enumerate(letters) if letter == UNKNOWN]
    has_space = bool(set(letters) & set("xp"))
    if not has_space and len(rest := [n for n in free if shape[n] not in _in_space(positions)]):
        free = rest  # as in a matrix of points by time
    if timed := [n for n in free if times is not None and shape[n] == len(times) > 1]:
        free = timed
    elif has_space and len(free) > 1:
        are_few = max(shape[n] for n in free) <= MOST_COMPONENTS
        is_one_field = are_few and free[0] == 0 and shape[0] == 1
        free = free[:1] if is_one_field else [n for n in free if shape[n] > 1] or free[:1]
        # (y, x, component, time), as MATLAB users keep fields
        if len(free) == 2 and len(names) == 1 and (free[0] > 0 or catalog.from_matlab):
            long = [n for n in free if shape[n] > MOST_COMPONENTS]
            free = long or (free[1:] if free[0] > 0 else free)
    if not free:
        return letters
    goes_first = not catalog.from_matlab and not (set(letters[: free[0]]) - set("cf"))
    if len(free) > 1 and not goes_first:
        return None
    return f"{letters[: free[0]]}t{letters[free[0] + 1 :]}"


def _in_space(positions: Positions) -> set[int]:
    """The lengths of an axis that runs along a coordinate, or over all nodes and components."""
    lengths = [len(values) for values in positions.along.values() if len(values) > 1]
    if len(lengths) < 2:
        return set(lengths)
    nodes = {math.prod(lengths)} | (set(lengths) if len(set(lengths)) == 1 else set())
    return {*lengths, *positions.bent, *(count * each for each in nodes for count in (1, 2, 3))}
