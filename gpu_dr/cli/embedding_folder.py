"""Fitting a model, and writing its coordinates and picture to a folder."""

import time
from pathlib import Path

import numpy as np

from gpu_dr.backend.arrays import to_host
from gpu_dr.errors import InputError
from gpu_dr.io.csv_output import write_csv
from gpu_dr.io.output import check_output
from gpu_dr.io.stack import Stack
from gpu_dr.methods.base import Reduction

_EXPORTS = (".h5", ".mat", ".dat")


def embed_to_folder(
    model: Reduction,
    stack: Stack,
    folder: Path,
    *,
    overwrite: bool,
    plot: bool = True,
    save_model: bool = False,
    export: str | None = None,
) -> None:
    suffix = export and "." + export.lower().lstrip(".")
    if suffix and suffix not in _EXPORTS:
        raise InputError(f"--export takes one of {', '.join(_EXPORTS)}, not {export!r}.")
    table, picture = folder / "embedding.csv", folder / "embedding.png"
    saved, exported = folder / "model.h5", folder / f"results{suffix}"
    wanted = {table: True, picture: plot, saved: save_model, exported: bool(suffix)}
    paths = [path for path, is_wanted in wanted.items() if is_wanted]
    for path in paths:
        check_output(path, overwrite=overwrite, inputs=stack.source.files())

    start = time.perf_counter()
    z, name = to_host(model.fit(stack).embedding_), type(model).__name__
    print(
        f"{name}{' (approximate)' * model.approximate_} of {len(stack):,} snapshots of "
        f"{stack.n_points:,} values took {time.perf_counter() - start:.2f} s."
    )
    print("Eigenvalues:", ", ".join(f"{value:.6g}" for value in to_host(model.eigenvalues_)[:10]))

    numbers = np.arange(len(z))
    columns = {"snapshot": numbers} | ({"time": (numbers * stack.dt).round(12)} if stack.dt else {})
    columns |= {f"z{number}": column for number, column in enumerate(z.T, start=1)}
    write_csv(table, list(columns), columns=list(columns.values()), overwrite=overwrite)
    if plot:
        from gpu_dr.report.embedding import embedding_figure
        from gpu_dr.report.figure_file import save_figure

        save_figure(embedding_figure(z, stack.dt, name), picture, overwrite=overwrite)
    if save_model:
        model.save(saved, overwrite=overwrite)
    if suffix:
        model.export(exported, overwrite=overwrite)
    print(f"Wrote {', '.join(path.name for path in paths)} to {folder}")
