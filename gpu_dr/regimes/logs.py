"""Training records and queries from a logger's tables."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gpu_dr.errors import InputError, warn
from gpu_dr.io.tables.clock import Clock
from gpu_dr.io.tables.log_table import Columns, LogTable, plain
from gpu_dr.io.tables.table import Table, read_pieces, read_table
from gpu_dr.regimes.records import FEWEST_SNAPSHOTS

_JITTER = 0.2  # of a step: room for a clock that was rounded
_LONGEST_GAP, _MOST_DROPPED = 0.1, 0.3  # of a stretch's rows
_SENSOR_COLUMNS = ("sensor", "sensor_id", "sensor id", "channel", "probe", "tap", "name")
_QUERY_COLUMNS = ("query", "query_id", "query id")


@dataclass(frozen=True)
class LoggedRun:
    label: str
    values: np.ndarray  # (n_t, sensors)
    dt: float
    names: list[str] | None

    def ordered_as(self, names: list[str] | None, path: Path) -> np.ndarray:
        """The values with their columns in another file's order."""
        if names is None or self.names is None:
            return self.values
        own = {plain(name): column for column, name in enumerate(self.names)}
        if odd := sorted(own.keys() ^ set(map(plain, names))):
            raise InputError(
                f"{path} and the records before it differ in the sensors {', '.join(odd[:8])}. "
                "Use the same ones in all, or --ignore these."
            )
        return self.values[:, [own[plain(name)] for name in names]]


def read_runs(path: Path, label: str, columns: Columns, dt: float | None) -> list[LoggedRun]:
    """One run, or with a label column one for each unbroken stretch of a label."""
    table = LogTable(read_table(path, sheet=columns.sheet), columns.ignore, columns.dates)
    labels = None
    if columns.label:
        labels = _one_spelling(table.texts(table.take_named(columns.label, "label")))
    times = table.take_times(columns.time)
    values = table.values()
    if times is None and dt is None:
        raise InputError(
            f"{path} has no time column. Name it with --time-column, or give --dt. {table.listing}"
        )
    names = [table.names[column] for column in table.left] if table.has_header else None
    if names and len(set(map(plain, names))) < len(names):
        raise InputError(f"{path} has two sensor columns of one name. Rename one of them.")
    if times is not None and dt is None:
        used = np.arange(len(times)) if labels is None else np.flatnonzero(labels != "")
        _check_times(times, used, path)
    stretches = [(label, np.arange(len(values)))] if labels is None else _stretches(labels, times)
    if times is not None:  # some loggers write the newest first
        stretches = [
            (k, rows[:: 1 - 2 * (times[rows[0]] > times[rows[-1]])]) for k, rows in stretches
        ]
        if dt is None:
            stretches = [
                (k, part) for k, rows in stretches for part in _between_pauses(times, rows)
            ]
    long = [stretch for stretch in stretches if len(stretch[1]) >= FEWEST_SNAPSHOTS]
    if lost := {name for name, _ in stretches} - {name for name, _ in long}:
        raise InputError(
            f"Too few rows: {path} has no stretch of {FEWEST_SNAPSHOTS} rows of {min(lost)!r}. "
            "Correct that label, or record several periods of each regime."
        )
    if not long:
        raise InputError(f"The column {columns.label} of {path} is empty. Label some rows.")
    if len(long) < len(stretches):
        warn(f"Left out {len(stretches) - len(long)} stretches of under {FEWEST_SNAPSHOTS} rows.")
    _check_sensors(values, [table.names[column] for column in table.left], path)
    runs = []
    for name, rows in long:
        step, places = (
            (dt, np.arange(len(rows))) if dt is not None else _even_step(times, rows, path)
        )
        series = np.full((places[-1] + 1, values.shape[1]), np.nan)
        series[places] = values[rows]
        runs.append(LoggedRun(name, series, step, names))
    return runs


def _one_spelling(labels: np.ndarray) -> np.ndarray:
    """Labels that differ only in case or spaces take the first one's form."""
    first: dict[str, str] = {}
    forms = {text: first.setdefault(plain(text), text) for text in dict.fromkeys(labels.tolist())}
    return np.array([forms[text] for text in labels.tolist()])


def _check_times(times: np.ndarray, rows: np.ndarray, path: Path) -> None:
    if len(wrong := rows[~np.isfinite(times[rows])]):
        raise InputError(
            f"{path}: data row {wrong[0] + 1} has no time. Fill it in, or remove the row."
        )


def _check_sensors(values: np.ndarray, names: list[str], path: Path) -> None:
    """A counter or a setting, taken for a sensor, would swamp the modes or give the label away."""
    steps = np.diff(values, axis=0)
    if (counts := (steps > 0).all(0) | (steps < 0).all(0)).any():
        raise InputError(
            f"{path}: column {names[counts.argmax()]} only ever rises or falls, like a counter or "
            "a clock. Leave it out with --ignore, or name it with --time-column."
        )
    changes = (np.abs(steps) > 0).sum(0)
    if (still := changes * FEWEST_SNAPSHOTS < changes.max()).any():
        warn(
            f"{path}: the columns {', '.join(np.array(names)[still][:8])} hardly ever change. If "
            "they are settings or dead sensors, use --ignore or --label-column."
        )


def _stretches(labels: np.ndarray, times: np.ndarray | None) -> list[tuple[str, np.ndarray]]:
    """Rows without a label belong to no regime. Labels that take turns row by row stay whole."""
    found = []
    for label in filter(None, dict.fromkeys(labels.tolist())):
        rows = np.flatnonzero(labels == label)
        breaks = np.diff(rows) > 1
        if times is not None and len(rows) > 1:
            steps = np.diff(times[rows])
            usual = np.nanmedian(steps)
            restarts = steps * usual < 0
            breaks = restarts | (breaks & ~(np.abs(steps - usual) < abs(usual) / 2))
        found += [(label, part) for part in np.split(rows, np.flatnonzero(breaks) + 1)]
    return found


def _between_pauses(times: np.ndarray, rows: np.ndarray) -> list[np.ndarray]:
    """A gap too long to bridge parts two runs."""
    steps = np.diff(times[rows])
    if len(rows) < FEWEST_SNAPSHOTS or not (usual := np.median(steps)) > 0:
        return [rows]
    return np.split(rows, 1 + np.flatnonzero(steps > usual * (1.5 + _LONGEST_GAP * len(rows))))


def _even_step(times: np.ndarray | None, rows: np.ndarray, path: Path) -> tuple[float, np.ndarray]:
    """Also gives each row's number of steps, which leaves room for dropped rows."""
    assert times is not None
    elapsed = times[rows] - times[rows[0]]
    usual = np.quantile(steps := np.diff(elapsed), 0.5, method="lower")
    if usual > 0:
        single = steps[np.abs(steps - usual) < usual / 2].mean()  # a rounded clock's errors cancel
        counts = np.append(0, np.rint(steps / single).clip(1).cumsum())
        step, start = np.polyfit(counts, elapsed, 1)
        on_time = np.abs(elapsed - start - step * counts).max() < _JITTER * step
        if on_time and len(rows) > (1 - _MOST_DROPPED) * counts[-1]:
            return float(step), counts.astype(int)
    worst = np.abs(steps - usual).argmax()
    raise InputError(
        f"{path}: training times are uneven, or over {_MOST_DROPPED:.0%} of the rows are missing. "
        f"The usual step is {usual:.6g}, but the one to data row {rows[worst + 1] + 1} is "
        f"{steps[worst]:.6g}. Split the file there or resample it, or give --dt if only the clock "
        "is wrong."
    )


class QueryLog:
    """A table with a column for each sensor, or rows of time, sensor and value."""

    def __init__(self, path: Path, columns: Columns, known_names: list[str] | None) -> None:
        self._path, self._columns, self._known = path, columns, set(map(plain, known_names or ()))
        self._notes: set[str] = set()
        self.clock = Clock()  # known once some rows are read

    def queries(self) -> dict[str, list[np.ndarray]]:
        """Times, sensors and values of each: one, unless a column named query tells them apart."""
        ids, samples = self._samples(read_table(self._path, sheet=self._columns.sheet), None)
        if not len(samples[0]):
            raise InputError(f"Too few samples: {self._path} holds no readings.")
        if ids is None:
            return {"": samples}
        groups: dict[str, list[int]] = {}
        for position, name in enumerate(ids.tolist()):
            groups.setdefault(name, []).append(position)
        return {name: [column[chosen] for column in samples] for name, chosen in groups.items()}

    def only_query(self) -> list[np.ndarray]:
        _check_single(set(queries := self.queries()))
        return queries.popitem()[1]

    def pieces(self) -> Iterator[list[np.ndarray]]:
        """`only_query`, without ever holding the whole file."""
        n_rows, latest, names = 0, None, set[str]()
        try:
            for table in read_pieces(self._path, self._columns.sheet):
                ids, samples = self._samples(table, latest)
                _check_single(names := names | set(() if ids is None else ids.tolist()))
                n_rows += len(table)
                if len(samples[0]):
                    latest = float(samples[0][-1])
                    yield samples
        except InputError as error:
            if not n_rows:
                raise
            raise InputError(f"{error} Add {n_rows:,} to the number of a row or line.") from None

    def _samples(
        self, read: Table, after: float | None
    ) -> tuple[np.ndarray | None, list[np.ndarray]]:
        path, columns = self._path, self._columns
        ignored = [*columns.ignore, *filter(None, [columns.label]), *self._notes]
        table = LogTable(read, ignored, columns.dates or self.clock.order)
        bare = not table.has_header and columns.time is None
        if bare and len(table.left) != 3:
            raise InputError(
                f"{path} has no header. Name its columns, or give time, sensor and value."
            )
        times = table.take_times("1" if bare else columns.time, after)
        if times is None:
            raise InputError(
                f"{path} has no time column. Name it with --time-column. {table.listing}"
            )
        self.clock, query = table.clock, table.take(*_QUERY_COLUMNS)
        sensor = table.take("2") if bare else table.take(*_SENSOR_COLUMNS)
        texts = [table.names[n] for n in table.left if not table.is_numeric(n)]
        notes = [name for name in texts if plain(name) not in self._known]
        if notes and len(notes) < len(table.left):
            warn(f"Left out the text columns {', '.join(notes)} of {path}.")
            table.left = [n for n in table.left if table.names[n] not in notes]
            self._notes.update(notes)
        values, names = table.values(), [table.names[column] for column in table.left]
        if sensor is not None and len(names) > 1:
            raise InputError(
                f"{path} has a sensor column, so it needs one column of values, not "
                f"{', '.join(names)}. Leave the others out with --ignore."
            )
        sensors = np.array(names) if sensor is None else table.texts(sensor)[:, None]
        rows, places = np.nonzero(~np.isnan(values))
        _check_times(times, rows, path)
        sensors = np.broadcast_to(sensors, values.shape)[rows, places]
        ids = None if query is None else table.texts(query)[rows]
        return ids, [times[rows], sensors, values[rows, places]]


def _check_single(queries: set[str]) -> None:
    if len(queries) > 1:
        raise InputError(
            f"This takes one query, but the table has {len(queries)}. Keep the rows of one, or "
            "join them with --ignore query."
        )


def as_batch(queries: dict[str, list[np.ndarray]]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Queries of any lengths as `(batch, m)` arrays, padded with NaN."""
    lengths = np.array([len(query[0]) for query in queries.values()])
    filled = np.arange(lengths.max()) < lengths[:, None]
    batch = []
    for parts in zip(*queries.values(), strict=True):
        flat = np.concatenate(parts)
        batch.append(np.full(filled.shape, np.nan if flat.dtype.kind == "f" else "", flat.dtype))
        batch[-1][filled] = flat
    times, sensors, values = batch
    return times, sensors, values
