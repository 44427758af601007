"""Figures and tables of a regime classifier."""

import itertools
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from gpu_dr.io.tables.csv_output import write_csv
from gpu_dr.regimes.evaluation import Evaluation
from gpu_dr.report.page import save_figure

EVALUATION_FILES = ("accuracy.csv", "confusion.csv", "evaluation.png")
_MOST_ANNOTATED = 12


def write_evaluation(result: Evaluation, folder: Path) -> None:
    """Write `EVALUATION_FILES` to a folder that has none of them."""
    accuracy, confusion, picture = (folder / name for name in EVALUATION_FILES)
    cases, labels = (result.samples, result.noise), result.model.labels_
    for path, header, axes, values in (
        (accuracy, ["accuracy"], cases, result.accuracy),
        (confusion, ["true", "found", "queries"], (*cases, labels, labels), result.confusion),
    ):
        rows = ((*case, v) for case, v in zip(itertools.product(*axes), values.flat, strict=True))
        write_csv(path, ["samples", "noise", *header], rows)
    save_figure(evaluation_figure(result), picture)


def evaluation_figure(result: Evaluation) -> Figure:
    n_panels = 3 + (result.placement is not None)
    figure = Figure(figsize=(4.2 * n_panels, 4), layout="constrained")
    panels = figure.subplots(1, n_panels)
    _draw_confusion(panels[0], result)
    percent = 100 * result.accuracy
    for level, column in zip(result.noise, percent.T, strict=True):
        panels[1].semilogx(result.samples, column, "o-", label=f"noise {level:g}")
    panels[1].set_xticks(result.samples, map(str, result.samples))
    panels[1].xaxis.set_minor_locator(NullLocator())
    for count, row in zip(result.samples, percent, strict=True):
        panels[2].plot(result.noise, row, "o-", label=f"{count} samples")
    for panel, name in zip(panels[1:], ["samples in a query", "noise added"], strict=False):
        panel.set(xlabel=name, ylabel="right answers (%)", ylim=(0, 103))
        panel.grid(alpha=0.3)
        panel.legend(loc="lower right")
    if placed := result.placement:
        others = 100 * np.sort(placed.random_accuracies)
        panels[3].plot(others, "o", color="grey", label="random")
        panels[3].axhline(100 * placed.accuracy, label="proposed")
        panels[3].set(xticks=[], xlabel=f"layouts of {len(placed.sensors)} sensors", ylim=(0, 103))
        panels[3].legend(loc="lower right")
    return figure


def _draw_confusion(panel: Any, result: Evaluation) -> None:
    i, j = result.middle
    counts = result.confusion[i, j]
    percent = 100 * counts / counts.sum(1, keepdims=True).clip(1)
    panel.imshow(percent, cmap="Blues", vmin=0, vmax=100)
    names = [str(label)[:24] for label in result.model.labels_]
    panel.set_xticks(range(len(names)), names, rotation=45, ha="right", parse_math=False)
    panel.set_yticks(range(len(names)), names, parse_math=False)
    title = f"{result.samples[i]} samples, noise {result.noise[j]:g} (%)"
    panel.set(xlabel="found", ylabel="true", title=title)
    for row, column in np.argwhere(counts) if len(names) <= _MOST_ANNOTATED else ():
        colour = "white" if percent[row, column] > 50 else "black"
        text = f"{percent[row, column]:.0f}"
        panel.text(column, row, text, ha="center", va="center", color=colour)


def forecast_figure(
    times: np.ndarray, sensors: np.ndarray, at: np.ndarray, truth: np.ndarray, found: np.ndarray
) -> Figure:
    """Where the samples lay, and the `(len(at), sensors)` state that was rebuilt from them."""
    figure = Figure(figsize=(11, 7), layout="constrained")
    panels = figure.subplots(3, sharex=True)
    mean = truth.mean(0)
    reach, liveliest = np.abs(truth - mean).max(), truth.std(0).argmax()
    titles = "True fluctuation, and the samples", f"Rebuilt from those {len(times)} samples"
    for panel, state, title in zip(panels, (truth, found), titles, strict=False):
        rows = np.arange(state.shape[1])
        panel.pcolormesh(at, rows, (state - mean).T, cmap="RdBu_r", vmin=-reach, vmax=reach)
        panel.set(title=title, ylabel="sensor")
    panels[0].plot(times, sensors, "k.")
    panels[2].plot(at, truth[:, liveliest], color="grey", linewidth=3, label="true")
    panels[2].plot(at, found[:, liveliest], label="rebuilt")
    panels[2].axvspan(times.min(), times.max(), alpha=0.1, label="sampled")
    panels[2].set(xlabel="time", ylabel=f"sensor {liveliest}")
    figure.legend(loc="outside lower center", ncols=3)
    return figure
