"""Training records and queries from a logger's tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gpu_dr.errors import InputError, warn
from gpu_dr.regimes.log_table import LogTable
from gpu_dr.regimes.queries import plain
from gpu_dr.regimes.records import FEWEST_SNAPSHOTS

_JITTER = 0.2  # of a step: room for a clock that was rounded
_SENSOR_COLUMNS = ("sensor", "sensor_id", "sensor id", "channel", "probe", "tap", "name")
_QUERY_COLUMNS = ("query", "query_id", "query id")


@dataclass(frozen=True)
class Columns:
    """The user's word on which column is what."""

    time: str | None = None
    label: str | None = None
    ignore: Sequence[str] = ()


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
    table = LogTable(path, columns.ignore)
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
        if times is not None and times[rows[0]] > times[rows[-1]]:  # newest first
            rows = rows[::-1]
        step = dt if dt is not None else _even_step(times, rows, path)
        runs.append(LoggedRun(name, values[rows], step, names))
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


def _even_step(times: np.ndarray | None, rows: np.ndarray, path: Path) -> float:
    assert times is not None
    elapsed, counts = times[rows] - times[rows[0]], np.arange(len(rows))
    step, start = np.polyfit(counts, elapsed, 1)
    if not np.abs(elapsed - start - step * counts).max() < _JITTER * step:
        steps = np.diff(elapsed)
        worst = np.abs(steps - np.median(steps)).argmax()
        raise InputError(
            f"{path}: training times are uneven. The usual step is {np.median(steps):.6g}, but "
            f"the one to data row {rows[worst + 1] + 1} is {steps[worst]:.6g}. Split the file "
            "there or resample it, or give --dt if only the clock is wrong."
        )
    return float(step)


def read_samples(
    path: Path, columns: Columns, known_names: list[str] | None
) -> dict[str, list[np.ndarray]]:
    """Times, sensors and values of each query: one, unless a column named query tells them apart.

    The table has a column for each sensor, or rows of time, sensor and value.
    """
    table = LogTable(path, [*columns.ignore, *filter(None, [columns.label])])
    bare = not table.has_header and columns.time is None
    if bare and len(table.left) != 3:
        raise InputError(f"{path} has no header. Name its columns, or give time, sensor and value.")
    times = table.take_times("1" if bare else columns.time)
    if times is None:
        raise InputError(f"{path} has no time column. Name it with --time-column. {table.listing}")
    query = table.take(*_QUERY_COLUMNS)
    ids = np.full(len(times), "") if query is None else table.texts(query)
    sensor = table.take("2") if bare else table.take(*_SENSOR_COLUMNS)
    known = set(map(plain, known_names or ()))
    notes = [
        n for n in table.left if not table.is_numeric(n) and plain(table.names[n]) not in known
    ]
    if notes and len(notes) < len(table.left):
        warn(f"Left out the text columns {', '.join(table.names[n] for n in notes)} of {path}.")
        table.left = [column for column in table.left if column not in notes]
    values, names = table.values(), [table.names[column] for column in table.left]
    if sensor is not None and len(names) > 1:
        raise InputError(
            f"{path} has a sensor column, so it needs one column of values, not "
            f"{', '.join(names)}. Leave the others out with --ignore."
        )
    sensors = np.array(names) if sensor is None else table.texts(sensor)[:, None]
    rows, places = np.nonzero(~np.isnan(values))
    _check_times(times, rows, path)
    if not len(rows):
        raise InputError(f"Too few samples: {path} holds no readings.")
    samples = (
        times[rows],
        np.broadcast_to(sensors, values.shape)[rows, places],
        values[rows, places],
    )
    groups: dict[str, list[int]] = {}
    if query is None:
        return {"": list(samples)}
    for position, name in enumerate(ids[rows].tolist()):
        groups.setdefault(name, []).append(position)
    return {name: [column[chosen] for column in samples] for name, chosen in groups.items()}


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
