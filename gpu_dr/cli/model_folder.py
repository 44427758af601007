"""Fitting a model, and writing its tables, pictures and exports to a folder."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from gpu_dr.backend.arrays import to_host
from gpu_dr.data.stack import Stack
from gpu_dr.errors import InputError, OutputError
from gpu_dr.io.formats import WRITTEN
from gpu_dr.io.output import atomic_folder
from gpu_dr.io.tables.columns import snapshot_columns
from gpu_dr.io.tables.csv_output import write_csv
from gpu_dr.models import method_named

_TABLE, _MODEL, _MODES = "embedding.csv", "model.h5", "modes.png"
_EXPORTS = tuple(suffix for suffix in WRITTEN if suffix != ".npy")
_MOST_SHOWN = 10


def configured(command: str, method: str, **settings: Any) -> Any:
    """The method with those settings that are not None."""
    model = method_named(method, command)()
    given = {name: value for name, value in settings.items() if value is not None}
    if "method" in model.get_params() and given.pop("exact", None):
        given["method"] = "exact"
    for name in given.keys() - model.get_params().keys():
        raise InputError(f"--{name.replace('_', '-')} does not apply to {method}. Leave it out.")
    return model.set_params(**given)


def embed_to_folder(
    model: Any,
    stack: Stack,
    folder: Path,
    *,
    overwrite: bool,
    plot: bool = True,
    save_model: bool = False,
    compact: bool = False,
    export: str | None = None,
) -> None:
    has_modes = plot and hasattr(type(model), "modes_")
    wanted = {_TABLE: True, "embedding.png": plot, _MODES: has_modes, _MODEL: save_model}
    with _results(folder, wanted, export, stack, overwrite) as (staged, exported):
        _fit(model, stack)
        if compact and hasattr(model, "compact"):  # POD is compact as it is
            model = model.compact()
            print(
                f"Compact on {model.n_modes_} POD modes: held-out error "
                f"{model.held_out_error_:.3g}, against {model.full_error_:.3g} in full."
            )
        _write(staged / _TABLE, _coordinates(model))
        if plot:
            from gpu_dr.report.figures import embedding_figure
            from gpu_dr.report.page import save_figure

            save_figure(embedding_figure(model), staged / "embedding.png")
        _finish(model, staged, has_modes, save_model, exported)


def modes_to_folder(
    model: Any,
    stack: Stack,
    folder: Path,
    overwrite: bool,
    export: str,
    plot: bool,
    save_model: bool,
    played: tuple[int, float | None] | None,
) -> None:
    """`played` is the number of a mode, and its frequency, for a GIF."""
    wanted = {"modes.csv": True, _TABLE: hasattr(model, "encode"), _MODEL: save_model}
    wanted |= {"spectrum.png": plot, _MODES: plot, "mode.gif": played is not None}
    with _results(folder, wanted, export, stack, overwrite) as (staged, exported):
        _fit(model, stack)
        _write(staged / "modes.csv", _of_each_mode(model))
        if wanted[_TABLE]:
            _write(staged / _TABLE, _coordinates(model))
        if plot:
            from gpu_dr.report.figures import spectrum_figure
            from gpu_dr.report.page import save_figure

            save_figure(spectrum_figure(model), staged / "spectrum.png")
        if played is not None:
            from gpu_dr.report.animation import animate

            animate(model, staged / "mode.gif", mode=played[0], frequency=played[1])
        _finish(model, staged, plot, save_model, exported)


@contextmanager
def _results(
    folder: Path, wanted: dict[str, bool], export: str | None, stack: Stack, overwrite: bool
) -> Iterator[tuple[Path, str | None]]:
    """A hidden folder for the `wanted` files, and the name of the export."""
    suffix = export and "." + export.lower().lstrip(".")
    if suffix and suffix not in _EXPORTS:
        raise InputError(f"--export takes one of {', '.join(_EXPORTS)}, not {export!r}.")
    wanted = wanted | {f"results{each}": each == suffix for each in _EXPORTS}
    names, inputs = [name for name in wanted if wanted[name]], stack.source.files()
    with atomic_folder(folder, names, overwrite=overwrite, inputs=inputs) as staged:
        if (folder / names[0]).exists():
            _refuse_leftovers(folder, [name for name in wanted if not wanted[name]], inputs)
        yield staged, suffix and f"results{suffix}"
    print(f"Wrote {', '.join(names)} to {folder}")


def _finish(model: Any, staged: Path, draw_modes: bool, save: bool, export: str | None) -> None:
    if draw_modes:
        from gpu_dr.report.figures import leading_modes, modes_figure
        from gpu_dr.report.page import save_figure
        from gpu_dr.report.portrait import meaning_of
        from gpu_dr.report.scene import Scene

        save_figure(
            modes_figure(Scene(*meaning_of(model)), leading_modes(model, 6)), staged / _MODES
        )
    if save:
        model.save(staged / _MODEL)
    if export:
        model.export(staged / export)


def _refuse_leftovers(folder: Path, unwanted: list[str], inputs: list[Path]) -> None:
    """An earlier run's model would decode the new coordinates to the wrong fields, in silence."""
    present = [name for name in unwanted if (folder / name).exists()]
    left = [name for name in present if not any(map((folder / name).samefile, inputs))]
    if left:
        raise OutputError(
            f"{folder} holds {', '.join(left)} from an earlier run, which this run would not "
            "replace. Ask for the same files, remove them, or choose another folder."
        )


def _fit(model: Any, stack: Stack) -> None:
    start = time.perf_counter()
    model.fit(stack)
    print(
        f"{type(model).__name__}{' (approximate)' * getattr(model, 'approximate_', False)} of "
        f"{len(stack):,} snapshots of {stack.n_points:,} values took "
        f"{time.perf_counter() - start:.2f} s."
    )
    if hasattr(model, "peaks"):
        _show(f"{model.n_blocks_} blocks. Peaks at", model.peaks(), "{:.5g}")
    elif hasattr(model, "growth_rates_"):
        for name in ("frequencies", "growth_rates", "residuals"):
            values = getattr(model, f"{name}_")[model.frequencies_ >= 0]
            _show(name.replace("_", " ").capitalize(), values, "{:.4g}")
    else:
        _show("Eigenvalues", to_host(model.eigenvalues_), "{:.6g}")
    if (shares := getattr(model, "explained_variance_ratio_", None)) is not None:
        _show(f"Shares of the energy, {float(shares.sum()):.1%} in all", to_host(shares), "{:.2%}")
    if getattr(model, "landmark_error_", None) is not None:
        print(f"Estimated angle to the exact coordinates: {model.landmark_error_:.1f} degrees")


def _show(title: str, values: Any, form: str) -> None:
    print(f"{title}:", ", ".join(map(form.format, values[:_MOST_SHOWN])) or "none")


def _coordinates(model: Any) -> dict[str, Any]:
    z = to_host(model.embedding_)
    return snapshot_columns(model.metadata_, len(z)) | {
        f"z{n}": each for n, each in enumerate(z.T, 1)
    }


def _of_each_mode(model: Any) -> dict[str, Any]:
    if hasattr(model, "peaks"):
        return model.table()
    names = {"eigenvalue": "eigenvalues_", "share": "explained_variance_ratio_"}
    if hasattr(model, "growth_rates_"):
        names = {"frequency": "frequencies_", "growth_rate": "growth_rates_"}
        names |= {"amplitude": "amplitudes_", "energy": "energies_", "residual": "residuals_"}
    columns = {title: to_host(getattr(model, name)) for title, name in names.items()}
    if hasattr(model, "bands_"):
        columns |= {"lowest": model.bands_[:, 0], "highest": model.bands_[:, 1]}
    return {"mode": np.arange(1, model.n_components_ + 1)} | columns


def _write(path: Path, columns: dict[str, Any]) -> None:
    write_csv(path, list(columns), columns=list(columns.values()))
