"""The report of a record: the figures and tables of a paper, in one page."""

import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from gpu_dr.backend.arrays import to_host
from gpu_dr.backend.device import select_device
from gpu_dr.backend.stages import stage
from gpu_dr.data.stack import Stack
from gpu_dr.errors import noting, whole_number
from gpu_dr.io.arrays import as_stack
from gpu_dr.io.tables.columns import snapshot_columns
from gpu_dr.methods import checks
from gpu_dr.ops.snapshots.preparation import without_lost_frames
from gpu_dr.ops.snapshots.view import check_not_empty
from gpu_dr.report import figures, plots
from gpu_dr.report.analysis import Analysis, analyse, carrier_of
from gpu_dr.report.animation import moving_mode
from gpu_dr.report.field_plots import draw_snapshot, statistic_units
from gpu_dr.report.page import PAGE_NAME, Page, report_folder
from gpu_dr.report.portrait import mode_of, times_of
from gpu_dr.report.scene import SIGNED, UNSIGNED, Scene, colour_bar, limits, with_units
from gpu_dr.report.viewer import Viewer

_MOST_PANELS, _MOST_CSV_NODES, _MOST_LINES_PLAYED = 12, 250_000, 65
_CONVERGED = 0.9


def write_report(
    stack: Any,
    folder: str | os.PathLike[str],
    n_components: int = 12,
    *,
    probes: Any = None,
    block_size: int | None = None,
    plane: int | None = None,
    title: str = "Flow report",
    command: str | None = None,
    weights: Any = "grid",
    fill: str = "interpolate",
    min_valid: float = 0.5,
    outliers: str = "auto",
    overwrite: bool = False,
    device: str = "auto",
    memory_limit: float | None = None,
) -> Path:
    """Analyse a record, and write report.html with its figures as PNG and PDF and tables as CSV.

    It shows the data's quality, mean and stresses, POD modes and their convergence, phase averages
    and, where the record is time-resolved, spectra and SPOD.

    Args:
        stack: The snapshots: an array or a `Stack`.
        folder: Where to write. The files arrive all or none.
        n_components: How many POD modes to find.
        probes: Positions for the spectra. By default three of the liveliest.
        block_size: As for `SPOD`.
        plane: The slice of a volume that is drawn, from 0. By default the middle one.
        title: Of the page.
        command: The command line that made it, to show in the page.
        weights: As for `POD`, and so are the other settings.
        overwrite: Whether to replace an earlier report.

    Returns:
        The path of the page.

    Raises:
        InputError: If a setting or the data cannot be used.
        OutputError: If the folder holds a report already.

    Examples:
        >>> dr.write_report(dr.transient_wake(40), "out", 2).name
        'report.html'
    """
    stack, chosen = as_stack(stack), select_device(device, memory_limit)
    check_not_empty(stack)
    whole_number("n_components", n_components)
    checks.repair_settings(fill, min_valid, outliers)
    scene, notes = Scene(stack.metadata, stack.shape[1:], plane), list[str]()
    repairs = {"weights": weights, "fill": fill, "min_valid": min_valid, "outliers": outliers}
    with report_folder(folder, overwrite=overwrite, inputs=stack.source.files()) as staged:
        with noting(notes):
            found, lost = without_lost_frames(
                lambda kept, _: analyse(kept, chosen, n_components, probes, block_size, **repairs),
                stack,
            )
        with (
            stage("draw the report"),
            warnings.catch_warnings(action="ignore", category=RuntimeWarning),
        ):
            page = Page(title, stack.described())
            page.highlight(*_summary(found))
            for note in notes:
                page.paragraph(f"Note: {note}")
            _quality(page, found, scene, stack, len(lost))
            for part in (_mean_flow, _modes, _spectra, _phases, _spod):
                part(page, found, scene)
            settings = {"n_components": n_components, "block_size": block_size} | repairs
            page.about_the_run(
                command, stack.described(), stack.source.files(), settings, chosen.name
            )
            page.write(staged)
            if scene.grid.size > _MOST_CSV_NODES:
                found.statistics.export(staged / "statistics.h5")
    return Path(folder, PAGE_NAME)


def _summary(found: Analysis) -> list[str]:
    shares, count = to_host(found.pod.explained_variance_ratio_), found.pod.n_components_
    converged = int((found.convergence.with_neighbours >= _CONVERGED).sum())
    lines = [
        f"The first POD mode holds {shares[0]:.1%} of the fluctuation's energy, and the first "
        f"{count} hold {shares.sum():.1%}. {converged} of them come out alike in both halves of "
        "the record."
    ]
    for peak in found.spod.peaks()[:3] if found.spod else ():
        pair = carrier_of(peak, found)
        carried = f", carried by POD modes {pair.first} and {pair.second}" if pair else ""
        lines.append(f"SPOD has a peak at {peak:.4g} Hz{carried}.")
    return [*lines[1:2], lines[0], *lines[2:], *filter(None, [found.no_spectra])]


def _quality(page: Page, found: Analysis, scene: Scene, stack: Stack, n_lost: int) -> None:
    page.heading("Data quality")
    valid = 100 * found.statistics.valid.reshape(scene.grid.shape) / len(found.stack)
    figure, ((where, when),) = figures.panels(1, 2, max(2.4, figures.panel_height(scene, 4.1)))
    norm = limits(np.array([min(valid.min(), 99), 100.0]), signed=False)
    colour_bar(scene.draw(valid, where, UNSIGNED, norm), where, "valid samples (%)")
    name, times = times_of(found.stack.metadata, len(found.stack))
    when.plot(
        times, found.energies / np.median(found.energies), linewidth=0.6, color=plots.COLOURS["pod"]
    )
    plots.lightly_ruled(when).set(xlabel=name, ylabel="energy over its median", ylim=(0, None))
    page.figure(
        "quality",
        figure,
        "Left: the share of samples that are neither missing nor spurious. Right: the energy of "
        "each snapshot about a typical one. A spike is a faulty snapshot, and a trend a drift.",
    )
    facts = {
        "snapshots": len(stack),
        "runs": len(np.unique(stack.runs)),
        "snapshots lost": n_lost,
        "valid samples": f"{valid.mean():.2f}%",
    }
    page.table("quality", ["count", "value"], (facts | found.facts).items())


def _mean_flow(page: Page, found: Analysis, scene: Scene) -> None:
    page.heading("Mean and stresses")
    result, units = found.statistics, scene.metadata.units
    shown = scene.quantities[: 2 if scene.has_vorticity or not scene.is_velocity else 1]
    figure, axes = figures.in_rows(len(shown), figures.panel_height(scene, 3.3) + 0.1)
    for ax, quantity in zip(axes, shown, strict=True):
        draw_snapshot(scene, result.mean, ax, quantity, None, colorbar=True)
        ax.set_title(f"Mean {quantity}", size="medium", parse_math=False)
    ratio = np.nanmedian(result.standard_error / result.rms)
    page.figure(
        "mean",
        figure,
        f"Its standard error is typically {ratio:.1%} of the local rms, as from "
        f"{np.nan_to_num(ratio**-2, posinf=0):,.0f} independent samples.",
    )
    named = {name: each.reshape(scene.grid.shape) for name, each in result.quantities().items()}
    names = scene.names[:3]
    normal = [f"{name}'{name}'" for name in names] + ["tke"] * (len(names) > 1)
    shear = [f"{a}'{b}'" for n, a in enumerate(names) for b in names[n + 1 :]]
    figure, axes = figures.in_rows(len(normal + shear), figures.panel_height(scene, 3.3) + 0.1, 2)
    for group, colours, some in ((normal, UNSIGNED, axes), (shear, SIGNED, axes[len(normal) :])):
        norm = limits(np.array([scene.in_view(named[name]) for name in group]), colours == SIGNED)
        for name, ax in zip(group, some, strict=False):
            label = with_units(name, statistic_units(name, units))
            colour_bar(scene.draw(named[name], ax, colours, norm), ax, "")
            ax.set_title(label, size="medium", parse_math=False)
    if not scene.grid.is_line:
        figures.outer_labels(axes)
    caption = "The mean products of the fluctuations, over the valid samples."
    page.figure(
        "stresses", figure, caption + " The normal ones and the energy share a scale." * bool(shear)
    )
    if scene.grid.size <= _MOST_CSV_NODES:
        positions = dict(zip(scene.grid.coordinates, scene.grid.positions().T, strict=True))
        page.columns("statistics", positions | {name: each.ravel() for name, each in named.items()})


def _modes(page: Page, found: Analysis, scene: Scene) -> None:
    page.heading("POD modes")
    pod, settled = found.pod, found.convergence
    figure, ((energy, again),) = figures.panels(1, 2, 3.6)
    plots.plot_energy(pod, energy).set_title("Energy spectrum", size="medium")
    numbers = np.arange(1, len(settled.overlap) + 1)
    again.plot(
        numbers,
        settled.with_neighbours,
        "o-",
        color=plots.COLOURS["pod"],
        label="with its neighbours",
    )
    again.plot(
        numbers, settled.overlap, "s", color=plots.COLOURS["kpca"], markersize=4, label="alone"
    )
    again.set(
        xlabel="POD mode",
        ylabel="overlap between the halves",
        ylim=(0, 1.04),
        xticks=energy.get_xticks(),
        xlim=energy.get_xlim(),
    )
    plots.legend_below(plots.lightly_ruled(again)).set_title("Convergence", size="medium")
    page.figure(
        "energy_and_convergence",
        figure,
        "Right: how much of each mode of the record's first half the second half finds again. The "
        "two modes of a pair turn within their plane, so judge those with their neighbours.",
    )
    shares = to_host(pod.explained_variance_ratio_)
    rows = [
        [n + 1, share, total, *(each[n] if n < len(each) else None for each in settled)]
        for n, (share, total) in enumerate(zip(shares, shares.cumsum(), strict=True))
    ]
    header = ["mode", "share", "share_so_far", *settled._fields]
    page.table("energy", header, rows, folded="Energy and convergence of each mode")
    page.figure(
        "modes",
        figures.modes_figure(scene, figures.leading_modes(pod, _MOST_PANELS)),
        "Each mode at its rms amplitude in the record, on one scale.",
    )
    viewer = Viewer(scene)
    for number, share in enumerate(shares[: 4 * _MOST_PANELS].tolist(), start=1):
        viewer.add(moving_mode(pod, number, pairs=found.pairs), (number, share))
        if not viewer.items[-1]["title"].startswith("Mode "):
            viewer.items[-1]["title"] = f"Mode {number}, in a pair. {viewer.items[-1]['title']}"
    page.viewer(
        viewer.content() | {"axes": ["POD mode", "share of the energy"], "curves": []},
        "Choose a mode, or its point. A pair plays as a travelling wave, and any other stands.",
    )
    columns = {f"z{n}": z for n, z in enumerate(to_host(pod.embedding_).T, start=1)}
    page.columns("coordinates", snapshot_columns(found.stack.metadata, len(found.stack)) | columns)


def _spectra(page: Page, found: Analysis, scene: Scene) -> None:
    page.heading("Spectra")
    if found.spectra is None:
        page.paragraph(found.no_spectra)
        return
    pod, (frequencies, density) = found.pod, found.spectra
    figure, ((of_modes, of_probes),) = figures.panels(1, 2, 3.9)
    numbers = sorted(
        {1, *(pair.first for pair in found.pairs[:4])}
        if found.pairs
        else range(1, min(pod.n_components_, 4) + 1)
    )
    plots.plot_spectrum(pod, of_modes, coordinates=numbers).set_title(
        "POD coordinates", size="medium"
    )
    for probe, node in enumerate(found.probes):
        label = f"{probe + 1}: {scene.place_of(node)}"
        of_probes.loglog(
            frequencies,
            density[:, probe].sum(axis=-1),
            linewidth=1,
            label=label,
            color=plots.CYCLE[probe % len(plots.CYCLE)],
        )
    plots.label_spectrum(of_probes, scene.metadata, columns=2).set_title("Probes", size="medium")
    page.figure("spectra", figure, "Welch's estimates. At a probe, the components are added up.")
    columns = {f"z{n}": each for n, each in enumerate(pod.spectrum().density.T, start=1)}
    for probe in range(len(found.probes)):
        columns |= {
            f"probe{probe + 1} {n}": each
            for n, each in zip(scene.names, density[:, probe].T, strict=True)
        }
    page.columns("spectra", {"frequency": frequencies} | columns)


def _phases(page: Page, found: Analysis, scene: Scene) -> None:
    page.heading("Pairs and phase averages")
    if found.cycle is None or found.phase_averages is None:
        page.paragraph("No two of these modes carry one oscillation, so there is no phase.")
        return
    page.table("pairs", found.cycle._fields, found.pairs, marked=found.pairs.index(found.cycle))
    pairs = [found.cycle, *(pair for pair in found.pairs if pair != found.cycle)][:3]
    page.figure("phase_portraits", _portraits(found, sorted(pairs)), "Each dot is a snapshot.")
    averages, n_bins = (
        np.asarray(found.phase_averages) - found.statistics.mean,
        len(found.phase_averages),
    )
    fields = {f"{360 * n // n_bins}°": field for n, field in enumerate(averages)}
    quantity = "vorticity" if scene.has_vorticity else scene.strongest(averages)
    page.figure(
        "phase_averages",
        figures.fields_figure(scene, fields, quantity),
        f"The measured snapshots, averaged by the phase of modes {found.cycle.first} and "
        f"{found.cycle.second}, less the mean.",
    )


def _portraits(found: Analysis, pairs: list[Any]) -> Figure:
    figure, axes = figures.in_rows(len(pairs), 3.0)
    for ax, pair in zip(axes, pairs, strict=True):
        plots.plot_trajectory(found.pod, ax=ax, coordinates=pair[:2], colorbar=False)
        at = f", {pair.frequency:.4g} Hz" if pair.frequency else ""
        ax.set_title(f"Modes {pair.first} and {pair.second}{at}", size="medium")
    figures.shared_bar(figure, axes, plots.colouring(found.pod)[0], aspect=20)
    return figure


def _spod(page: Page, found: Analysis, scene: Scene) -> None:
    if (spod := found.spod) is None:
        return
    page.heading("SPOD")
    frequencies, energies, k = spod.frequencies_, spod.eigenvalues_, spod.n_components_
    page.figure(
        "spod_spectrum",
        figures.spectrum_figure(spod),
        f"From {spod.n_blocks_} blocks of {len(spod._taper)} snapshots. The band holds the "
        f"leading eigenvalue with {spod.confidence:.0%} confidence.",
    )
    page.columns("spod", spod.table())
    page.figure(
        "spod_modes",
        figures.modes_figure(scene, figures.leading_modes(spod, 3)),
        "The real part of the leading mode at each peak, at its amplitude in that line.",
    )
    peaks = np.searchsorted(frequencies, spod.peaks())
    spread = np.linspace(1, len(frequencies) - 1, _MOST_LINES_PLAYED - 1).round().astype(int)
    lines, viewer = np.union1d(spread, peaks).astype(int), Viewer(scene)
    for number in range(1, min(k, 2) + 1):
        for line in lines:
            at = float(frequencies[line]), float(energies[line, number - 1])
            viewer.add(mode_of(spod, number, at[0]), at)
    curves = [np.column_stack([frequencies, energies[:, n]])[1:].tolist() for n in range(min(k, 2))]
    page.viewer(
        viewer.content() | {"axes": ["frequency (Hz)", "SPOD eigenvalue"], "curves": curves},
        "Choose a point of the spectrum to see that mode, and play it over its period.",
        first=int(np.searchsorted(lines, peaks[0])) if len(peaks) else 0,
    )
