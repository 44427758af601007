"""A logger's table as a stack: a row for each time, and a named value for each sensor."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gpu_dr.backend.threads import spans
from gpu_dr.data.metadata import Metadata, at_times
from gpu_dr.data.source import FillingSource, Source, as_slice
from gpu_dr.data.stack import Stack
from gpu_dr.errors import InputError, warn
from gpu_dr.io.damage import check_unchanged, reading, stamp_of
from gpu_dr.io.readers.containers.arranged import UnpackedSource
from gpu_dr.io.readers.fields.columns import names_a_position
from gpu_dr.io.readers.fields.opening import start_of
from gpu_dr.io.readers.fields.tecplot_header import is_tecplot
from gpu_dr.io.tables import tdms
from gpu_dr.io.tables.log_table import TEXT_SUFFIXES, Columns, LogTable
from gpu_dr.io.tables.table import Table, parse_table, read_pieces


def holds_log(path: Path, time_column: object = None) -> bool:
    """Whether a text file begins a table with times, and without the positions of vectors."""
    if path.suffix.lower() not in TEXT_SUFFIXES:
        return False
    try:
        with reading(path, "a table"):
            start = start_of(path)
            table = LogTable(parse_table(b"\n".join(start.splitlines()[:-1]), path), ())
    except InputError:
        return False
    is_named = time_column is not None and table.take(str(time_column)) is not None
    has_times = bool(table.time_columns() or table.step) or (is_named and table.has_header)
    return has_times and not (is_tecplot(start) or names_a_position(tuple(table.names)))


def open_log(
    path: Path,
    variable: str | Sequence[str] | None = None,
    time_axis: int | str | None = None,
    sheet: str | None = None,
    dates: str | None = None,
) -> Stack:
    """The waveforms of a .tdms stay on disk. Other logs are held in memory, as float64."""
    given = Columns(None if time_axis is None else str(time_axis), dates=dates, sheet=sheet)
    if path.suffix.lower() == ".tdms":
        with tdms.opened(path, sheet) as group:
            log = LogTable(Table(path, group.names, group.columns(slice(1)), ""), ())
            if given.time is None and not log.time_columns():
                names = _keep_sensors(log, variable)
                source: Source = _Channels(path, sheet, log.left, len(group))
                return Stack(source, Metadata(dt=group.step, components=names))
    values, times, names = [], list[np.ndarray](), ()
    for table in read_pieces(path, sheet):
        log = LogTable(table, (), dates)
        if (found := log.take_times(given.time, times[-1][-1] if times else None)) is not None:
            times.append(found)
        dates, names = dates or log.clock.order, _keep_sensors(log, names or variable)
        values.append(log.values())
    clock = np.concatenate(times) if times else None
    if clock is not None and not np.isfinite(clock).all():
        row = np.isfinite(clock).argmin() + 1
        raise InputError(f"{path}: data row {row} has no time. Fill it in, or remove the row.")
    if clock is not None and log.clock.kind != "number":
        clock = (clock - clock[0]).round(6)  # dates are kept to a microsecond
    source = UnpackedSource(np.concatenate(values), path)
    return Stack(source, at_times(Metadata(components=names), clock))


def _keep_sensors(log: LogTable, wanted: str | Sequence[str] | None) -> tuple[str, ...]:
    if wanted is not None:
        names = wanted.split(",") if isinstance(wanted, str) else wanted
        log.left = [log.take_named(name, "sensor") for name in names]
    elif texts := [log.names[column] for column in log.left if log.is_remark(column)]:
        warn(f"Left out the text columns {', '.join(texts)} of {log.path}.")
        log.left = [column for column in log.left if not log.is_remark(column)]
    if not log.left or not all(map(log.is_numeric, log.left)):
        log.values()  # which says what is wrong
    return tuple(log.names[column] for column in log.left)


class _Channels(FillingSource):
    def __init__(self, path: Path, group: str | None, numbers: list[int], length: int) -> None:
        self.path, self._group, self._numbers, self._stamp = path, group, numbers, stamp_of(path)
        self.shape, self.dtype = (length, len(numbers)), np.dtype(float)

    def files(self) -> list[Path]:
        return [self.path]

    def read_into(self, out: np.ndarray, frames: np.ndarray, points: slice) -> None:
        check_unchanged(self.path, self._stamp)
        first = int(frames.min())
        rows, within = slice(first, int(frames.max()) + 1), as_slice(frames - first)
        with reading(self.path, "a table"), tdms.opened(self.path, self._group) as group:
            columns = group.columns(rows, self._numbers[points])
        picked = np.stack([column[within or frames - first] for column in columns])
        for some in spans(len(out), 1024):  # which stay in the cache while they are turned
            out[some] = picked[:, some].T
