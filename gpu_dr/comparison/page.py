"""The page of a comparison."""

import platform
from importlib import metadata
from typing import Any

import numpy as np

from gpu_dr import __version__
from gpu_dr.backend.memory import format_bytes
from gpu_dr.comparison import figures as figures
from gpu_dr.comparison.findings import Findings
from gpu_dr.comparison.recommendation import CAVEAT
from gpu_dr.comparison.settings import TITLES
from gpu_dr.report import plots
from gpu_dr.report.page import Page

_LIBRARIES = ("numpy", "scipy", "scikit-learn", "numba", "matplotlib")
_LONGEST_LIST = 12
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
    columns = dict([plots.times(result)])
    for method, view in result.portrait.views.items():
        columns |= {f"{method}_z{i + 1}": z for i, z in enumerate(view.embedding.T.astype("f4"))}
    page.columns("coordinates", columns)


def _fields(page: Page, result: Findings) -> None:
    portrait = result.portrait
    page.heading("Modes")
    shown = ", each by its strongest component" * (portrait.metadata.kind == "fields")
    colours = "" if portrait.plane.is_line else " Red is positive; each has its own scale."
    page.figure("modes", figures.modes_figure(result), f"The leading POD modes{shown}.{colours}")
    shares = portrait.energy_shares
    page.columns("energy", {"mode": range(1, len(shares) + 1), "share": shares})
    page.heading("Reconstructions")
    page.figure(
        "reconstructions",
        figures.reconstructions_figure(result),
        f"Snapshot {portrait.frame}, from {_size(result)} of models that never saw it."
        + " Circles mark the probes." * (not portrait.plane.is_line),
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
        f"Each coordinate's main frequency, in {plots.frequency_units(result)}: over the record, "
        "its first fifth and its last. A cell is empty where the peak is too slow to resolve, or "
        "where noise could give it."
    )
    leading = [row for row in result.frequencies if int(row["coordinate"][1:]) <= 3]
    _table(page, "leading_frequencies", leading)
    _table(page, "frequencies", result.frequencies, folded="All coordinates")


def _run(page: Page, result: Findings, command: str | None) -> None:
    page.heading("This run")
    if command:
        page.code(command)
    files = [path.name for path in result.files]
    versions = {"gpu_dr": __version__, "Python": platform.python_version()}
    versions |= {name: metadata.version(name) for name in _LIBRARIES}
    facts = {
        "data": result.description,
        "files": f"{len(files):,}: {files[0]} to {files[-1]}" if files[1:] else "".join(files),
        **{name: _setting(value) for name, value in result.settings.items()},
        "device": f"{result.device}, on {platform.system()} {platform.machine()}",
        "versions": ", ".join(f"{name} {version}" for name, version in versions.items()),
    }
    page.table("settings", ["setting", "value"], [item for item in facts.items() if item[1]])
    folded = f"The comparison took {sum(result.seconds.values()):.1f} s"
    page.table(
        "stages", ["stage", "seconds"], result.seconds.items(), formats=_FORMATS, folded=folded
    )


def _setting(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, tuple):
        return ", ".join(map(str, value))
    return f"an array of shape {np.shape(value)}" if np.size(value) > _LONGEST_LIST else str(value)


def _size(result: Findings) -> str:
    sizes = sorted({view.row["n_components"] for view in result.portrait.views.values()})
    return f"{' or '.join(map(str, sizes))} component{'s' * (sizes != [1])}"


def _table(page: Page, name: str, rows: list[dict[str, Any]], **options: Any) -> None:
    page.table(name, list(rows[0]), [list(r.values()) for r in rows], formats=_FORMATS, **options)
