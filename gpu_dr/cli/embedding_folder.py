"""Fitting a model, and writing its coordinates and picture to a folder."""

import time
from pathlib import Path

import numpy as np

from gpu_dr.backend.arrays import to_host
from gpu_dr.data.stack import Stack
from gpu_dr.errors import InputError, OutputError
from gpu_dr.io.output import atomic_folder
from gpu_dr.io.tables.csv_output import write_csv
from gpu_dr.methods.base import Reduction
from gpu_dr.methods.nonlinear import ManifoldReduction

_TABLE, _PICTURE, _MODEL = "embedding.csv", "embedding.png", "model.h5"
_EXPORTS = (".h5", ".mat", ".dat", ".vtkhdf")


def embed_to_folder(
    model: Reduction,
    stack: Stack,
    folder: Path,
    *,
    overwrite: bool,
    plot: bool = True,
    save_model: bool = False,
    compact: bool = False,
    export: str | None = None,
) -> None:
    suffix = export and "." + export.lower().lstrip(".")
    if suffix and suffix not in _EXPORTS:
        raise InputError(f"--export takes one of {', '.join(_EXPORTS)}, not {export!r}.")
    wanted = {_TABLE: True, _PICTURE: plot, _MODEL: save_model}
    wanted |= {f"results{each}": each == suffix for each in _EXPORTS}
    names, inputs = [name for name in wanted if wanted[name]], stack.source.files()
    with atomic_folder(folder, names, overwrite=overwrite, inputs=inputs) as staged:
        _refuse_leftovers(folder, [name for name in wanted if not wanted[name]], inputs)
        z, method = _fit(model, stack), type(model).__name__
        if compact and isinstance(model, ManifoldReduction):  # POD is compact as it is
            model = small = model.compact()
            z = to_host(small.embedding_)
            print(
                f"Compact on {small.n_modes_} POD modes: held-out error "
                f"{small.held_out_error_:.3g}, against {small.full_error_:.3g} in full."
            )
        _write_table(z, stack.dt, staged / _TABLE)
        if plot:
            from gpu_dr.report.embedding import embedding_figure
            from gpu_dr.report.page import save_figure

            save_figure(embedding_figure(z, stack.dt, method), staged / _PICTURE)
        if save_model:
            model.save(staged / _MODEL)
        if suffix:
            model.export(staged / f"results{suffix}")
    print(f"Wrote {', '.join(names)} to {folder}")


def _refuse_leftovers(folder: Path, unwanted: list[str], inputs: list[Path]) -> None:
    """An earlier run's model would decode the new coordinates to the wrong fields, in silence."""
    present = [name for name in unwanted if (folder / name).exists()]
    left = [name for name in present if not any(map((folder / name).samefile, inputs))]
    if left and (folder / _TABLE).exists():
        raise OutputError(
            f"{folder} holds {', '.join(left)} from an earlier run, which this run would not "
            "replace. Ask for the same files, remove them, or choose another folder."
        )


def _fit(model: Reduction, stack: Stack) -> np.ndarray:
    start = time.perf_counter()
    z, name = to_host(model.fit(stack).embedding_), type(model).__name__
    print(
        f"{name}{' (approximate)' * model.approximate_} of {len(stack):,} snapshots of "
        f"{stack.n_points:,} values took {time.perf_counter() - start:.2f} s."
    )
    print("Eigenvalues:", ", ".join(f"{value:.6g}" for value in to_host(model.eigenvalues_)[:10]))
    if model.landmark_error_ is not None:
        print(f"Estimated angle to the exact coordinates: {model.landmark_error_:.1f} degrees")
    return z


def _write_table(z: np.ndarray, dt: float | None, path: Path) -> None:
    numbers = np.arange(len(z))
    columns = {"snapshot": numbers} | ({"time": (numbers * dt).round(12)} if dt else {})
    columns |= {f"z{number}": column for number, column in enumerate(z.T, start=1)}
    write_csv(path, list(columns), columns=list(columns.values()))
