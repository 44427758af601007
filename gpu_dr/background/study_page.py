"""The page that sets the background methods side by side."""

from collections.abc import Sequence

from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from gpu_dr.background.manifolds import METHODS as NONLINEAR
from gpu_dr.background.study import SWEPT, TRUTH, Score, Study, best_of_each
from gpu_dr.report.page import Page

_OUTPUTS = {False: "Stopping at 0", True: "Keeping the sign"}


def findings(scores: Sequence[Score]) -> list[str]:
    """The default beside POD; then the nonlinear methods beside POD, for both kinds of output."""
    best = best_of_each(scores)
    ours, pod, truth = (best[name].errors["frame"] for name in ("robust", "pod", TRUTH))
    lines = [
        f"The default leaves an error of {ours:.2f} grey levels, and POD at its best {pod:.2f}. "
        f"Subtracting the true background leaves {truth:.2f}."
    ]
    for signed, output in _OUTPUTS.items():
        best = best_of_each(scores, signed=signed)
        errors = {name: _errors(best[name], signed)["frame"] for name in SWEPT}
        rival = min(NONLINEAR, key=errors.__getitem__)
        verdict = "holds" if errors[rival] >= errors["pod"] else "does not hold"
        lines.append(
            f"{output}, the paper's finding that no nonlinear method beats POD {verdict}: "
            f"POD leaves {errors['pod']:.2f} and {rival} {errors[rival]:.2f}."
        )
    return lines


def study_page(study: Study, scores: Sequence[Score]) -> Page:
    sequence, best = study.sequence, best_of_each(scores)
    page = Page(
        "Background removal",
        f"The filtering case of Mendez (2022), on {sequence.n_frames} generated frames of "
        f"{sequence.size[0]} x {sequence.size[1]} pixels",
    )
    page.highlight(*findings(scores))
    page.heading("The frames")
    page.figure(
        "windows",
        _windows_figure(study, best),
        "The first frame. W1 lies on a reflection, W2 far from both, and W3 where they cross and "
        "saturate.",
    )
    page.heading("Errors")
    page.paragraph(
        "E_B is the root mean square of the cleaned frames less the ideal ones, in 8-bit grey "
        "levels. Frames in the camera's type stop at 0. The signed errors keep negative values, "
        "as the paper's equation does. No frame is decoded from itself."
    )
    regions = list(scores[0].errors)
    header = ["method", "modes", *regions, *(f"signed_{name}" for name in regions)]

    def row(score: Score) -> list[object]:
        return [score.method, score.n_components, *score.errors.values(), *score.signed.values()]

    page.table("best", header, map(row, best.values()), marked=list(best).index("robust"))
    page.figure("errors", _errors_figure(scores), "E_B against the number of modes.")
    page.table("errors", header, map(row, scores), folded="Every number of modes")
    page.heading("Settings")
    page.code(repr(sequence))
    return page


def _errors(score: Score, signed: bool) -> dict[str, float]:
    return score.signed if signed else score.errors


def _windows_figure(study: Study, best: dict[str, Score]) -> Figure:
    windows = study.sequence.windows
    frames = {"recorded": study.images[0], "ideal": study.ideal[0]}
    frames |= {name: best[name].example for name in ("robust", "pod", "isomap", "min")}
    figure = Figure(figsize=(12, 4.3), layout="constrained")
    grid = figure.add_gridspec(len(windows), len(windows) + len(frames))
    whole = figure.add_subplot(grid[:, : len(windows)], xticks=[], yticks=[])
    whole.imshow(study.images[0], cmap="gray", vmin=0, vmax=255)
    for row, (name, (rows, columns)) in enumerate(windows.items()):
        side = rows.stop - rows.start
        corner = columns.start - 0.5, rows.start - 0.5
        whole.add_patch(Rectangle(corner, side, side, fill=False, edgecolor="gold"))
        whole.text(columns.stop + side / 8, rows.start, name, color="gold")
        for column, (title, frame) in enumerate(frames.items()):
            axes = figure.add_subplot(grid[row, len(windows) + column], xticks=[], yticks=[])
            axes.imshow(frame[rows, columns], cmap="gray", vmin=0, vmax=255, interpolation="none")
            axes.set(title=title * (row == 0), ylabel=name * (column == 0))
    return figure


def _errors_figure(scores: Sequence[Score]) -> Figure:
    best, figure = best_of_each(scores), Figure(figsize=(12, 5.6), layout="constrained")
    grid = figure.subplots(len(_OUTPUTS), len(scores[0].errors), sharex=True)
    for row, (signed, output) in zip(grid, _OUTPUTS.items(), strict=True):
        for axes, region in zip(row, scores[0].errors, strict=True):
            for method in SWEPT:
                own = [score for score in scores if score.method == method]
                errors = [_errors(score, signed)[region] for score in own]
                axes.plot([score.n_components for score in own], errors, "o-", ms=3, label=method)
            for method, colour, style in (("robust", "silver", "-"), (TRUTH, "black", ":")):
                level = _errors(best[method], signed)[region]
                axes.axhline(level, color=colour, linestyle=style, lw=2, label=method)
            axes.set(ylim=(0, None), title=region * (not signed), xlabel="Modes" * signed)
        row[0].set_ylabel(f"{output}: E_B")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=6)
    return figure
