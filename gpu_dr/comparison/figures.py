"""The figures of the comparison's page, put together from the public plots."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from gpu_dr.comparison.findings import Findings
from gpu_dr.report import field_plots, plots, quantities

_WIDTH = 10.8  # inches
_POINTS_IN_3D, _SHADES = 4000, 64


def errors_figure(result: Findings) -> Figure:
    figure, ((held_out, fitted),) = _grid(1, 2, 3.9, sharey=True)
    plots.plot_errors(result, held_out).set_title("Held-out snapshots")
    plots.plot_errors(result, fitted, held_out=False).set(title="Fitted snapshots", ylabel="")
    held_out.set_ylabel("error (the mean scores 1)")
    fitted.get_legend().remove()
    return figure


def variance_figure(result: Findings) -> Figure:
    figure, ((variance, energy),) = _grid(1, 2, 3.6)
    plots.plot_residual_variance(result, variance).set_title("Residual variance")
    plots.plot_energy(result, energy).set_title("Energy spectrum")
    return figure


def trajectories_figure(result: Findings) -> Figure:
    views = result.portrait.views
    size = min(view.embedding.shape[1] for view in views.values())
    planes = [(1,)] if size == 1 else [(1, 2)] if size == 2 else [(1, 2), (1, 3), (2, 3)]
    figure, axes = _grid(len(planes), len(views), 2.3, width=min(_WIDTH, 1 + 3 * len(views)))
    for row, plane in zip(axes, planes, strict=True):
        for ax, method in zip(row, views, strict=True):
            plots.plot_trajectory(result, method, ax, coordinates=plane)
            ax.set_title(views[method].title if plane == planes[0] else "", size="medium")
            ax.tick_params(labelsize="x-small")
            if ax is not row[0]:
                ax.set_ylabel("")
    _colour_bar(figure, axes, plots.colouring(result)[0], aspect=15 * len(planes))
    return figure


def clouds(result: Findings) -> list[dict[str, Any]]:
    """The first three coordinates of each method that has them, for `Page.clouds`."""
    values = plots.colouring(result)[1]
    drawn = plots.some_rows(len(values), _POINTS_IN_3D)
    low, high = np.nanmin(values), np.nanmax(values)
    drawn = drawn[np.isfinite(values[drawn] + plots.view_of(result, None).embedding[drawn, 0])]
    shades = np.rint((values[drawn] - low) / (high - low or 1) * (_SHADES - 1)).astype(int)
    palette = [to_hex(colour) for colour in colormaps["viridis"](np.linspace(0, 1, _SHADES))]
    found = []
    for view in result.portrait.views.values():
        if view.embedding.shape[1] >= 3:
            z = view.embedding[drawn, :3]
            z = (z - (z.max(axis=0) + z.min(axis=0)) / 2) / np.ptp(z, axis=0).clip(1e-300)
            points = (z / (np.linalg.norm(z, axis=1).max() or 1)).round(3).tolist()
            cloud = {"title": view.title, "points": points}
            found.append(cloud | {"shades": shades.tolist(), "palette": palette})
    return found


def modes_figure(result: Findings) -> Figure:
    figure, axes = _in_threes(len(result.portrait.modes), _panel_height(result, _WIDTH / 3 - 0.3))
    for number, ax in enumerate(axes, start=1):
        field_plots.plot_mode(result, number, ax).title.set_fontsize("medium")
        if not result.portrait.plane.is_line:
            ax.label_outer()
    return figure


def reconstructions_figure(result: Findings) -> Figure:
    portrait = result.portrait
    names = quantities.component_names(portrait)[:2]
    names = ("speed", "vorticity") if quantities.is_velocity(portrait) else names
    methods, is_line = ["original", *portrait.views], portrait.plane.is_line
    bar: dict[str, Any] = {"shrink": 0.7}
    if len(names) == 1 and not is_line:
        figure, panels = _in_threes(len(methods), _panel_height(result, _WIDTH / 3 - 0.6))
        groups = [panels]
    elif _panel_height(result, 5) > 3.4:  # upright fields stand in a row
        figure, groups = _grid(len(names), len(methods), _panel_height(result, 9 / len(methods)))
    else:
        figure, axes = _grid(len(methods), len(names), _panel_height(result, 4.9), sharey=is_line)
        groups, bar = axes.T, {"location": "top", "aspect": 30, "shrink": 0.8}
    for panels, name in zip(groups, names, strict=True):
        for ax, method in zip(panels, methods, strict=True):
            field_plots.plot_reconstruction(result, method, ax, quantity=name)
            ax.title.set_fontsize("medium")
            ax.label_outer()
        if not is_line:
            field_plots.mark_probes(portrait, panels[0])
            _colour_bar(figure, panels, quantities.label_of(portrait, name), **bar)
    return figure


def spectra_figure(result: Findings) -> Figure:
    figure, axes = _in_threes(len(result.portrait.probes), 3.3)
    for place, ax in enumerate(axes):
        plots.plot_probe_spectrum(result, place + 1, ax).title.set_fontsize("medium")
        if place:
            ax.get_legend().remove()
        if place % 3:
            ax.set_ylabel("")
    return figure


def _in_threes(count: int, row_height: float) -> tuple[Figure, np.ndarray]:
    columns = min(count, 3)
    figure, axes = _grid(-(-count // columns), columns, row_height, min(_WIDTH, 4.5 * columns))
    for spare in axes.flat[count:]:
        spare.remove()
    return figure, axes.flat[:count]


def _grid(
    rows: int, columns: int, row_height: float, width: float = _WIDTH, **options: Any
) -> tuple[Figure, Any]:
    figure = Figure(figsize=(width, rows * row_height + 0.5), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **options)


def _panel_height(result: Findings, width: float) -> float:
    plane = result.portrait.plane
    ratio = 0.25 if plane.is_line else np.ptp(plane.y) / np.ptp(plane.x)
    return float(np.clip(width * ratio, 0.8, 4.5)) + 0.35


def _colour_bar(figure: Figure, axes: np.ndarray, label: str, **options: Any) -> None:
    drawn = (axes.flat[0].images or axes.flat[0].collections)[0]
    options.setdefault("pad", 0.02)
    bar = figure.colorbar(drawn, ax=list(axes.flat), **options)
    bar.set_label(label, parse_math=False)
