"""Coordinates, or a value for each snapshot, from the columns of a table."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gpu_dr.data.metadata import Metadata, are_usable, at_times
from gpu_dr.errors import InputError
from gpu_dr.io.tables.table import read_table


def read_coordinates(path: str | os.PathLike[str]) -> tuple[np.ndarray, Metadata]:
    """The columns `z1` to `zn` in any order, or every column of a table without a header.

    Beside them comes what the columns `run`, `snapshot` and `time` say.
    """
    table = read_table(path, text_columns=["run"])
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
    times, frames = (
        table.numbers(names.index(n)) if n in names else None for n in ("time", "snapshot")
    )
    timing = at_times(Metadata(), times)
    if frames is not None and are_usable(frames) and (frames != np.arange(len(frames))).any():
        timing = replace(
            timing,
            frames=frames.clip(0, 2**53).astype(np.int64),
            times=times if times is not None and are_usable(times) else None,
        )
    if "run" in names:
        runs = list(map(str, table.columns[names.index("run")]))
        places = {name: number for number, name in enumerate(dict.fromkeys(runs))}
        numbers = np.array([places[run] for run in runs], np.int64)
        timing = replace(
            timing, frames=timing.frames_of(len(runs)), run_numbers=numbers, run_names=tuple(places)
        )
    return coordinates, timing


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


def snapshot_columns(metadata: Metadata, n: int) -> dict[str, Any]:
    """The run, if there are several, the number, and the time, if it is known."""
    columns: dict[str, Any] = {}
    if metadata.run_names:
        columns["run"] = [metadata.run_names[number] for number in metadata.runs_of(n)]
    columns["snapshot"] = metadata.frames_of(n)
    if (times := metadata.times_of(n)) is not None:
        columns["time"] = times.round(12)
    return columns
