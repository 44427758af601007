"""From the columns of a table or a Tecplot zone to a field."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gpu_dr.data.metadata import Metadata
from gpu_dr.errors import InputError
from gpu_dr.io.readers.fields.columns import Roles
from gpu_dr.io.readers.fields.grid import on_grid


class NotAFieldError(InputError):
    """The file is something other than a vector field, such as a log."""


@dataclass
class Field:
    """`values` has components first, with x, y and z rising and NaN for invalid vectors."""

    values: np.ndarray
    metadata: Metadata

    @classmethod
    def of(
        cls,
        along: list[np.ndarray],
        values: np.ndarray,
        units: str | None,
        length_units: str | None,
    ) -> "Field":
        x, y, z = (*along, None)[:3]
        names = tuple("uvw"[: len(values)])
        return cls(values, Metadata("fields", x, y, None, names, units, length_units, z))


Rule = Callable[[np.ndarray], np.ndarray]
_NOT_TECPLOT = r"(?s)\A(?!.*VARIABLES\s*=)"

# The column's name, a pattern that the file's header must match, and which values are invalid.
# Names such as "flag" and "status" mean something else in each program, hence the patterns.
_FLAGS: tuple[tuple[str, str, Rule], ...] = (
    ("chc", "", lambda flag: flag <= 0),  # TSI Insight
    ("isvalid", "", lambda flag: flag == 0),  # DaVis
    ("valid", "", lambda flag: flag == 0),
    ("vectortype", "", lambda flag: flag == 0),  # PIVlab
    ("isnan", "", lambda flag: flag > 0),  # PIVlab's Tecplot
    ("typevector", "", lambda flag: flag == 0),
    ("flags", _NOT_TECPLOT, lambda flag: flag > 0),  # OpenPIV
    ("mask", r"#\s*x\W|flags|s2n|sig2noise", lambda flag: flag > 0),
    # Elsewhere a mask's ones may as well be the valid vectors, so only a minority counts.
    ("mask", _NOT_TECPLOT, lambda flag: (flag > 0) & (np.mean(flag > 0) < 0.5)),
    ("status", r"DSExport|>>\*|Dantec|DynamicStudio|\[pix\]|Length\s*\[", lambda flag: flag > 0),
    ("flag", r"PIVview|PIVTEC|3=ValidData", lambda flag: flag < 3),
)
_WRITES_ZEROS = re.compile(r'#\s*DaVis|ZONE\s+T\s*=\s*"Frame \d+"|Velocity u \[', re.IGNORECASE)


def flag_rules(keys: tuple[str, ...], header: str) -> Iterator[tuple[int, Rule]]:
    """The columns that hold a known flag, each with its test for invalid vectors."""
    for key, pattern, rule in _FLAGS:
        if key in keys and re.search(pattern, header, re.IGNORECASE):
            yield keys.index(key), rule


def zero_is_invalid(keys: tuple[str, ...], header: str) -> bool:
    """DaVis writes zeros for invalid vectors, and no other mark unless it adds `isValid`."""
    return "isvalid" not in keys and _WRITES_ZEROS.search(header) is not None


def assemble(
    column: Callable[[int], np.ndarray],
    roles: Roles,
    header: str,
    path: Path,
    dtype: Any = np.float32,
    may_scatter: bool = True,
) -> Field:
    with np.errstate(over="ignore"):
        vectors = np.array([column(number) for number in roles.components], dtype)
    vectors[np.isinf(vectors)] = np.nan
    if zero_is_invalid(roles.keys, header):
        vectors[:, ~vectors.any(axis=0)] = np.nan
    for number, is_invalid in flag_rules(roles.keys, header):
        vectors[:, is_invalid(column(number))] = np.nan
    positions = [column(number) for number in (roles.x, roles.y, roles.z) if number is not None]
    placed = on_grid(positions, vectors, path, roles.are_named and may_scatter)
    return Field.of(*placed, roles.units, roles.length_units)


def check_count(path: Path, claimed: int, held: int) -> None:
    """A header never shapes the grid, but it does tell when rows are lost."""
    if held < claimed:
        raise InputError(
            f"{path} is truncated: its header claims {claimed:,} vectors, but it holds "
            f"{held:,}. Copy or export it again."
        )
