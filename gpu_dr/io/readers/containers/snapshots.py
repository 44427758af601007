"""From a catalog to a stack: the order of its axes, and what is known of them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpu_dr.data.grid import is_monotonic
from gpu_dr.data.metadata import KINDS, Kind, Metadata, axes_of, kind_of
from gpu_dr.data.stack import Stack
from gpu_dr.data.views import Reshaped
from gpu_dr.errors import InputError, warn
from gpu_dr.io.readers.containers.arranged import Arrangement, source_of
from gpu_dr.io.readers.containers.axes import UNKNOWN, found_axes, stated_axes
from gpu_dr.io.readers.containers.catalog import Catalog
from gpu_dr.io.readers.containers.choice import choose
from gpu_dr.io.readers.containers.conventions import decoded
from gpu_dr.io.readers.containers.coordinates import (
    Positions,
    passed_over,
    positions_of,
    with_timing,
)

_ORDER = f"tcf{UNKNOWN}zyxp"


@dataclass(frozen=True)
class Layout:
    """How stored arrays become snapshots. `shape` has any axes of points joined."""

    names: list[str]
    arrangement: Arrangement
    shape: tuple[int, ...]
    metadata: Metadata


def snapshots_from(catalog: Catalog, **request: Any) -> Stack:
    """`request` is that of `lay_out`."""
    layout = lay_out(catalog, **request)
    arrays = [decoded(catalog.entries[each]).open() for each in layout.names]
    source = source_of(arrays, layout.arrangement, catalog.path)
    return Stack(
        source if source.shape == layout.shape else Reshaped(source, layout.shape), layout.metadata
    )


def lay_out(
    catalog: Catalog,
    variable: str | Sequence[str] | None = None,
    time_axis: int | str | None = None,
    axes: str | None = None,
    **coordinates: Any,
) -> Layout:
    """The arguments are those of `load`, with `x`, `y` and `z`."""
    names = choose(catalog, variable, [c for c in coordinates.values() if isinstance(c, str)])
    name, entry = names[0], catalog.entries[names[0]]
    if len({catalog.entries[other].dims for other in names}) > 1:
        raise InputError(f"{catalog}: {', '.join(names)} lie on different dimensions.")
    if axes is not None and time_axis is not None and (time_axis != "files" or "t" in axes):
        raise InputError("axes says where time is, so leave time_axis out.")
    positions = positions_of(catalog, name, coordinates)
    if axes is None:
        letters = found_axes(catalog, names, time_axis, positions)
    else:
        letters = stated_axes(catalog, names, axes)
    has_space = bool(set(letters) & set("xp"))
    order = sorted(range(len(letters)), key=lambda n: _ORDER.index(letters[n]))
    others = [n for n in order if letters[n] in f"cf{UNKNOWN}"]
    if has_space and len(others) + (len(names) > 1) > 1:  # such as a depth of one plane
        order = [n for n in order if n not in others or entry.shape[n] > 1]
    if axes is None and "z" in letters and entry.shape[letters.index("z")] == 1:
        order.remove(letters.index("z"))
    stored: list[int | None] = [*order] if "t" in letters else [None, *order]
    own = "c" * (len(names) > 1) + "".join(letters[n] for n in order).removeprefix("t")
    shape = [1 if axis is None else entry.shape[axis] for axis in stored]
    shape[1:1] = [len(names)] * (len(names) > 1)
    if (joined := own.count("p")) > 1:
        own, shape = own[: 1 - joined], [*shape[:-joined], math.prod(shape[-joined:])]
    along = _fitting(catalog, name, positions, own, tuple(shape[1:]))
    kind = _kind(catalog, name, own, tuple(shape), bool(along), axes is not None)
    rising = own if kind in ("fields", "scalars") else ""  # a picture keeps its top
    falling = [axis for axis in along if axis in rising and along[axis][0] > along[axis][-1]]
    along |= {axis: along[axis][::-1] for axis in falling}
    if not along and kind != "rows":
        _name_what_is_passed_over(catalog, name, positions, tuple(shape[1:]))
    units = catalog.fact(name, "units")
    is_bare = not (along or axes or entry.dims or catalog.path or len(names) > 1)
    metadata = Metadata(
        kind,
        x=along.get("x"),
        y=along.get("y"),
        z=along.get("z"),
        components=None if kind != "fields" or is_bare else _components(catalog, names, shape[1]),
        units=units if isinstance(units, str) and units else None,
        length_units=positions.units if along else None,
    )
    flipped = tuple(len(stored) - 1 - "xyz".index(axis) for axis in falling)
    metadata = with_timing(metadata, catalog, name, shape[0])
    return Layout(names, Arrangement(tuple(stored), flipped), tuple(shape), metadata)


def _fitting(
    catalog: Catalog, name: str, positions: Positions, letters: str, shape: tuple[int, ...]
) -> dict[str, np.ndarray]:
    """The coordinates that belong to a snapshot's axes. Those that the caller gave must."""
    lengths = dict(zip(letters, shape, strict=True))
    along = {
        axis: values
        for axis, values in positions.along.items()
        if len(values) == lengths.get("p", lengths.get(axis))
        and ("p" in letters or is_monotonic(values))
    }
    if "p" in letters and positions.order and not along:  # a rectangular mesh, taken as points
        meshes = np.meshgrid(*(positions.along[axis] for axis in positions.order), indexing="ij")
        if meshes[0].size == shape[-1]:
            along = dict(sorted(zip(positions.order, map(np.ravel, meshes), strict=True)))
    if "x" not in along or ("y" in letters and "y" not in along):
        along = {}
    if wrong := [axis for axis in positions.given if axis not in along]:
        sizes = ", ".join(f"{axis} has {len(values):,}" for axis, values in positions.along.items())
        raise InputError(
            f"{catalog}: {wrong[0]} does not fit snapshots of shape {shape} ({sizes}). A grid "
            "needs x and y that rise or fall along an axis each, and points need a position each. "
            'Say which is which with axes: "tcyx", "tcp", or "tcpp" for a curved mesh.'
        )
    return along


def _kind(
    catalog: Catalog,
    name: str,
    letters: str,
    shape: tuple[int, ...],
    is_placed: bool,
    is_told: bool,
) -> Kind:
    dtype, noted = catalog.entries[name].dtype, catalog.fact(name, "kind")
    if noted in KINDS and not is_told:
        usual = axes_of(noted, shape[1:])
        alike = usual and all(a in (UNKNOWN, b) for a, b in zip(letters, usual, strict=True))
        if alike or (noted == "rows" and not (is_placed and letters[-1] == "p")):
            return noted
    if letters[:1] == "c" and set(letters[1:]) == {UNKNOWN}:  # several variables, and no more said
        has_grid = len(shape) == 3 or kind_of(shape, np.dtype(float)) == "fields"
        return "fields" if has_grid else "rows"
    if letters[-1] == UNKNOWN:
        return kind_of(shape, dtype)
    match letters.rstrip("zyxp"):
        case "f":
            return "pairs"
        case "c" | "?":
            return "fields"
        case "" if letters == "yx":
            return "scalars" if dtype.kind != "u" and is_placed else "images"
        case "":
            return "scalars" if is_placed or letters != "p" else "rows"
    return "rows"


def _name_what_is_passed_over(
    catalog: Catalog, name: str, positions: Positions, shape: tuple[int, ...]
) -> None:
    if positions.bent:
        warn(
            f"{catalog}: x and y make no rectangular grid, and are left out. To use them, take the "
            'nodes as points, as in axes="tcpp".'
        )
    elif names := passed_over(catalog, name, shape):
        warn(
            f"{catalog}: {', '.join(names)} would fit as coordinates of {name}, but are left out, "
            "so the grid counts nodes. Name them with the options x and y."
        )


def _components(catalog: Catalog, names: list[str], count: int) -> tuple[str, ...] | None:
    if len(names) > 1:
        labels = [name.rpartition("/")[2] for name in names]
        letters = [label[0].lower() for label in labels]  # u_filtered is still u
        if len({label[:-1] for label in labels}) == 1 and labels[0][-1] in "xX":  # Vx and Vy
            letters = [dict(zip("xyz", "uvw", strict=True)).get(a[-1].lower(), "") for a in labels]
        return tuple(letters if len(set(letters) & set("uvw")) == count else labels)
    noted = catalog.fact(names[0], "components") or catalog.fact(names[0], "component")
    labels = noted.split(",") if isinstance(noted, str) else np.ravel(noted).tolist()
    if len(labels) == count and all(isinstance(label, str) for label in labels):
        return tuple(labels)
    return tuple("uvw"[:count]) if count in (2, 3) else None
