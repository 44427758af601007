"""Tables as people save them: any separator, decimal commas, titles and empty rows."""

import codecs
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from gpu_dr.backend.threads import spans
from gpu_dr.errors import InputError
from gpu_dr.io.damage import read_whole, reading
from gpu_dr.io.tables import tdms, workbook
from gpu_dr.io.tables.table_layout import (
    MISSING,
    NUMBER,
    SPACES,
    Layout,
    find_layout,
    is_comment,
    split_cells,
    without_empty_end,
)

_HEAD_LINES, _TAIL_LINES = 1000, 9
_PIECE_BYTES = 2**22
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_TO_PYTHON_NUMBER = str.maketrans({",": ".", "d": "e", "D": "e", "−": "-"})


class NotATableError(InputError):
    """The file holds no rows of numbers."""


@dataclass
class Table:
    """Columns of float64, with NaN for empty cells, or of `str` objects where there is text."""

    path: Path
    names: list[str] | None  # None without a header
    columns: list[np.ndarray]
    preamble: str  # everything above the first row
    step: float | None = None  # of time, where the file states it

    def __len__(self) -> int:
        return len(self.columns[0])

    def is_numeric(self, column: int) -> bool:
        return self.columns[column].dtype != object

    def numbers(self, column: int) -> np.ndarray:
        """A column that must hold numbers; the error names the first cell that does not."""
        cells = self.columns[column]
        if self.is_numeric(column):
            return cells
        row = _first_text(cells) or 0
        raise InputError(
            f"{self.path}: column {self.names[column] if self.names else column + 1} has "
            f"{cells[row][:40]!r} in data row {row + 1}, which is not a number. Write numbers "
            "without units or thousands separators, and leave missing ones empty."
        )


def read_table(
    path: str | os.PathLike[str], text_columns: Sequence[str] = (), sheet: str | None = None
) -> Table:
    """Read a table. The columns named in `text_columns` stay text even if they hold numbers."""
    path = Path(path)
    with reading(path, "a table"):
        if (suffix := path.suffix.lower()) == ".tdms":
            with tdms.opened(path, sheet) as group:
                return Table(path, group.names, group.columns(slice(None)), "", group.step)
        if suffix in workbook.SUFFIXES:
            return _from_cells(workbook.rows_of(path, sheet), path, text_columns)
        return parse_table(read_whole(path), path, text_columns)


def _from_cells(rows: list[list[Any]], path: Path, text_columns: Sequence[str]) -> Table:
    """As its text would be read. Rows of nothing but numbers need not become text."""
    with suppress(ValueError, TypeError):
        table = parse_table(workbook.as_text(rows[: _HEAD_LINES // 10]), path, text_columns)
        values = np.array(rows[table.preamble.count("\n") :], float)
        if len(table.columns) == values.shape[1] and not text_columns:
            return replace(table, columns=list(values.T))
    return parse_table(workbook.as_text(rows), path, text_columns)


def read_pieces(path: Path, sheet: str | None = None) -> Iterator[Table]:
    """A table of any length, a few megabytes of rows at a time. A sheet is read whole."""
    if path.suffix.lower() in workbook.SUFFIXES:
        yield read_table(path, sheet=sheet)
    elif path.suffix.lower() == ".tdms":
        with reading(path, "a table"), tdms.opened(path, sheet) as group:
            pieces = spans(len(group), max(1, _PIECE_BYTES // 8 // len(group.names)))
        for rows in pieces:
            with reading(path, "a table"), tdms.opened(path, sheet) as group:
                columns = group.columns(rows)
            yield Table(path, group.names, columns, "", group.step)
    else:
        yield from _pieces_of_text(path)


def _pieces_of_text(path: Path) -> Iterator[Table]:
    with reading(path, "a text table"), open(path, "rb") as file:
        size, preamble = os.fstat(file.fileno()).st_size, ""
        while True:
            is_last = size - file.tell() < 2 * _PIECE_BYTES  # so closing remarks come with rows
            data = file.read() if is_last else file.read(_PIECE_BYTES) + file.readline()
            yield (table := parse_table(preamble.encode() + data, path))
            if file.tell() >= size or is_last:
                return
            preamble = table.preamble


def to_text(data: bytes) -> str:
    return data.decode("utf-8-sig", errors="replace")


def parse_table(data: bytes, path: Path, text_columns: Sequence[str] = ()) -> Table:
    if b"\0" in data:
        raise NotATableError(
            f"{path} has zero bytes, so it is binary, damaged or UTF-16. Save it as UTF-8 text."
        )
    data = data.removeprefix(codecs.BOM_UTF8).rstrip(b"\x1a")
    if b"\n" not in data:
        data = data.replace(b"\r", b"\n")
    if data.startswith(b"# Probe 0 ("):
        data = _plain_probes(data)
    layout, start = _locate(data, path)
    names = list(layout.names or ())
    as_text = [name in text_columns for name in names]
    as_text += [False] * (len(layout.textual) - len(names))
    columns = _read_regular(data[start:], layout, as_text)
    if columns is None:
        columns = _read_irregular(data[start:], layout, as_text, path)
    while len(columns) > max(1, len(names)) and _is_empty(columns[-1]).all():
        columns.pop()  # each row ends with a separator
    names += [""] * (len(columns) - len(names))
    return Table(path, names if layout.names else None, columns, to_text(data[:start]))


def _plain_probes(data: bytes) -> bytes:
    """OpenFOAM brackets a probe's vector, and writes -1e+300 for a probe outside the mesh."""
    head = re.match(rb"(?:#.*\n?)*", data)[0]  # type: ignore[index]
    body = data[len(head) :].translate(None, b"()").replace(b"-1e+300", b"nan")
    probes = re.findall(rb"(?m)^# Probe \d+ \(.*", head)
    each = (len(body.lstrip().partition(b"\n")[0].split()) - 1) // len(probes)
    parts = {1: [""], 3: ["_x", "_y", "_z"]}.get(each) or [f"_{n}" for n in range(each)]
    names = " ".join(f"{probe}{part}" for probe in range(len(probes)) for part in parts)
    return b"\n".join([*probes, f"# Time {names}".encode(), body])


def _locate(data: bytes, path: Path) -> tuple[Layout, int]:
    """The layout, and the offset of the first row."""
    tail = data.rstrip(b" \t\r\n,;").rsplit(b"\n", _TAIL_LINES)[-_TAIL_LINES:]
    last_lines = [to_text(line).replace("\r", "") for line in tail]
    for n_lines in (4, _HEAD_LINES):
        head = data.split(b"\n", n_lines)[:n_lines]
        if layout := find_layout([to_text(line).replace("\r", "") for line in head], last_lines):
            return layout, sum(len(line) + 1 for line in head[: layout.first_row])
    raise NotATableError(f"{path} holds no table of numbers. Check that it is the right file.")


def read_delimited(
    body: bytes, separator: str, numeric: Sequence[bool], decimal: str = "."
) -> list[np.ndarray] | None:
    """Rows that all fit `numeric`, parsed without the GIL; None if any does not."""
    import pyarrow
    from pyarrow import csv

    types = {
        str(n): pyarrow.float64() if yes else pyarrow.string() for n, yes in enumerate(numeric)
    }
    try:
        table = csv.read_csv(
            pyarrow.BufferReader(body),
            csv.ReadOptions(use_threads=False, column_names=list(types), block_size=2**22),
            csv.ParseOptions(delimiter=separator),
            csv.ConvertOptions(column_types=types, null_values=MISSING, decimal_point=decimal),
            pyarrow.system_memory_pool(),
        )
    except pyarrow.ArrowInvalid:
        return None
    return [
        np.concatenate([np.empty(0), *map(_floats, column.chunks)])
        if yes
        else np.array([cell.strip() for cell in column.to_pylist()], object)
        for column, yes in zip(table.columns, numeric, strict=True)
    ]


def _floats(chunk: Any) -> np.ndarray:
    """From the buffers, since Arrow's own conversion imports pandas wherever that is installed."""
    present, content = chunk.buffers()
    values = np.frombuffer(content, float, len(chunk))
    if not chunk.null_count:
        return values
    bits = np.unpackbits(np.frombuffer(present, np.uint8), count=len(chunk), bitorder="little")
    return np.where(bits, values, np.nan)


def _is_empty(column: np.ndarray) -> np.ndarray:
    return column == "" if column.dtype == object else np.isnan(column)


def _read_regular(body: bytes, layout: Layout, as_text: list[bool]) -> list[np.ndarray] | None:
    separator = layout.separator
    if len(as_text) != len(layout.textual):
        return None
    if separator == SPACES:
        body = _single_spaces(body)
    numeric = [not (seen or asked) for seen, asked in zip(layout.textual, as_text, strict=True)]
    decimal = "," if separator != "," and b"," in body and b"." not in body[:4096] else "."
    columns = read_delimited(body, separator, numeric, decimal)
    if columns is None or np.all([_is_empty(column) for column in columns], axis=0).any():
        return None
    return columns


def _single_spaces(body: bytes) -> bytes:
    """One space between cells, and none at either end of a line."""
    codes = np.frombuffer(b"\n" + body.replace(b"\t", b" ") + b"\n", np.uint8)
    codes = codes[1:][(codes[1:] != ord(" ")) | (codes[:-1] > ord(" "))]
    return codes[:-1][(codes[:-1] != ord(" ")) | (codes[1:] > ord(" "))].tobytes()


def _read_irregular(
    body: bytes, layout: Layout, as_text: list[bool], path: Path
) -> list[np.ndarray]:
    """Line by line: skips comments, empty rows and closing remarks, and names a faulty row."""
    width, rows = len(as_text), []
    lines = to_text(body).replace("\r", "").split("\n")
    last_with_digit = next((n for n in reversed(range(len(lines))) if _has_digit(lines[n])), 0)
    for number, line in enumerate(lines):
        cells = split_cells(line, layout.separator)
        filled = without_empty_end(cells)
        fits = len(filled) <= width and len(cells) >= len(layout.numeric)
        remark = number > last_with_digit or is_comment(line)
        is_row = fits and all(
            cell in MISSING or NUMBER.fullmatch(cell)
            for cell, yes in zip(cells if remark else (), layout.numeric, strict=False)
            if yes
        )
        if not filled or filled == layout.names or (remark and not is_row):
            continue
        if not fits:
            raise InputError(
                f"{path}: line {layout.first_row + number + 1} has {len(filled)} cells, but the "
                f"table has {width} columns. The file is truncated or damaged there; repair "
                "that line, or export the file again."
            )
        rows.append(filled + [""] * (width - len(filled)))
    columns = list(np.array(rows, object).reshape(-1, width).T)
    numeric = [n for n in range(width) if not as_text[n] and _first_text(columns[n]) is None]
    _check_decimal_marks([columns[n] for n in numeric], path)
    for n in numeric:
        cells = ["nan" if c in MISSING else c.translate(_TO_PYTHON_NUMBER) for c in columns[n]]
        columns[n] = np.array(cells, float)
    return columns


def _has_digit(line: str) -> bool:
    return any(map(str.isdigit, line))


def _first_text(cells: np.ndarray) -> int | None:
    rows = (n for n, cell in enumerate(cells) if cell not in MISSING and not NUMBER.fullmatch(cell))
    return next(rows, None)


def _check_decimal_marks(columns: list[np.ndarray], path: Path) -> None:
    """With both marks in one table, "1,250" may be a thousand times what it seems."""
    marked = [[cell for cells in columns for cell in cells if mark in cell] for mark in ".,"]
    for these, others in (marked, marked[::-1]):
        if these and others and all(map(_GROUPED.fullmatch, these)):
            raise InputError(
                f"{path} has both {others[0]!r} and {these[0]!r}, whose mark may part thousands. "
                "Save it with one decimal mark and no thousands separators."
            )
