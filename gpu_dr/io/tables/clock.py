"""The times in a logger's table: numbers, times of day, and dates."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo

import numpy as np

from gpu_dr.errors import InputError

DAY = 86400
_PLAIN_DATES = {
    re.compile(r"^(\d{4})[/.](\d\d)[/.](\d\d)"): r"\1-\2-\3",
    re.compile(r"^(\d\d)\.(\d\d)\.(\d{4})"): r"\3-\2-\1",
}
_EITHER_WAY = re.compile(r"(\d\d?)[/-](\d\d?)[/-](\d{4})(?!\d),?")
_CLOCK = re.compile(r"(\d+):(\d\d)(?::(\d\d(?:[.,]\d*)?))?(?:\s*([ap])m)?", re.IGNORECASE)


def date_order(cells: Iterable[str]) -> str | None:
    """Whether dates such as 03/04/2024 are "dmy" or "mdy"; None if that makes no difference."""
    days = {cell[:11] for cell in cells}
    pairs = {(int(day[1]), int(day[2])) for day in map(_EITHER_WAY.match, days) if day}
    for place, order in enumerate(("dmy", "mdy")):
        if any(pair[place] > 12 for pair in pairs):
            return order
    for first, second in sorted(pairs):
        if first != second:
            raise InputError(
                f"The dates begin {first:02}/{second:02}, which could be day and month either way "
                'round. Give dates="dmy" if the day comes first, or dates="mdy".'
            )
    return None


def _time_of_day(text: str, needs_seconds: bool) -> float | None:
    """By itself, 14:05 could as well be minutes and seconds."""
    clock = _CLOCK.fullmatch(text)
    if not clock or (needs_seconds and not (clock[3] or clock[4])):
        return None
    hours = int(clock[1]) % 12 + 12 * (clock[4] in "pP") if clock[4] else int(clock[1])
    return 3600 * hours + 60 * int(clock[2]) + float((clock[3] or "0").replace(",", "."))


def as_seconds(text: str, order: str | None = None) -> float:
    """A number, hours:minutes:seconds, or a date, which is UTC unless it says otherwise."""
    if (seconds := _time_of_day(text, needs_seconds=True)) is not None:
        return seconds
    try:
        return float(text or "nan")
    except ValueError:
        moment, seconds = _as_date(text, order)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() + seconds


def _as_date(text: str, order: str | None) -> tuple[datetime, float]:
    """A moment, and the seconds to add to it."""
    if day := _EITHER_WAY.match(text):
        month, number = (
            day.group(1, 2) if (order or date_order([text])) == "mdy" else day.group(2, 1)
        )
        text = f"{day[3]}-{month:0>2}-{number:0>2}{text[day.end() :]}"
    for pattern, iso in _PLAIN_DATES.items():
        text = pattern.sub(iso, text)
    if (seconds := _time_of_day(text[11:].strip(), needs_seconds=False)) is not None:
        return datetime.fromisoformat(text[:10]), seconds
    return datetime.fromisoformat(text), 0


@dataclass(frozen=True)
class Clock:
    """How a log writes its times: as a "number", a "clock" or a "date", perhaps in a zone."""

    kind: str = "number"
    zone: tzinfo | None = None
    order: str | None = None  # of day and month

    @classmethod
    def of(cls, text: str, order: str | None = None) -> "Clock":
        if _time_of_day(text, needs_seconds=True) is not None:
            return cls("clock")
        try:
            float(text or "nan")
        except ValueError:
            return cls("date", _as_date(text, order)[0].tzinfo, order)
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
        given, seconds = Clock.of(text, self.order), as_seconds(text, self.order)
        if self.kind == "number":
            return seconds
        if given.kind == "number":
            return start + seconds
        if self.zone and not given.zone and (offset := self.zone.utcoffset(None)):
            seconds -= offset.total_seconds()
        if "clock" in (self.kind, given.kind):
            seconds += DAY * round((start - seconds) / DAY)
        return seconds
