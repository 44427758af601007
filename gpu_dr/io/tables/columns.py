"""Coordinates, or a value for each snapshot, from the columns of a table."""

import os
import re
from pathlib import Path

import numpy as np

from gpu_dr.data.metadata import even_step
from gpu_dr.errors import InputError
from gpu_dr.io.tables.table import read_table


def read_coordinates(path: str | os.PathLike[str]) -> tuple[np.ndarray, float | None]:
    """The columns `z1` to `zn` in any order, or every column of a table without a header.

    Beside them comes `dt`, where a column `time` rises in equal steps.
    """
    table = read_table(path)
    columns = list(range(len(table.columns)))
    names = [name.strip().lower() for name in table.names or ()]
    if table.names is not None:
        matches = (re.fullmatch(r"z(\d{1,9})", name) for name in names)
        named = sorted((int(match[1]), column) for column, match in enumerate(matches) if match)
        if not named or [number for number, _ in named] != list(range(1, len(named) + 1)):
            raise InputError(
                f"{path} has the columns {', '.join(table.names)}. Name the coordinates z1, z2 "
                "and so on, each once and none left out."
            )
        columns = [column for _, column in named]
    coordinates = np.column_stack([table.numbers(column) for column in columns])
    lost = np.isnan(coordinates).all(axis=1)
    if len(bad := np.flatnonzero(~(np.isfinite(coordinates).all(axis=1) | lost))):
        raise InputError(f"{path} lacks a coordinate in data row {bad[0] + 1}. Fill or remove it.")
    times = table.numbers(names.index("time")) if "time" in names else np.empty(0)
    return coordinates, even_step(times)


def read_series(path: Path, column: str | None) -> tuple[str, np.ndarray]:
    """The name and the numbers of a column: by its name, its number from 1, or else the last."""
    table = read_table(path)
    names = table.names or [f"column {i + 1}" for i in range(len(table.columns))]
    places = {str(i + 1): i for i in range(len(names))}
    places |= {name.strip().lower(): i for i, name in enumerate(names)}
    place = len(names) - 1 if column is None else places.get(column.strip().lower())
    if place is None:
        raise InputError(f"{path} has no column {column!r}. Choose from {', '.join(names)}.")
    return names[place] if table.names else path.stem, table.numbers(place)
