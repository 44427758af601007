"""Tables of x, y, u, v: plain ones, and those of DaVis, OpenPIV, PIVlab and Dantec."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from gpu_dr.errors import InputError, warn
from gpu_dr.io.damage import read_whole
from gpu_dr.io.readers.fields.assemble import Field, NotAFieldError, assemble, check_count
from gpu_dr.io.readers.fields.columns import Roles, names_a_position, roles_of, tidy_unit
from gpu_dr.io.tables.table import NotATableError, Table, parse_table

_DAVIS = re.compile(
    r"#\s*DaVis\s+\S+\s+([23])[DC][-\w ]*?vector\S*(?: field)?\s+\d+\s+(\d+)\s+(\d+)(.*)", re.I
)
_DANTEC_SIZE = re.compile(r"GridSize\W+Width=(\d+)\W+Height=(\d+)")
_PROGRAMS = re.compile(rb"#DaVis|PIVlab|>>\*HEADER")


def read(path: Path) -> Field:
    try:
        table = parse_table(read_whole(path), path)
    except NotATableError as error:
        raise NotAFieldError(str(error)) from error
    roles = _named_roles(table) or _unnamed_roles(table)
    if davis := _DAVIS.search(table.preamble):
        check_count(path, int(davis[2]) * int(davis[3]), len(table))
    if dantec := _DANTEC_SIZE.search(table.preamble):
        check_count(path, int(dantec[1]) * int(dantec[2]), len(table))
    if "status" in roles.keys and not table.is_numeric(column := roles.keys.index("status")):
        table.columns[column] = _status_codes(table.columns[column])
    return assemble(table.numbers, roles, table.preamble, path)


def _status_codes(words: np.ndarray) -> np.ndarray:
    """Some of Dantec's exports spell the status out."""
    return np.array([word.lower() not in ("valid", "0") for word in words], float)


def starts_field(start: bytes, path: Path) -> bool:
    """Whether these first bytes of a file could begin a vector table."""
    try:
        table = parse_table(b"\n".join(start.splitlines()[:-1]), path)
        if _named_roles(table):
            return True
    except (NotATableError, NotAFieldError):
        return _PROGRAMS.match(start) is not None
    except InputError:  # rows of unequal length: a damaged field, or prose with numbers in it
        lines = start.splitlines()
        return 2 * sum(not re.search(rb"[a-df-mo-z]", line) for line in lines) > len(lines)
    # Unlike the columns of a log, x and y repeat their values, though the start of a wide grid
    # shows that for only one. Names that are not a field's call for both.
    repeats = [len(np.unique(column)) < len(table) for column in table.columns[:2]]
    return all(repeats) if table.names else any(repeats)


def _named_roles(table: Table) -> Roles | None:
    """None for a table whose columns can only be told by their order."""
    names, width = tuple(table.names or ()), len(table.columns)
    davis = _DAVIS.search(table.preamble)
    quoted = tuple(re.findall(r'"([^"]*)"', davis[4])) if davis else ()
    if len(quoted) == width:  # DaVis 10 ends its title with names; earlier ones add each unit
        names = quoted
    if names and (roles := roles_of(names)):
        return roles
    if davis and width >= 2 + (count := int(davis[1])):
        first = 3 if count == 3 and width > 5 and _holds_z(table) else 2
        units = [tidy_unit(unit) for unit in quoted[1::2]] or [None]
        return Roles(
            0,
            1,
            tuple(range(first, first + count)),
            (),
            units[-1],
            units[0],
            2 if first == 3 else None,
        )
    if width < 4 or names_a_position(names) or not all(map(table.is_numeric, (0, 1))):
        found = f"the columns {', '.join(names)[:300]}" if names else f"{width} unnamed columns"
        raise NotAFieldError(
            f"{table.path} has {found}, but a vector field needs x, y, u and v. "
            "Name them so in a header line; or for a log, name its column of times."
        )
    return None


def _is_constant(table: Table, column: int) -> bool:
    numbers = table.numbers(column)
    return bool((numbers == numbers[:1]).all())


def _holds_z(table: Table) -> bool:
    """Whether the third column is the place of a plane, or of the planes of a volume."""
    return len(np.unique(table.numbers(2))) ** 2 <= len(table)


def _is_rare_flag(column: np.ndarray) -> bool:
    return bool(np.isin(column, (0, 1)).all() and np.mean(column) < 0.5)


def _unnamed_roles(table: Table) -> Roles:
    """x, y, u, v by position, and further columns that can only be OpenPIV's or PIVlab's flag."""
    width, roles = len(table.columns), Roles(0, 1, (2, 3))
    if table.names:
        warn(f"The columns {', '.join(table.names[:4])} are taken for x, y, u and v.")
    if width == 4:
        return roles
    if width == 6 and _is_constant(table, 2) and not _is_constant(table, 5):
        return replace(roles, components=(3, 4, 5))
    x = table.numbers(0)
    y_fastest = len(x) > 1 and x[0] == x[1]
    flags = table.columns[4]
    if y_fastest and np.isin(flags, (0, 1, 2, 3)).all() and np.mean(flags == 1) > 0.25:
        return replace(roles, keys=("x", "y", "u", "v", "typevector"))
    if not y_fastest and width <= 6:  # OpenPIV's flag stands before or behind its peak ratio
        further = ["mask" if _is_rare_flag(column) else "s2n" for column in table.columns[4:]]
        if "mask" in further:
            further[0] = "flags" if further == ["mask", "mask"] else further[0]
            return replace(roles, keys=("x", "y", "u", "v", *further))
    warn(
        f"A table of {width} columns does not name them, so only the first four are read, as x, y, "
        'u and v. To read w as well, add a header line such as "x y u v w".'
    )
    return roles
