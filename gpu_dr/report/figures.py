"""Figures of several panels, which pages and commands share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from gpu_dr.report import plots
from gpu_dr.report.portrait import Mode, coordinates_of, meaning_of, mode_of, times_of
from gpu_dr.report.scene import SIGNED, Scene, limits

WIDTH = 10.8  # inches
_MOST_DRAWN = 20_000


def panels(
    rows: int, columns: int, row_height: float, width: float = WIDTH, **options: Any
) -> tuple[Figure, Any]:
    figure = Figure(figsize=(width, rows * row_height + 0.5), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **options)


def in_rows(count: int, row_height: float, columns: int = 3) -> tuple[Figure, np.ndarray]:
    columns = min(count, columns)
    figure, axes = panels(-(-count // columns), columns, row_height, min(WIDTH, 1 + 4 * columns))
    for spare in axes.flat[count:]:
        spare.remove()
    return figure, axes.flat[:count]


def panel_height(scene: Scene, width: float) -> float:
    return float(np.clip(width * scene.aspect, 0.8, 4.5)) + 0.35


def field_panels(scene: Scene, count: int) -> tuple[Figure, np.ndarray]:
    """As many side by side as suits the shape of the field."""
    columns = min(count, 2 if scene.aspect < 0.25 or count == 4 else 3 if scene.aspect < 1.5 else 4)
    width = (min(WIDTH, 1 + 4 * columns) - 1.4) / columns - 0.15
    return in_rows(count, panel_height(scene, width) + 0.3 * scene.grid.is_line, columns)


def outer_labels(axes: Any) -> None:
    """A panel with none below it keeps its x axis."""
    columns = axes[0].get_gridspec().ncols
    for place, ax in enumerate(axes):
        if place + columns < len(axes):
            ax.set_xlabel("")
            ax.tick_params(labelbottom=False)
        if place % columns:
            ax.set_ylabel("")
            ax.tick_params(labelleft=False)


def shared_bar(figure: Figure, axes: Any, label: str, **options: Any) -> None:
    first = np.ravel(axes)[0]
    options = {"pad": 0.015, "aspect": 30, "fraction": 0.03} | options
    bar = figure.colorbar(
        (first.images or first.collections)[0], ax=list(np.ravel(axes)), **options
    )
    bar.set_label(label, parse_math=False)


def fields_figure(
    scene: Scene, fields: dict[str, np.ndarray], quantity: str, what: str = ""
) -> Figure:
    """Snapshots by their titles, on one scale about 0, with vectors over vorticity."""
    figure, axes = field_panels(scene, len(fields))
    shown = [scene.quantity(field, quantity) for field in fields.values()]
    norm, label = (
        limits(np.array([scene.in_view(each) for each in shown]), True),
        scene.label(quantity),
    )
    strongest = max(fields.values(), key=lambda field: np.nansum(field**2))
    for ax, (title, field), values in zip(axes, fields.items(), shown, strict=True):
        scene.draw(values, ax, SIGNED, norm)
        if quantity == "vorticity":
            scene.draw_arrows(field, ax, "black", strongest)
        ax.set_title(title, size="medium", parse_math=False)
        if scene.grid.is_line:
            reach = 1.05 * np.nanmax(np.abs(shown)) or 1
            ax.set_ylim(-reach, reach)
            ax.set_ylabel(f"{what}{label}", parse_math=False)
    outer_labels(axes)
    if not scene.grid.is_line:
        shared_bar(figure, axes, f"{what}{label}")
    return figure


def modes_figure(scene: Scene, modes: Sequence[Mode], quantity: str | None = None) -> Figure:
    """Each at its usual amplitude in the record, so that they share the data's units."""
    fields = {mode.title: mode.size * mode.values.real for mode in modes}
    default = "vorticity" if scene.has_vorticity else scene.strongest(list(fields.values()))
    return fields_figure(scene, fields, quantity or default)


def leading_modes(model: Any, count: int) -> list[Mode]:
    """Of SPOD, the first at its highest peaks. Of DMD, one of each pair."""
    if hasattr(model, "n_blocks_"):
        return [mode_of(model, 1, at) for at in (model.peaks() or [None])[:count]]
    numbers = np.arange(1, model.n_components_ + 1)
    if hasattr(model, "growth_rates_"):
        numbers = numbers[model.frequencies_ > 0] if (model.frequencies_ > 0).any() else numbers
    return [mode_of(model, int(number)) for number in numbers[:count]]


def spectrum_figure(model: Any) -> Figure:
    figure, ((ax,),) = panels(1, 1, 4, width=7)
    plots.plot_energy(model, ax)
    return figure


def embedding_figure(model: Any) -> Figure:
    """The first three coordinates against time, and against each other."""
    z, title = coordinates_of(model)
    (time_label, times), z = times_of(meaning_of(model)[0], len(z)), z[:, :3]
    pairs = [(1, 2), (1, 3), (2, 3)][: z.shape[1] * (z.shape[1] - 1) // 2]
    figure = Figure(figsize=(WIDTH, 1.15 * z.shape[1] + 0.8 + 3.2 * bool(pairs)))
    height = figure.get_figheight()
    # By hand, as a layout engine would take longer than most fits.
    ends = {"left": 0.085, "right": 0.985, "top": 1 - 0.35 / height}
    bottom = (0.55 + 3.2 * bool(pairs)) / height
    histories = figure.subplots(
        z.shape[1],
        sharex=True,
        squeeze=False,
        gridspec_kw=ends | {"bottom": bottom, "hspace": 0.12},
    )[:, 0]
    some = slice(None, None, -(-len(z) // _MOST_DRAWN))
    for number, ax in enumerate(histories, start=1):
        ax.plot(times[some], z[some, number - 1], linewidth=0.6, color=plots.COLOURS["pod"])
        ax.set_ylabel(plots.coordinate_label(model, number), parse_math=False)
        ax.locator_params("y", nbins=3)
    histories[0].set_title(title)
    histories[-1].set_xlabel(time_label)
    if pairs:
        ends |= {"top": 3.0 / height, "bottom": 0.55 / height, "right": 0.9, "wspace": 0.35}
        row = figure.add_gridspec(1, 3, **ends)
        for place, pair in enumerate(pairs):
            ax = figure.add_subplot(row[place if len(pairs) > 1 else 1])
            plots.plot_trajectory(model, ax=ax, coordinates=pair, colorbar=False).set_title("")
        figure.colorbar(ax.collections[0], ax.inset_axes((1.04, 0, 0.05, 1)), label=time_label)
    return figure
