"""A logger's table: finding its columns by name, and reading its clock."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo

import numpy as np

from gpu_dr.errors import InputError
from gpu_dr.io.tables.table import Table
from gpu_dr.regimes.sensors import plain

SUFFIXES = (".csv", ".tsv", ".txt", ".tab", ".dat", ".log", ".lvm", "")  # OpenFOAM's have none
_TIME_NAME = re.compile(
    r"(?:(?:unix|elapsed|date|relative)[ _]?)?"
    r"(?:time|t|time[ _]?stamp|date|zeit|temps|seconds|x_value)"
    r"(?:[ _/]*[\[(/ _]\s*(?P<unit>[^\])]*)[\])]?)?"
)
_SECONDS_IN = {"ns": 1e-9, "us": 1e-6, "μs": 1e-6, "ms": 1e-3, "min": 60, "h": 3600}
_DAY = 86400
# Day and month between slashes could be either way round, so that form is refused.
_PLAIN_DATES = {
    re.compile(r"^(\d{4})[/.](\d\d)[/.](\d\d)"): r"\1-\2-\3",
    re.compile(r"^(\d\d)\.(\d\d)\.(\d{4})"): r"\3-\2-\1",
}
_CLOCK = re.compile(r"(\d+):(\d\d):(\d\d(?:[.,]\d*)?)")


def as_seconds(text: str) -> float:
    """A number, hours:minutes:seconds, or a date, which is UTC unless it says otherwise."""
    if clock := _CLOCK.fullmatch(text):
        return 3600 * int(clock[1]) + 60 * int(clock[2]) + float(clock[3].replace(",", "."))
    try:
        return float(text or "nan")
    except ValueError:
        moment = _as_date(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _as_date(text: str) -> datetime:
    for pattern, iso in _PLAIN_DATES.items():
        text = pattern.sub(iso, text)
    return datetime.fromisoformat(text)


@dataclass(frozen=True)
class Clock:
    """How a log writes its times: as a "number", a "clock" or a "date", perhaps in a zone."""

    kind: str = "number"
    zone: tzinfo | None = None

    @classmethod
    def of(cls, text: str) -> "Clock":
        if _CLOCK.fullmatch(text):
            return cls("clock")
        try:
            float(text or "nan")
        except ValueError:
            return cls("date", _as_date(text).tzinfo)
        return cls()

    def show(self, seconds: float) -> str:
        if self.kind == "number":
            return f"{round(seconds, 9):.13g}"
        moment = datetime.fromtimestamp(seconds, self.zone or UTC).replace(tzinfo=self.zone)
        if self.kind == "clock":
            return moment.time().isoformat("microseconds")
        return moment.isoformat(" ", "microseconds")

    def column(self, times: np.ndarray) -> np.ndarray | list[str]:
        return times if self.kind == "number" else [self.show(time) for time in times.tolist()]

    def moment(self, text: str, start: float) -> float:
        """The time that a user means, in a query that starts at `start`."""
        given, seconds = Clock.of(text), as_seconds(text)
        if self.kind == "number":
            return seconds
        if given.kind == "number":
            return start + seconds
        if self.zone and not given.zone and (offset := self.zone.utcoffset(None)):
            seconds -= offset.total_seconds()
        if "clock" in (self.kind, given.kind):
            seconds += _DAY * round((start - seconds) / _DAY)
        return seconds


class LogTable:
    """Columns are taken one by one for their roles. Those that remain are the sensors."""

    def __init__(self, table: Table, ignore: Sequence[str]) -> None:
        self.path, self._table, self.clock = table.path, table, Clock()
        self.has_header = self._table.names is not None
        self.names = self._table.names or [str(n + 1) for n in range(len(self._table.columns))]
        ignored = {plain(name) for name in ignore} | {""}  # a row index has no name
        self.left = [n for n, name in enumerate(self.names) if plain(name) not in ignored]
        self.step: float | None = None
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

    def take_times(self, name: str | None, after: float | None = None) -> np.ndarray | None:
        """The time column, in seconds if its name states a unit. It goes on from `after`."""
        if name is None:
            matches = {n: _TIME_NAME.fullmatch(plain(self.names[n])) for n in self.left}
            found = [n for n, match in matches.items() if match]
            if len(found) > 1:  # T or T_wall beside a time is a temperature
                found = [n for n in found if not re.match(r"t\b|t_", plain(self.names[n]))] or found
            if len(found) > 1:
                raise InputError(
                    f"{self.path} has several time columns: "
                    f"{', '.join(self.names[n] for n in found)}. Choose one with --time-column "
                    "and --ignore the others."
                )
            if not found:
                return None if self.step is None else self._counted(self.step, after)
            name = self.names[found[0]]
        column = self.take_named(name, "time")
        if self._table.is_numeric(column):
            unit = re.search(r"[\[(/ _]\s*(\w+)\s*[\])]?$", plain(name))
            return self._table.numbers(column) * _SECONDS_IN.get(unit[1] if unit else "", 1)
        times = np.empty(len(self._table))
        for row, cell in enumerate(self._table.columns[column]):
            try:
                times[row] = as_seconds(cell)
            except ValueError:
                raise InputError(
                    f"{self.path}: column {name} has {cell[:40]!r} in data row {row + 1}, which is "
                    "no time. Write numbers, or dates as 2024-03-31 14:05:00.25."
                ) from None
        given = ~np.isnan(times)
        self.clock = Clock.of(self._table.columns[column][given.argmax()])
        if self.clock.kind == "clock" and (times[given] < _DAY).all():  # it may pass midnight
            times[given] = np.unwrap(times[given], period=_DAY)
            if after is not None:
                times += _DAY * round((after - times[given][0]) / _DAY)
        return times

    def _counted(self, step: float, after: float | None) -> np.ndarray:
        return step * np.arange(len(self._table)) + (0 if after is None else after + step)

    def is_numeric(self, column: int) -> bool:
        return self._table.is_numeric(column)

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
