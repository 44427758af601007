"""gpu-dr regimes: learn a library of flow regimes, and query it with a few samples."""

from pathlib import Path
from typing import Annotated, Any

import typer

from gpu_dr.cli.inputs import DATES, SHEET, takes_loader
from gpu_dr.cli.options import DeviceOption, MemoryLimit, Outliers, Output, Overwrite, count_or_word
from gpu_dr.errors import InputError

command = typer.Typer(
    help="Tell a flow's regime, and its whole state, from a few samples at any times.",
    no_args_is_help=True,
)

Records = Annotated[
    list[str],
    typer.Argument(
        help="LABEL=PATH, or a path whose name is the label: a logger's table, or any stack.",
        metavar="RECORDS...",
    ),
]
Library = Annotated[Path, typer.Argument(help="A library from gpu-dr regimes fit.")]
Queries = Annotated[
    Path, typer.Argument(help="A table: time and a column a sensor, or time, sensor and value.")
]
Method = Annotated[str, typer.Option(help="auto, phase, gaussian or lasso.")]
Modes = Annotated[str, typer.Option(help="POD modes a record: an energy share, a count or auto.")]
FrequencyDrift = Annotated[float, typer.Option(help="Relative drift in frequency to allow for.")]
GainDrift = Annotated[float, typer.Option(help="Relative drift in gain to allow for.")]
OffsetDrift = Annotated[
    float | None, typer.Option(help="Shift of all sensors to allow for. Default: from the records.")
]
ZeroDrift = Annotated[float | None, typer.Option(help="The same for each sensor's own zero.")]
TimeColumn = Annotated[str | None, typer.Option(help="The column of times, if its name hides it.")]
LabelColumn = Annotated[str | None, typer.Option(help="The column that names each row's regime.")]
Ignore = Annotated[list[str] | None, typer.Option(help="Columns that are no sensors: a,b.")]
Dates = Annotated[str | None, typer.Option(help=DATES)]
Sheet = Annotated[str | None, typer.Option(help=SHEET)]
Noise = Annotated[
    str | None,
    typer.Option(help="The readings' standard deviation, or estimate. Default: the records'."),
]


def _classifier(
    method: str,
    modes: str,
    drifts: tuple[Any, ...],
    outliers: str,
    device: str,
    memory_limit: float | None,
) -> Any:
    from gpu_dr.regimes.classifier import RegimeClassifier

    return RegimeClassifier(
        method,
        n_modes=count_or_word(modes),
        frequency_drift=drifts[0],
        gain_drift=drifts[1],
        offset_drift=drifts[2],
        zero_drift=drifts[3],
        outliers=outliers,
        device=device,
        memory_limit=memory_limit,
    )


@command.command()
@takes_loader
def fit(
    load: Any,
    records: Records,
    output: Output,
    method: Method = "auto",
    modes: Modes = "0.999",
    frequency_drift: FrequencyDrift = 0.02,
    gain_drift: GainDrift = 0.2,
    offset_drift: OffsetDrift = None,
    zero_drift: ZeroDrift = None,
    outliers: Outliers = "auto",
    time_column: TimeColumn = None,
    label_column: LabelColumn = None,
    ignore: Ignore = None,
    overwrite: Overwrite = False,
    device: DeviceOption = "auto",
    memory_limit: MemoryLimit = None,
) -> None:
    """Learn a library from dense, evenly sampled records, and save it."""
    from gpu_dr.cli import regime_files as files
    from gpu_dr.cli.regime_text import describe_library
    from gpu_dr.io.output import check_output

    training = files.read_training(
        records, files.as_columns(time_column, label_column, ignore), load
    )
    check_output(output, overwrite=overwrite, inputs=training.files)
    drifts = frequency_drift, gain_drift, offset_drift, zero_drift
    model = _classifier(method, modes, drifts, outliers, device, memory_limit)
    model.fit(training.records, training.dt, training.names)
    training.check_unchanged()
    model.save(output, overwrite=overwrite)
    print(f"{describe_library(model)}\nWrote {output}")


@command.command()
def classify(
    library: Library,
    samples: Queries,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="A CSV file.")] = None,
    window: Annotated[
        float | None, typer.Option(help="Follow a long log in windows of this much time.")
    ] = None,
    step: Annotated[float | None, typer.Option(help="Time between windows' starts.")] = None,
    noise: Noise = None,
    time_column: TimeColumn = None,
    label_column: LabelColumn = None,
    ignore: Ignore = None,
    dates: Dates = None,
    sheet: Sheet = None,
    overwrite: Overwrite = False,
    device: DeviceOption = "auto",
    memory_limit: MemoryLimit = None,
) -> None:
    """Name the regime of some samples, or of each window of a long log."""
    from gpu_dr.cli import regime_files as files
    from gpu_dr.cli.regime_text import describe_answers, describe_timeline
    from gpu_dr.io.output import check_output
    from gpu_dr.regimes.logs import QueryLog, as_batch

    if step is not None and window is None:
        raise InputError("--step is the time between windows, so it needs --window.")
    if output:
        check_output(output, overwrite=overwrite, inputs=[library, samples])
    model = files.open_library(library, device, memory_limit)
    columns = files.as_columns(time_column, label_column, ignore, dates, sheet)
    log, level = QueryLog(samples, columns, model.sensor_names_), files.parse_noise(noise)
    leading: dict[str, Any]
    if window is None:
        found = model.classify(*as_batch(queries := log.queries()), noise=level)
        leading = {} if "" in queries and len(queries) == 1 else {"query": list(queries)}
        print(describe_answers(list(queries), found))
    else:
        found = timeline = files.follow_log(model, log, window, step, level)
        leading = {name: log.clock.column(getattr(timeline, name)) for name in ("start", "stop")}
        print(describe_timeline(timeline, log.clock))
    if output:
        files.write_answers(output, leading, found, overwrite)


@command.command()
def reconstruct(
    library: Library,
    samples: Queries,
    output: Annotated[Path, typer.Option("--output", "-o", help="A .csv, .h5, .npy or .mat file.")],
    at: Annotated[
        str | None, typer.Option(help="START:STOP:STEP or t1,t2,... Default: the samples' times.")
    ] = None,
    std: Annotated[
        Path | None, typer.Option(help="A second file, for the standard deviation.")
    ] = None,
    noise: Noise = None,
    time_column: TimeColumn = None,
    label_column: LabelColumn = None,
    ignore: Ignore = None,
    dates: Dates = None,
    sheet: Sheet = None,
    overwrite: Overwrite = False,
    device: DeviceOption = "auto",
    memory_limit: MemoryLimit = None,
) -> None:
    """Write the whole state at any times, past or future."""
    import numpy as np

    from gpu_dr.cli import regime_files as files
    from gpu_dr.cli.regime_text import describe_answers, describe_explained
    from gpu_dr.io.output import check_output
    from gpu_dr.regimes.logs import QueryLog, as_batch

    paths = [output, *filter(None, [std])]
    if std and std.resolve() == output.resolve():
        raise InputError("--std and --output name one file. Give each its own.")
    for path in paths:
        check_output(path, overwrite=overwrite, inputs=[library, samples])
    model = files.open_library(library, device, memory_limit)
    columns = files.as_columns(time_column, label_column, ignore, dates, sheet)
    log, level = QueryLog(samples, columns, model.sensor_names_), files.parse_noise(noise)
    times, sensors, values = query = log.only_query()
    wanted = (
        np.unique(times) if at is None else files.parse_times(at, log.clock, float(times.min()))
    )
    found = model.classify(*as_batch({"": query}), noise=level)
    print(describe_answers([""], found))
    results = model.reconstruct(times, sensors, values, wanted, level, return_std=bool(std))
    print(describe_explained(model, query, wanted, level, found.label[0]))
    for path, states in zip(paths, results if std else [results], strict=True):
        files.write_states(path, model, wanted, log.clock, states, overwrite)
        print(f"Wrote {len(wanted)} snapshots to {path}")


@command.command()
@takes_loader
def evaluate(
    load: Any,
    records: Records,
    output: Output,
    samples: Annotated[str, typer.Option(help="Samples in a query, to try.")] = "5,10,20,40",
    noise: Annotated[
        str | None, typer.Option(help="Noise to add: 0,0.05. Default: up to the fluctuation.")
    ] = None,
    span: Annotated[
        float | None, typer.Option(help="Time that a query covers. Default: three periods.")
    ] = None,
    queries: Annotated[int, typer.Option(help="Queries for each regime and case.")] = 100,
    sensors: Annotated[
        int | None, typer.Option(help="Also set this many proposed sensors against random ones.")
    ] = None,
    method: Method = "auto",
    modes: Modes = "0.999",
    frequency_drift: FrequencyDrift = 0.02,
    gain_drift: GainDrift = 0.2,
    offset_drift: OffsetDrift = None,
    zero_drift: ZeroDrift = None,
    outliers: Outliers = "auto",
    time_column: TimeColumn = None,
    label_column: LabelColumn = None,
    ignore: Ignore = None,
    overwrite: Overwrite = False,
    device: DeviceOption = "auto",
    memory_limit: MemoryLimit = None,
) -> None:
    """Learn from the start of each record, query the rest, and draw the accuracy."""
    from gpu_dr.cli import regime_files as files
    from gpu_dr.cli.regime_text import describe_evaluation
    from gpu_dr.io.output import atomic_folder
    from gpu_dr.regimes.evaluation import evaluate_regimes
    from gpu_dr.regimes.figures import EVALUATION_FILES, write_evaluation

    training = files.read_training(
        records, files.as_columns(time_column, label_column, ignore), load
    )
    drifts = frequency_drift, gain_drift, offset_drift, zero_drift
    with atomic_folder(
        output, EVALUATION_FILES, overwrite=overwrite, inputs=training.files
    ) as staged:
        result = evaluate_regimes(
            training.records,
            training.dt,
            classifier=_classifier(method, modes, drifts, outliers, device, memory_limit),
            sensor_names=training.names,
            samples=files.parse_list(samples, int, "--samples"),
            noise=None if noise is None else files.parse_list(noise, float, "--noise"),
            span=span,
            n_queries=queries,
            n_sensors=sensors,
        )
        training.check_unchanged()
        write_evaluation(result, staged)
    print(f"{describe_evaluation(result)}\nWrote {output}")


@command.command("sensors")
def propose_sensors(
    library: Library,
    count: Annotated[int, typer.Option("--count", "-n", help="How many sensors.")],
    region: Annotated[str | None, typer.Option(help="In a field: X_MIN,X_MAX,Y_MIN,Y_MAX.")] = None,
    device: DeviceOption = "auto",
    memory_limit: MemoryLimit = None,
) -> None:
    """List the most informative sensors of a library, best first."""
    from gpu_dr.cli import regime_files as files

    model = files.open_library(library, device, memory_limit)
    within = None if region is None else files.parse_list(region, float, "--region")
    print("\n".join(model.name_sensors(model.propose_sensors(count, within))))
