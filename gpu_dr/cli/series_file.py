"""A value for each snapshot, from a column of a text table."""

from pathlib import Path

import numpy as np

from gpu_dr.errors import InputError
from gpu_dr.io.tables.table import read_table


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
