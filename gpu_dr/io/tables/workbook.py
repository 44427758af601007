"""The cells of a sheet of Excel or LibreOffice, read by calamine."""

import csv
import io
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

from gpu_dr.errors import InputError, library

SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
_FEWEST_ROWS = 4  # of numbers: a sheet with fewer holds notes or settings


def rows_of(path: Path, sheet: str | None) -> list[list[Any]]:
    """Of the named sheet, or of the only one that holds a table."""
    calamine = library("python_calamine", f"Reading {path}", "python-calamine")
    with open(path, "rb") as file, calamine.CalamineWorkbook.from_filelike(file) as book:
        names = book.sheet_names if sheet is None else [chosen(book.sheet_names, sheet, path)]
        sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in names}
        tables = [name for name, each in sheets.items() if len(sheets) == 1 or _has_table(each)]
        return sheets[chosen(tables or names, None, path)].to_python()


def chosen(names: Sequence[str], wanted: str | None, path: Path) -> str:
    """The sheet or group that is wanted, in any letter case; or else the only one."""
    found = [name for name in names if wanted is None or name.lower() == str(wanted).lower()]
    if len(found) != 1:
        problem = "several tables" if wanted is None else f"no table {wanted!r}"
        raise InputError(
            f"{path} has {problem}. Choose one with the option sheet: {', '.join(names)[:400]}."
        )
    return found[0]


def _has_table(sheet: Any) -> bool:
    rows = sheet.to_python(nrows=100)
    return sum(any(isinstance(cell, int | float) for cell in row) for row in rows) >= _FEWEST_ROWS


def as_text(rows: list[list[Any]]) -> bytes:
    """A line for each row, with tabs."""
    text = io.StringIO()
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(map(_plain, r) for r in rows)
    return text.getvalue().encode(errors="replace")


def _plain(cell: Any) -> Any:
    if isinstance(cell, str):
        return " ".join(cell.split())
    if isinstance(cell, timedelta):
        return cell.total_seconds()
    return int(cell) if isinstance(cell, bool) else cell
