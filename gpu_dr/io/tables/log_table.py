"""A logger's table: finding its columns by name, and reading its times."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gpu_dr.errors import InputError
from gpu_dr.io.tables.clock import DAY, Clock, as_seconds, date_order
from gpu_dr.io.tables.table import Table

TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".tab", ".dat", ".log", ".lvm", "")  # OpenFOAM has none
_TIME_NAME = re.compile(
    r"(?:(?:unix|elapsed|date|relative)[ _]?)?"
    r"(?:time|t|time[ _]?stamp|date|datum|(?:uhr)?zeit|temps|seconds|x_value)"
    r"(?:[ _/]*[\[(/ _]\s*(?P<unit>[^\])]*)[\])]?)?"
)
_DATE_ALONE = re.compile(r"\d+([-/.])\d\d?\1\d+")
_CLOCK_ALONE = re.compile(r"\d\d?:\d\d[\d:.,]*\s*(?:[apAP][mM])?")
_READING = re.compile(r"[-+−(]?\d[\d\s.,']*(?:[eE][-+]?\d+)?[-)]?")
_SECONDS_IN = {"ns": 1e-9, "us": 1e-6, "μs": 1e-6, "ms": 1e-3, "min": 60, "h": 3600}


def plain(name: str) -> str:
    """A name without what people and their programs vary freely."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


@dataclass(frozen=True)
class Columns:
    """The user's word on which column is what, how dates are written, and which sheet to read."""

    time: str | None = None
    label: str | None = None
    ignore: Sequence[str] = ()
    dates: str | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        if self.dates not in (None, "dmy", "mdy"):
            raise InputError(f'dates must be "dmy" or "mdy", not {self.dates!r}.')


class LogTable:
    """Columns are taken one by one for their roles. Those that remain are the sensors."""

    def __init__(self, table: Table, ignore: Sequence[str], dates: str | None = None) -> None:
        self._dates = dates
        self.path, self._table, self.clock = table.path, table, Clock()
        self.has_header = self._table.names is not None
        self.names = self._table.names or [str(n + 1) for n in range(len(self._table.columns))]
        ignored = {plain(name) for name in ignore} | {""}  # a row index has no name
        self.left = [n for n, name in enumerate(self.names) if plain(name) not in ignored]
        self.step = table.step
        if table.preamble.startswith("LabVIEW Measurement"):
            self._follow_labview()

    def _follow_labview(self) -> None:
        """It names a column for comments and one for times, even where it leaves them empty."""
        self.take("comment")
        if re.search(r"(?m)^X_Columns\WNo\b", self._table.preamble):
            self.take("x_value")
            if stated := re.search(
                r"(?m)^Delta_X\W(\d+(?:[.,]\d+)?(?:E[-+]?\d+)?)", self._table.preamble
            ):
                self.step = float(stated[1].replace(",", "."))

    def take(self, *names: str) -> int | None:
        """The first column with one of these names, if there is one."""
        for column in self.left:
            if plain(self.names[column]) in map(plain, names):
                self.left.remove(column)
                return column
        return None

    def take_named(self, name: str, role: str) -> int:
        if (column := self.take(name)) is None:
            raise InputError(f"{self.path} has no {role} column {name!r}. {self.listing}")
        return column

    @property
    def listing(self) -> str:
        if not self.has_header:
            return "It has no header, so its columns go by number, from 1."
        return f"Its columns are {', '.join(self.names[:8])}{', ...' * (len(self.names) > 8)}."

    def time_columns(self) -> list[int]:
        """Those left whose names say so."""
        found = [n for n in self.left if _TIME_NAME.fullmatch(plain(self.names[n]))]
        if len(found) > 1:  # T or T_wall beside a time is a temperature
            return [n for n in found if not re.match(r"t\b|t_", plain(self.names[n]))] or found
        return found

    def take_times(self, name: str | None, after: float | None = None) -> np.ndarray | None:
        """The time column, in seconds if its name states a unit. It goes on from `after`."""
        found = self.time_columns()
        days = [n for n in found if self._all_match(n, _DATE_ALONE)]
        clocks = [n for n in self.left if self._all_match(n, _CLOCK_ALONE)]
        if name is None:
            if len(days) == 1 and set(found) & set(clocks):
                found.remove(days[0])
            if len(found) > 1:
                raise InputError(
                    f"{self.path} has several time columns: "
                    f"{', '.join(self.names[n] for n in found)}. Choose one with --time-column "
                    "and --ignore the others. A date such as 2024-03-31 is joined to a time of day."
                )
            if not found:
                return None if self.step is None else self._counted(self.step, after)
            name = self.names[found[0]]
        column = self.take_named(name, "time")
        cells = self._table.columns[column]
        if self._table.is_numeric(column):
            unit = re.search(r"[\[(/ _]\s*(\w+)\s*[\])]?$", plain(name))
            return cells * _SECONDS_IN.get(unit[1] if unit else "", 1)
        if len(days) == 1 and column in clocks:
            self.left.remove(days[0])
            cells = np.where(cells == "", "", self._table.columns[days[0]] + " " + cells)
        return self._parsed(cells, name, after)

    def _all_match(self, column: int, pattern: re.Pattern[str]) -> bool:
        """Judged by its first few cells."""
        cells = (
            [] if self.is_numeric(column) else list(filter(None, self._table.columns[column][:9]))
        )
        return bool(cells) and all(map(pattern.fullmatch, cells))

    def _parsed(self, cells: np.ndarray, name: str, after: float | None) -> np.ndarray:
        times, order = np.empty(len(cells)), self._dates or date_order(cells)
        for row, cell in enumerate(cells):
            try:
                times[row] = as_seconds(cell, order)
            except (ValueError, OverflowError):
                raise InputError(
                    f"{self.path}: column {name} has {cell[:40]!r} in data row {row + 1}, which is "
                    "no time. Write numbers, or dates as 2024-03-31 14:05:00.25."
                ) from None
        if not (given := np.isfinite(times)).any():
            return times
        self.clock = Clock.of(cells[given.argmax()], order)
        if self.clock.kind == "clock" and (times[given] < DAY).all():  # it may pass midnight
            times[given] = np.unwrap(times[given], period=DAY)
            if after is not None:
                times += DAY * round((after - times[given][0]) / DAY)
        return times

    def _counted(self, step: float, after: float | None) -> np.ndarray:
        return step * np.arange(len(self._table)) + (0 if after is None else after + step)

    def is_numeric(self, column: int) -> bool:
        return self._table.is_numeric(column)

    def is_remark(self, column: int) -> bool:
        """Whether it holds words, and not readings of which some are miswritten."""
        cells = () if self.is_numeric(column) else set(self._table.columns[column]) - {""}
        return 2 * sum(bool(_READING.fullmatch(cell)) for cell in cells) < len(cells)

    def texts(self, column: int) -> np.ndarray:
        cells = self._table.columns[column]
        if self.is_numeric(column):
            numbers, positions = np.unique(cells, return_inverse=True)
            return np.array(["" if np.isnan(n) else f"{n:.15g}" for n in numbers])[positions]
        return cells.astype(str)

    def values(self) -> np.ndarray:
        """The remaining columns, `(rows, sensors)`."""
        if not self.left:
            raise InputError(f"{self.path} has no column of sensor readings. {self.listing}")
        try:
            return np.column_stack([self._table.numbers(column) for column in self.left])
        except InputError as error:
            raise InputError(
                f"{error} If it is no sensor, use --ignore or --label-column."
            ) from None
