"""CSV files that a spreadsheet opens safely and that read back to the same numbers."""

import csv
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from gpu_dr.io.output import atomic_write

_FORMULA_STARTS = ("=", "+", "-", "@")


def write_csv(
    path: str | os.PathLike[str],
    header: Sequence[str],
    rows: Iterable[Iterable[Any]] | None = None,
    *,
    columns: Sequence[Iterable[Any]] | None = None,
    overwrite: bool = False,
    inputs: Iterable[Path] = (),
) -> None:
    """Write `rows`, or `columns` of equal length, whole or not at all. None is an empty cell."""
    if rows is None:
        rows = zip(*columns or (), strict=True)
    with (
        atomic_write(path, overwrite=overwrite, inputs=inputs) as partial,
        open(partial, "w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        plain, quoted = csv.writer(file), csv.writer(file, quoting=csv.QUOTE_ALL)
        for part in ([header], rows):
            for row in part:
                cells = [_cell(value) for value in row]
                # Some locales split at these, which would start a new cell inside a user's text.
                splits = any(";" in cell or "\t" in cell for cell in cells)
                (quoted if splits else plain).writerow(cells)


def _cell(value: Any) -> str:
    if value is None:
        return ""
    text = str(value)  # of a Python or NumPy float: the shortest digits that read back exactly
    if isinstance(value, str | os.PathLike) and (
        text.lstrip().startswith(_FORMULA_STARTS) or text.startswith(("\t", "\r"))
    ):
        return "'" + text
    return text
