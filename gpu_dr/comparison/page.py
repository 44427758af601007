"""The page of a comparison."""

from typing import Any

import numpy as np

from gpu_dr.backend.memory import format_bytes
from gpu_dr.comparison import figures as figures
from gpu_dr.comparison.findings import Findings
from gpu_dr.comparison.recommendation import CAVEAT
from gpu_dr.report import plots
from gpu_dr.report.page import Page
from gpu_dr.report.portrait import TITLES, coordinates_of, frequency_units, times_of

_FORMATS: dict[str, Any] = {
    "method": TITLES.get,
    "stored_bytes": format_bytes,
    "decoder": lambda text: text.partition("(")[0].removesuffix("Decoder"),
    **dict.fromkeys(("error", "held_out_error", "residual_variance"), "{:#.3g}".format),
    "seconds": "{:.2f}".format,
}


def comparison_page(
    result: Findings, title: str = "Comparison of methods", command: str | None = None
) -> Page:
    """`command` is the command line that made the result, if one did."""
    page = Page(title, result.description)
    page.highlight(*result.recommendation.splitlines())
    for note in result.notes:
        page.paragraph(f"Note: {note}")
    _errors(page, result)
    _trajectories(page, result)
    _fields(page, result)
    _frequencies(page, result)
    _run(page, result, command)
    return page


def _errors(page: Page, result: Findings) -> None:
    page.heading("Errors")
    blocks = 1 + int((np.diff(result.test) > 1).sum())
    page.figure(
        "errors",
        figures.errors_figure(result),
        f"Left: {len(result.test):,} snapshots in {blocks} block{'s' * (blocks > 1)} of time, "
        f"encoded and decoded by models fitted on {len(result.train):,} others, with a gap of "
        f"{result.settings['gap']} between them. The ring marks the recommendation. Right: models "
        "of all snapshots. No decoder uses the snapshot itself, but its neighbours in time help.",
    )
    page.figure(
        "variance_and_energy",
        figures.variance_figure(result),
        "Left: how far distances in the coordinates are from following the shortest paths "
        f"through the graph of {result.settings['n_neighbors'][0]} neighbours. {CAVEAT}",
    )
    marked, folded = result.rows.index(result.best), f"All {len(result.rows)} rows"
    _table(page, "comparison", result.rows, marked=marked, folded=folded)


def _trajectories(page: Page, result: Findings) -> None:
    page.heading("Trajectories")
    name, _ = plots.colouring(result)
    page.figure(
        "trajectories",
        figures.trajectories_figure(result),
        f"Each dot is a snapshot, coloured by {name}.",
    )
    if clouds := figures.clouds(result):
        page.clouds(clouds, "Drag, or use the arrow keys, to turn. Each axis has its own scale.")
    columns = dict([times_of(result.portrait.metadata, len(coordinates_of(result)[0]))])
    for method, view in result.portrait.views.items():
        columns |= {f"{method}_z{i + 1}": z for i, z in enumerate(view.embedding.T.astype("f4"))}
    page.columns("coordinates", columns)


def _fields(page: Page, result: Findings) -> None:
    portrait = result.portrait
    page.heading("Modes")
    page.figure(
        "modes", figures.modes_figure(result), "The leading POD modes, of unit norm, on one scale."
    )
    shares = portrait.energy_shares
    page.columns("energy", {"mode": range(1, len(shares) + 1), "share": shares})
    page.heading("Reconstructions")
    page.figure(
        "reconstructions",
        figures.reconstructions_figure(result),
        f"Snapshot {portrait.frame}, from {_size(result)} of models that never saw it."
        + " Circles mark the probes." * (not figures.scene_of(result).grid.is_line),
    )


def _frequencies(page: Page, result: Findings) -> None:
    portrait = result.portrait
    page.heading("Frequencies")
    page.figure(
        "spectra",
        figures.spectra_figure(result),
        f"Power spectra at the probes, of the record and of its reconstruction from "
        f"{_size(result)} by the models of all snapshots. A vector's components are added up.",
    )
    spectra = {"original": portrait.spectra} | {m: v.spectra for m, v in portrait.views.items()}
    columns = {
        f"probe{probe + 1}_{name}": values[:, probe]
        for probe in range(len(portrait.probes))
        for name, values in spectra.items()
    }
    page.columns("spectra", {"frequency": portrait.frequencies} | columns)
    page.paragraph(
        f"Each coordinate's main frequency, in {frequency_units(portrait.metadata)}: "
        "over the record, "
        "its first fifth and its last. A cell is empty where the peak is too slow to resolve, or "
        "where noise could give it."
    )
    leading = [row for row in result.frequencies if int(row["coordinate"][1:]) <= 3]
    _table(page, "leading_frequencies", leading)
    _table(page, "frequencies", result.frequencies, folded="All coordinates")


def _run(page: Page, result: Findings, command: str | None) -> None:
    page.about_the_run(command, result.description, result.files, result.settings, result.device)
    folded = f"The comparison took {sum(result.seconds.values()):.1f} s"
    page.table(
        "stages", ["stage", "seconds"], result.seconds.items(), formats=_FORMATS, folded=folded
    )


def _size(result: Findings) -> str:
    sizes = sorted({view.row["n_components"] for view in result.portrait.views.values()})
    return f"{' or '.join(map(str, sizes))} component{'s' * (sizes != [1])}"


def _table(page: Page, name: str, rows: list[dict[str, Any]], **options: Any) -> None:
    page.table(name, list(rows[0]), [list(r.values()) for r in rows], formats=_FORMATS, **options)
