"""gpu-dr demo regimes: the Reynolds number of a cylinder's wake from a few pressure readings."""

from pathlib import Path

from gpu_dr.cli.options import DeviceOption, MemoryLimit, Output, Overwrite

_FILES = ("library.h5", "samples.csv", "forecast.png")
_SAMPLES, _NOISE, _SPAN, _HORIZON = 30, 0.02, 20.0, 70.0


def command(
    output: Output,
    overwrite: Overwrite = False,
    device: DeviceOption = "auto",
    memory_limit: MemoryLimit = None,
) -> None:
    """Tell a cylinder's Reynolds number from a few pressure readings, and forecast its flow."""
    from gpu_dr.io.output import atomic_folder
    from gpu_dr.regimes.figures import EVALUATION_FILES

    with atomic_folder(output, [*_FILES, *EVALUATION_FILES], overwrite=overwrite) as staged:
        _run(staged, device, memory_limit)
    library, table = (output / name for name in _FILES[:2])
    print(f"Wrote {output}. Try: gpu-dr regimes classify {library} {table} --noise {_NOISE}")


def _run(folder: Path, device: str, memory_limit: float | None) -> None:
    import numpy as np

    from gpu_dr.cli.regime_text import describe_evaluation
    from gpu_dr.datasets.cylinder import cylinder_pressure
    from gpu_dr.io.tables.csv_output import write_csv
    from gpu_dr.regimes.classifier import RegimeClassifier
    from gpu_dr.regimes.evaluation import evaluate_regimes
    from gpu_dr.regimes.figures import forecast_figure, write_evaluation
    from gpu_dr.report.page import save_figure

    records, dt = cylinder_pressure()
    stranger, rng = records.pop("Re250"), np.random.default_rng(0)
    names = [f"p{number}" for number in range(stranger.shape[1])]
    result = evaluate_regimes(
        {label: rng.normal(series, _NOISE) for label, series in records.items()},
        dt,
        classifier=RegimeClassifier(device=device, memory_limit=memory_limit),
        sensor_names=names,
        noise=(0, 0.05, 0.1),
        span=_SPAN,
        n_sensors=3,
    )
    print(describe_evaluation(result), end="\n\n")

    model = result.model
    frames = np.arange(len(stranger))[-round(_HORIZON / dt) :]
    sampled = np.sort(rng.choice(frames[: round(_SPAN / dt)], _SAMPLES))
    times, sensors = sampled * dt, rng.integers(len(names), size=_SAMPLES)
    for label, series in (("Re250, not in the library,", stranger), ("Re120", records["Re120"])):
        values = rng.normal(series[sampled, sensors], _NOISE)
        found = model.classify(times, sensors, values)
        print(f"{_SAMPLES} samples of {label} give: {found.label if found.known else 'unknown'}")
    truth, rebuilt = series[frames], model.reconstruct(times, sensors, values, frames * dt)
    error = np.linalg.norm(rebuilt - truth) / np.linalg.norm(truth - truth.mean(0))
    print(f"They give every sensor for {_HORIZON:g} D/U, to {error:.1%} of the fluctuation.")

    library, table, picture = (folder / name for name in _FILES)
    write_evaluation(result, folder)
    save_figure(forecast_figure(times, sensors, frames * dt, truth, rebuilt), picture)
    model.save(library)
    columns = [times.round(6), np.take(names, sensors).tolist(), values.round(4)]
    write_csv(table, ["time", "sensor", "value"], columns=columns)
