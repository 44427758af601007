"""Tecplot ASCII, in point or block packing, as Insight, DaVis, PIVview and PIVlab also write."""

import math
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gpu_dr.data.metadata import (
    KINDS,
    Metadata,
    are_usable,
    at_times,
    axes_of,
    usable_step,
)
from gpu_dr.errors import InputError
from gpu_dr.io.damage import check_piece
from gpu_dr.io.readers.fields.assemble import Field, NotAFieldError, assemble, check_count
from gpu_dr.io.readers.fields.columns import Roles, name_and_unit, roles_of
from gpu_dr.io.readers.fields.tecplot_header import Zones, zones_of
from gpu_dr.io.tables.table import read_delimited, to_text
from gpu_dr.io.tables.table_layout import NUMBER

_ONE_TO_A_LINE = bytes.maketrans(b' \t\r,;"', b"\n" * 6)
_WITH_DECIMAL_COMMAS = bytes.maketrans(b' \t\r;",', b"\n" * 5 + b".")
_OTHER_RECORD = re.compile(r'\s*(?:#|"?(?!nan|inf)[a-z])', re.IGNORECASE)
_DRAWING = re.compile(rb'[\r\n][ \t"]*GEOMETRY\b', re.IGNORECASE)  # whose points are no vectors
_GREATEST_REPEAT = 1000  # values for each byte of a zone that uses "count*value"


def read(path: Path, numbers: Iterable[int] | None) -> list[Field]:
    zones = zones_of(path)
    chosen = zones.fields if numbers is None else [zones.fields[number] for number in numbers]
    return [_field(path, zones, number) for number in chosen]


def _field(path: Path, zones: Zones, number: int) -> Field:
    zone = zones.all[number]
    dtype = np.float64 if "DOUBLE" in zone.settings.get("DT", "").upper() else np.float32
    if zones.notes:
        return _as_saved(_columns(path, zones, number, "POINT"), zones)
    roles = roles_of(_with_units(zones)) if zones.variables else Roles(0, 1, (2, 3))
    if roles is None:
        raise NotAFieldError(
            f"{path} has the variables {', '.join(zones.variables)[:300]}, but a vector field "
            "needs x, y, u and v. Name them so in its VARIABLES line."
        )

    def packed_as(packing: str, may_scatter: bool = False) -> Field:
        columns = _columns(path, zones, number, packing)
        return assemble(columns.__getitem__, roles, zones.header, path, dtype, may_scatter)

    try:
        return packed_as(zone.packing or "POINT", may_scatter=bool(zone.packing))
    except InputError as error:
        if zone.packing:
            raise
        try:  # the default changed between versions of Tecplot, and only one order gives a grid
            return packed_as("BLOCK")
        except InputError:
            raise error from None


def _with_units(zones: Zones) -> tuple[str, ...]:
    """PIVview and PIVlab give units only in comments: `# var 4: 'u' - ... [m/s]`, `# u [m/s]`."""
    comments = "\n".join(re.findall(r"(?m)^#.{0,999}", zones.header))
    units = dict(re.findall(r"\b(\w+) ?(\[[^\]\n]*\])", comments))
    units |= dict(re.findall(r"# var ?\d+: '(\w+)'[^\[\n]*(\[[^\]\n]*\])", comments))
    return tuple(name + units.get(name, "") for name in zones.variables)


def _columns(path: Path, zones: Zones, number: int, packing: str) -> dict[int, np.ndarray]:
    """The zone's variables by number, with those that it shares with earlier zones."""
    columns, shared = _own_columns(path, zones, number, packing), zones.all[number].shared
    for origin in set(shared.values()):
        earlier = _own_columns(path, zones, origin, zones.all[origin].packing or packing)
        columns |= {
            variable: earlier[variable] for variable in shared if shared[variable] == origin
        }
    return columns


def _own_columns(path: Path, zones: Zones, number: int, packing: str) -> dict[int, np.ndarray]:
    zone, width = zones.all[number], len(zones.variables)
    if "CELLCENTERED" in zone.settings.get("VARLOCATION", "").upper():
        raise InputError(f"{path} has cell-centred variables. Export them at the nodes.")
    check_piece(path, zone.stop - zone.start)
    with open(path, "rb") as file:
        file.seek(zone.start)
        body = file.read(zone.stop - zone.start)
    values = _values(body, path)
    width = width or len(_values(body.lstrip().partition(b"\n")[0], path))
    absent = zone.shared.keys() | zone.listed("PASSIVEVARLIST", width).keys()
    stored = [variable for variable in range(width) if variable not in absent]
    if zone.n_nodes is not None:
        check_count(path, zone.n_nodes, len(values) // max(1, len(stored)))
        if zone.has_elements:  # their connections follow the nodes
            values = values[: zone.n_nodes * len(stored)]
    if not stored or len(values) % len(stored):
        raise InputError(
            f"{path} is truncated or damaged: zone {number + 1} has {len(values):,} numbers for "
            f"{len(stored)} variables. Copy or export it again."
        )
    by_block = packing == "BLOCK"
    rows = values.reshape(len(stored), -1) if by_block else values.reshape(-1, len(stored)).T
    return dict(zip(stored, rows, strict=True))


def _values(body: bytes, path: Path) -> np.ndarray:
    """All the numbers of a zone. Tecplot lets lines break anywhere."""
    start = body[:4096]
    commas_are_decimal = (
        b"." not in start
        and re.search(rb"\d,\d", start)
        and re.search(rb'\d"?[ \t;]+"?[-+\d]', start)
    )
    table = _WITH_DECIMAL_COMMAS if commas_are_decimal else _ONE_TO_A_LINE
    if columns := read_delimited(body.translate(table), ",", [True]):
        return columns[0]
    body = _DRAWING.split(body, 1)[0]
    lines = [line for line in body.splitlines() if not _OTHER_RECORD.match(to_text(line))]
    counts, values = [], []
    for word in to_text(b"\n".join(lines).translate(table, b"\x1a")).split():
        count, _, value = word.rpartition("*")
        if not NUMBER.fullmatch(value) or (count and not count.isdecimal()):
            raise InputError(f"{path} has {word[:40]!r} among its numbers. Export it again.")
        counts.append(int(count or 1))
        values.append(float(value.lower().replace("d", "e").replace("−", "-")))
    if sum(counts) > _GREATEST_REPEAT * len(body):
        raise InputError(f"{path} repeats a value more often than a file of its size can need.")
    check_piece(path, 8 * sum(counts))
    return np.repeat(values, np.array(counts, int))


def with_timing(metadata: Metadata, zones: Zones) -> Metadata:
    """From the zones' times. Insight's MicrosecondsPerDeltaT is between pulses, and not used."""
    settings, noted = [zones.all[number].settings for number in zones.fields], zones.notes
    times = np.array([each.get("SOLUTIONTIME", "nan") for each in settings], float)
    if not noted:
        return at_times(metadata, times) if np.ptp(times) > 0 else metadata
    metadata = replace(metadata, dt=usable_step(float(noted.get("TIMESTEP", "nan"))))
    if not ("DIMENSIONS" in noted and are_usable(times)):
        return metadata
    frames = np.array([int(each["T"].rpartition(" ")[2]) - 1 for each in settings])
    runs = np.array([int(each["STRANDID"]) - 1 for each in settings])
    names = tuple(noted[key] for key in noted if re.fullmatch(r"RUN\d+", key))
    if names and not np.isin(runs, range(len(names))).all():
        raise ValueError("a run has no name")
    return replace(
        metadata,
        frames=None if (frames == np.arange(len(frames))).all() and not names else frames,
        times=times if "TIMED" in noted else None,
        run_numbers=runs if names else None,
        run_names=names or None,
    )


def _as_saved(columns: dict[int, np.ndarray], zones: Zones) -> Field:
    """A snapshot of any kind, exactly as it was when `Stack.save` described it in the header."""
    noted = zones.notes
    shape = tuple(int(length) for length in noted["SNAPSHOTSHAPE"].split())
    if (kind := noted["KIND"]) not in KINDS:
        raise ValueError("its kind of snapshot is unknown")
    n_known = int(noted.get("DIMENSIONS", 2))
    values, axes = list(columns.values()), axes_of(kind, shape).lstrip("cf")
    planes, along = values[max(2, n_known) :], dict[str, Any]()
    for number, axis in enumerate("xyz"[:n_known] if noted["GRID"] == "physical" else ""):
        stride, length = math.prod(shape[len(shape) - number :]), shape[::-1][number % len(shape)]
        along[axis] = values[number] if axes == "p" else values[number][::stride][:length].copy()
    metadata = Metadata(
        kind,  # type: ignore[arg-type]
        **along,
        components=tuple(noted["COMPONENTS"].split(",")) if "COMPONENTS" in noted else None,
        units=name_and_unit(zones.variables[-1])[1],
        length_units=name_and_unit(zones.variables[0])[1],
    )
    if (dtype := np.dtype(noted["NUMBERTYPE"])).kind not in "biuf":
        raise ValueError(f"{dtype} is not a type of number")
    with np.errstate(all="ignore"):
        return Field(np.array(planes).reshape(shape).astype(dtype), metadata)
