"""From the columns of a table or a Tecplot zone to a field."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from gpu_dr.errors import InputError
from gpu_dr.io.fields.columns import Roles
from gpu_dr.io.fields.field import Field
from gpu_dr.io.fields.grid import on_grid
from gpu_dr.io.fields.validity import flag_rules, zero_is_invalid
from gpu_dr.io.stack import Metadata


def assemble(
    column: Callable[[int], np.ndarray],
    roles: Roles,
    header: str,
    path: Path,
    dtype: Any = np.float32,
) -> Field:
    with np.errstate(over="ignore"):
        vectors = np.array([column(number) for number in roles.components], dtype)
    vectors[np.isinf(vectors)] = np.nan
    if zero_is_invalid(roles.keys, header):
        vectors[:, ~vectors.any(axis=0)] = np.nan
    for number, is_invalid in flag_rules(roles.keys, header):
        vectors[:, is_invalid(column(number))] = np.nan
    x, y, values = on_grid(column(roles.x), column(roles.y), vectors, path)
    components = tuple("uvw"[: len(values)])
    return Field(
        values, Metadata("fields", x, y, None, components, roles.units, roles.length_units)
    )


def check_count(path: Path, claimed: int, held: int) -> None:
    """A header never shapes the grid, but it does tell when rows are lost."""
    if held < claimed:
        raise InputError(
            f"{path} is truncated: its header claims {claimed:,} vectors, but it holds "
            f"{held:,}. Copy or export it again."
        )
