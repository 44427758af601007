"""The public `compare`, and its result."""

import os
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gpu_dr.backend.device import select_device
from gpu_dr.backend.stages import stage
from gpu_dr.comparison.findings import Findings
from gpu_dr.comparison.portrait import Times, portray
from gpu_dr.comparison.recommendation import recommended
from gpu_dr.comparison.settings import Settings, one_or_several, series_for, speed_series
from gpu_dr.comparison.sweep import Sweep
from gpu_dr.data.grid import Grid
from gpu_dr.data.stack import Stack
from gpu_dr.errors import InputError
from gpu_dr.flow.probes import nearest_points
from gpu_dr.flow.spectra import main_frequencies
from gpu_dr.io.arrays import as_stack
from gpu_dr.io.output import watch_inputs
from gpu_dr.methods import checks
from gpu_dr.methods.decoders.base import Decoder
from gpu_dr.ops.snapshots.preparation import without_lost_frames
from gpu_dr.ops.snapshots.view import Snapshots, check_not_empty
from gpu_dr.profiling.timeline import timing_stages

_FIRST_SIZES = range(1, 11)


class Comparison(Findings):
    """What `compare` found. Print it for a summary.

    Attributes:
        rows: A dict for each method, setting and size, with `method`, `n_components`, `error`,
            `held_out_error`, `residual_variance`, `stored_bytes`, `n_neighbors`, `kernel_floor`
            and `decoder`.
        best: The recommended row.
        recommendation: The same in words, with what qualifies it.
        frequencies: A dict for each method's coordinates, with their main frequencies.
        train: The snapshots that the held-out models were fitted on.
        test: The held-out snapshots.
        notes: The warnings of the run.
        seconds: The time of each stage.

    Examples:
        >>> found = dr.compare(dr.transient_wake(150), [1, 2], ["pod", "isomap"])
        >>> [(row["method"], row["n_components"]) for row in found.rows]
        [('pod', 1), ('pod', 2), ('isomap', 1), ('isomap', 2)]
    """

    def save(
        self,
        folder: str | os.PathLike[str],
        *,
        overwrite: bool = False,
        color: Any = None,
        color_label: str | None = None,
    ) -> Path:
        """Write report.html, its tables as CSV and its figures as PNG and PDF; all or none.

        `color` and `color_label` replace those given to `compare`. Returns the page's path.
        """
        from gpu_dr.comparison.page import comparison_page
        from gpu_dr.report.page import PAGE_NAME, report_folder

        shown = self if color is None else replace(self, color=color, color_label=None)
        shown = replace(shown, color_label=color_label or shown.color_label)
        with report_folder(folder, overwrite=overwrite, inputs=self.files) as staged:
            comparison_page(shown).write(staged)
        return Path(folder, PAGE_NAME)


def compare(
    snapshots: Any,
    n_components: int | Iterable[int] | None = None,
    methods: str | Iterable[str] = ("pod", "kpca", "isomap", "lle"),
    *,
    n_neighbors: int | Iterable[int] = 10,
    kernel_floor: float | Iterable[float] = 1e-3,
    n_landmarks: int | None = None,
    decoder: str | Decoder = "auto",
    held_out: float = 0.2,
    gap: int | None = None,
    shown: int | None = None,
    color: Any = None,
    color_label: str | None = None,
    probes: Any = None,
    length: float | None = None,
    speed: Any = None,
    weights: Any = "grid",
    fill: str = "interpolate",
    min_valid: float = 0.5,
    outliers: str = "auto",
    device: str = "auto",
    memory_limit: float | None = None,
) -> Comparison:
    """Measure each method at each size, and recommend one by its error on held-out snapshots.

    Args:
        snapshots: An array, memory map, CuPy array or `Stack`, in order of time.
        n_components: The sizes to try. By default 1 to 10; and if the error still falls there,
            POD goes on until it levels off.
        methods: Any of "pod", "mds", "kpca", "isomap" and "lle".
        n_neighbors: One or several, for Isomap and LLE. The first also gives the geodesics
            against which every residual variance is measured.
        kernel_floor: One or several, for kernel PCA.
        n_landmarks: Approximate kernel PCA, Isomap and MDS, so that no n x n matrix is needed.
        decoder: As for the methods. "auto" chooses one for each row.
        held_out: The share of the record that is held out, in blocks spread over it.
        gap: How many snapshots on each side of a block go unused. By default 30% of a block.
        shown: The size at which the report shows reconstructions. By default the recommended.
        color: A value for each snapshot that colours the trajectories, in place of time.
        color_label: Its name.
        probes: Points (x, y) for the spectra, or column numbers for plain rows. By default
            three of the liveliest.
        length: With `speed`, gives Strouhal numbers: frequency times length over speed.
        speed: One value, or one a snapshot.
        weights: As for `POD`, and so are the settings after it.

    Returns:
        The `Comparison`.

    Raises:
        InputError: If a setting or the data cannot be used.

    References:
        Mendez, Measurement Science and Technology 34, 2023.

    Examples:
        >>> found = dr.compare(dr.transient_wake(150), [1, 2], ["pod", "isomap"])
        >>> found.best["held_out_error"] < 1
        True
    """
    stack, chosen = as_stack(snapshots), select_device(device, memory_limit)
    settings = Settings(
        one_or_several("n_components", _FIRST_SIZES if n_components is None else n_components),
        one_or_several("methods", methods),
        one_or_several("n_neighbors", n_neighbors),
        one_or_several("kernel_floor", kernel_floor),
        *(n_landmarks, decoder, held_out, gap),
    )
    check_not_empty(stack)
    checks.repair_settings(fill, min_valid, outliers)
    settings.check(stack, chosen)
    if shown is not None and shown not in settings.n_components:
        raise InputError(f"shown={shown!r} is not among the sizes that are tried. Choose one.")
    color = None if color is None else series_for("color", color, len(stack))
    points = (
        None
        if probes is None
        else nearest_points(probes, Grid.or_line(stack.metadata, stack.shape[1:]))
    )
    speeds = speed_series(length, speed, stack.times, len(stack))
    files = list(stack.source.files())
    verify_files = watch_inputs(files)

    repairs = {"weights": weights, "fill": fill, "min_valid": min_valid}

    def sweep_of(kept: Stack, _: np.ndarray) -> tuple[Sweep, list[dict[str, Any]]]:
        settings.check(kept, chosen)
        with stage("read and prepare"):
            data = Snapshots(kept, chosen, outliers=outliers, drops_lost=True, **repairs)
        sweep = Sweep(data, settings, partial(Snapshots, device=chosen, **repairs))
        return sweep, sweep.run(goes_on=n_components is None)

    with timing_stages() as timeline:
        (sweep, rows), lost = without_lost_frames(sweep_of, stack)
        times = Times(np.delete(np.arange(len(stack)), lost), stack)
        if len(lost):
            sweep.notes.append(f"{len(lost):,} snapshots are lost to gaps, and take no part.")
        shown = shown or recommended(rows)["n_components"]
        with stage("modes, snapshots and spectra"):
            portrait = portray(sweep, rows, shown, points, times)
            frequencies = [
                {"method": method} | row
                for method, view in portrait.views.items()
                for row in main_frequencies(view.embedding, stack.metadata, length, speeds)
            ]
    verify_files()
    given = {"shown": shown, "probes": probes, "length": length, "speed": speed}
    given |= repairs | {"outliers": outliers}
    return Comparison(
        rows=rows,
        frequencies=frequencies,
        train=times.kept[sweep.held_out.fold.train],
        test=times.kept[sweep.held_out.fold.test],
        notes=sweep.notes,
        settings=vars(settings) | {"gap": settings.gap_for(len(times.kept))} | given,
        seconds=timeline.seconds(),
        portrait=portrait,
        description=stack.described(),
        data_bytes=stack.nbytes,
        device=chosen.name,
        color=color,
        color_label=color_label,
        files=files,
    )
