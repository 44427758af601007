"""What the regimes commands read and write."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from gpu_dr.cli.inputs import name_and_path
from gpu_dr.data.stack import Stack
from gpu_dr.errors import InputError, warn
from gpu_dr.io.arrays import as_stack
from gpu_dr.io.formats import family_of, suffix_of
from gpu_dr.io.output import watch_inputs
from gpu_dr.io.recording import options
from gpu_dr.io.tables.clock import Clock
from gpu_dr.io.tables.csv_output import write_csv
from gpu_dr.io.tables.log_table import TEXT_SUFFIXES, Columns
from gpu_dr.models import load_model
from gpu_dr.regimes.classifier import RegimeClassifier
from gpu_dr.regimes.logs import QueryLog, read_runs
from gpu_dr.regimes.queries import ESTIMATE
from gpu_dr.regimes.verdict import Classification
from gpu_dr.regimes.windows import OutOfOrderError, Timeline

_MOST_TIMES = 10**7


@dataclass
class Training:
    """The arguments of `RegimeClassifier.fit`, and the files behind them."""

    records: dict[str, list[Stack]] = field(default_factory=dict)
    dt: dict[str, list[float | None]] = field(default_factory=dict)
    names: list[str] | None = None
    files: list[Path] = field(default_factory=list)
    _watches: list[Callable[[], None]] = field(default_factory=list)

    def watch(self, files: Sequence[Path]) -> None:
        self.files += files
        self._watches.append(watch_inputs(files))

    def check_unchanged(self) -> None:
        for verify in self._watches:
            verify()

    def add(self, label: str, stack: Stack) -> None:
        self.records.setdefault(label, []).append(stack)
        self.dt.setdefault(label, []).append(stack.dt)


def as_columns(
    time: str | None,
    label: str | None,
    ignore: list[str] | None,
    dates: str | None = None,
    sheet: str | None = None,
) -> Columns:
    """`--ignore` may be repeated, or list names between commas."""
    names = [name for given in ignore or () for name in (given, *given.split(","))]
    return Columns(time, label, names, dates, sheet)


def _is_log(path: Path) -> bool:
    from gpu_dr.io.readers.fields.opening import count_fields

    if not path.is_file() or family_of(suffix_of(path)) == "logs":
        return path.is_file()
    return suffix_of(path) in TEXT_SUFFIXES and count_fields(path) == 1


def _label_and_path(argument: str) -> tuple[str, str]:
    label, text = name_and_path(argument)
    path = Path(text)
    name = path.parent.name if "*" in path.name else path.name if path.is_dir() else path.stem
    return label or name or text, text


def read_training(arguments: Sequence[str], columns: Columns, load: Any) -> Training:
    """Each argument is LABEL=PATH, or a path whose name is its label."""
    training = Training()
    columns = replace(columns, dates=load.keywords["dates"], sheet=load.keywords["sheet"])
    for argument in arguments:
        label, text = _label_and_path(argument)
        path = Path(text)
        if not _is_log(path):
            training.add(label, stack := load(text))
            training.watch(stack.source.files())
            continue
        training.watch([path])
        for run in read_runs(path, label, columns, load.keywords["dt"]):
            training.names = training.names or run.names
            stack = as_stack(run.ordered_as(training.names, path))
            training.add(run.label, _with_options(stack, load.keywords | {"dt": run.dt}))
    if len(training.records) == 1:
        warn("The records hold one regime only. Give a file for each, or --label-column.")
    return training


def _with_options(stack: Stack, given: dict[str, Any]) -> Stack:
    """Apply the load options that mean something for a table. The rest are for other records."""
    steps = {"scale": options.scaled, "dt": options.with_dt, "frames": options.chosen_frames}
    for name, apply in steps.items():
        stack = stack if given[name] is None else apply(stack, given[name])  # type: ignore[operator]
    return stack


def open_library(path: Path, device: str, memory_limit: float | None) -> RegimeClassifier:
    return load_model(path, kind="RegimeClassifier", device=device, memory_limit=memory_limit)


def parse_number(text: str, kind: Callable[[str], Any], option: str) -> Any:
    try:
        return kind(text.strip())
    except ValueError:
        raise InputError(f"{option} takes numbers, not {text!r}.") from None


def parse_list(text: str, kind: Callable[[str], Any], option: str) -> list[Any]:
    return [parse_number(item, kind, option) for item in text.split(",")]


def parse_noise(text: str | None) -> float | str | None:
    if text is None or text.strip().lower() == ESTIMATE:
        return text and ESTIMATE
    return parse_number(text, float, f'--noise is "{ESTIMATE}", or')


def parse_times(text: str, clock: Clock, origin: float) -> np.ndarray:
    """START:STOP:STEP with both ends included, or times between commas."""
    is_range = text.count(":") == 2 and "," not in text and "-" not in text.partition(":")[0][1:]
    if clock.kind != "number" and re.fullmatch(r"\d\d?:[0-5]\d:[0-5]\d(\.\d*)?", text):
        is_range = abs(clock.moment(text, origin) - origin) > 3600  # or else it is a time of day
    if not is_range:
        return np.array(parse_list(text, lambda item: clock.moment(item, origin), "--at"))
    start, stop, step = (parse_number(part, float, "--at") for part in text.split(":"))
    if not (step > 0 and 0 <= (stop - start) / step < _MOST_TIMES):
        raise InputError(
            f"--at {text} must rise from START to STOP in under {_MOST_TIMES:,} steps."
        )
    return clock.moment(str(start), origin) + step * np.arange(
        math.floor((stop - start) / step + 1e-4) + 1
    )


def follow_log(
    model: RegimeClassifier, log: QueryLog, window: float, step: float | None, noise: Any
) -> Timeline:
    try:
        return model.follow_pieces(log.pieces(), window, step, noise)
    except OutOfOrderError:  # newest first, say, or sensor after sensor
        return model.follow_pieces([log.only_query()], window, step, noise)


def write_answers(
    path: Path, leading: dict[str, Any], found: Classification, overwrite: bool
) -> None:
    columns = leading | {"label": found.label.tolist(), "known": found.known, "noise": found.noise}
    scores, faulty = (
        (f"score {k}" for k in found.labels),
        (" ".join(map(str, f)) for f in found.faulty),
    )
    write_csv(
        path,
        [*columns, *scores, "faulty"],
        columns=[*columns.values(), *found.scores.T, faulty],
        overwrite=overwrite,
    )


def write_states(
    path: Path,
    model: RegimeClassifier,
    at: np.ndarray,
    clock: Clock,
    states: np.ndarray,
    overwrite: bool,
) -> None:
    if path.suffix.lower() == ".csv":
        flat = states.reshape(len(at), -1)
        header = ["time", *model.name_sensors(range(flat.shape[1]))]
        write_csv(path, header, columns=[clock.column(at), *flat.T], overwrite=overwrite)
        return
    steps = np.diff(at)
    even = len(steps) and steps[0] > 0 and np.allclose(steps, steps[0], rtol=1e-3, atol=0)
    metadata = replace(model.metadata_, dt=float(steps.mean()) if even else None)
    Stack(as_stack(states).source, metadata).save(path, overwrite=overwrite)
