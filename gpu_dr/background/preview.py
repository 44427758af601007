"""One picture of what a background method does to a recording."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from gpu_dr.background.model import Background
from gpu_dr.background.probes import spread
from gpu_dr.background.robust import FITTED_FRAMES
from gpu_dr.data.stack import Stack
from gpu_dr.io.output import check_output
from gpu_dr.report.page import save_figure

SUFFIXES = (".png", ".jpg", ".jpeg", ".pdf", ".svg")
_ZOOM = 96  # pixels
_COLOURS = ("tab:orange", "tab:cyan")
_WINDOWS = ("Sharpest background", "Clearest particles")
_SHOWN_VALUES = 40


def write_preview(model: Background, images: Stack, path: Path, *, overwrite: bool = False) -> None:
    """Draw a frame, its background and the rest. An unfitted model is fitted on a sample."""
    inputs = images.source.files()
    check_output(path, overwrite=overwrite, inputs=inputs)
    first_stretch = images[: model.recipe.stretch]
    sample = first_stretch[spread(len(first_stretch), FITTED_FRAMES)]
    if not model.is_fitted:
        model.fit(sample)
    stacks = {
        "Before": sample,
        "Background": model.background(sample),
        "After": model.transform(sample),
    }
    shape = images.shape[-2:]
    frames = {name: s[len(sample) // 2].reshape(-1, *shape)[0] for name, s in stacks.items()}
    figure = _draw(model, {name: np.nan_to_num(frame) for name, frame in frames.items()})
    save_figure(figure, path, overwrite=overwrite, inputs=inputs)


def _draw(model: Background, frames: dict[str, np.ndarray]) -> Figure:
    height, width = frames["Before"].shape
    heights = [np.clip(5 * height / width, 1.5, 6), 2.6, 2]
    figure = Figure(figsize=(15, sum(heights) + 1), layout="constrained")
    grid = figure.add_gridspec(
        2 + bool(model.choices_), 6, height_ratios=heights[: 2 + bool(model.choices_)]
    )
    figure.suptitle(f"{model.method}. {model.reason_}", parse_math=False)
    windows = _windows(frames["Background"], frames["After"])
    low, high = np.percentile(frames["Before"], (0.1, 99.9))
    for column, (name, frame) in enumerate(frames.items()):
        # On the scale of a reflection, the particles would not show.
        start, stop = (0, np.percentile(frame, 99.5)) if name == "After" else (low, high)
        stop = stop if stop > start else max(frame.max(), start + 1)
        greys: dict[str, Any] = {"cmap": "gray", "vmin": start, "vmax": stop}
        whole = figure.add_subplot(grid[0, 2 * column : 2 * column + 2], xticks=[], yticks=[])
        whole.imshow(frame, **greys)
        whole.set_title(f"{name}, grey levels {start:.4g} to {stop:.4g}")
        for number, ((rows, columns), colour) in enumerate(zip(windows, _COLOURS, strict=True)):
            zoomed = frame[rows, columns]
            corner = columns.start - 0.5, rows.start - 0.5
            whole.add_patch(Rectangle(corner, *zoomed.shape[::-1], fill=False, edgecolor=colour))
            zoom = figure.add_subplot(grid[1, 2 * column + number], xticks=[], yticks=[])
            zoom.imshow(zoomed, interpolation="nearest", **greys)
            zoom.set_title(_WINDOWS[number], fontsize="medium")
            zoom.spines[:].set(color=colour, linewidth=2)
    if model.choices_:
        _draw_spectrum(figure.add_subplot(grid[2, :]), model)
    return figure


def _windows(background: np.ndarray, cleaned: np.ndarray) -> list[tuple[slice, slice]]:
    """Where the background has its sharpest detail, and where the particles have most contrast."""
    height, width = background.shape
    side = max(1, min(_ZOOM, height // 2, width // 2))
    squares = [
        (slice(top, top + side), slice(left, left + side))
        for top in range(0, height - side + 1, -(-side // 2))
        for left in range(0, width - side + 1, -(-side // 2))
    ]
    down, across = (np.diff(background, axis=a, prepend=background.take([0], a)) for a in (0, 1))
    detail = np.hypot(down, across) ** 2
    return [
        max(squares, key=lambda square: np.mean(detail[square])),
        max(squares, key=lambda square: cleaned[square].std() - background[square].std()),
    ]


def _draw_spectrum(axes: Axes, model: Background) -> None:
    labels = ("A frames", "B frames") if len(model.choices_) > 1 else ("frames",)
    for choice, label in zip(model.choices_, labels, strict=True):
        values = choice.singular_values[: max(_SHOWN_VALUES, choice.count + 5)]
        (line,) = axes.semilogy(np.arange(1, len(values) + 1), values, "o-", markersize=4)
        cut = f"{label}: {choice.count} kept"
        axes.axvline(choice.count + 0.5, color=line.get_color(), linestyle="--", label=cut)
    axes.set(xlabel="Mode", ylabel="RMS grey level")
    axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    axes.legend()
