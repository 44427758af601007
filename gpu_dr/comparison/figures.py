"""The figures of the comparison's page, put together from the public plots."""

from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from gpu_dr.comparison.findings import Findings
from gpu_dr.report import field_plots, figures, plots
from gpu_dr.report.figures import WIDTH, in_rows, panel_height, panels, shared_bar
from gpu_dr.report.portrait import meaning_of, mode_of, view_of
from gpu_dr.report.scene import Scene

_POINTS_IN_3D, _SHADES, _SHOWN_MODES = 4000, 64, 6


def errors_figure(result: Findings) -> Figure:
    figure, ((held_out, fitted),) = panels(1, 2, 4.3, sharey=True)
    plots.plot_errors(result, held_out).set_title("Held-out snapshots")
    plots.plot_errors(result, fitted, held_out=False).set(title="Fitted snapshots", ylabel="")
    held_out.set_ylabel("error (the mean scores 1)")
    fitted.get_legend().remove()
    return figure


def variance_figure(result: Findings) -> Figure:
    figure, ((variance, energy),) = panels(1, 2, 4.0)
    plots.plot_residual_variance(result, variance).set_title("Residual variance")
    plots.plot_energy(result, energy).set_title("Energy spectrum")
    return figure


def trajectories_figure(result: Findings) -> Figure:
    views = result.portrait.views
    size = min(view.embedding.shape[1] for view in views.values())
    planes = [(1,)] if size == 1 else [(1, 2)] if size == 2 else [(1, 2), (1, 3), (2, 3)]
    figure, axes = panels(len(planes), len(views), 2.3, width=min(WIDTH, 1 + 3 * len(views)))
    for row, plane in zip(axes, planes, strict=True):
        for ax, method in zip(row, views, strict=True):
            plots.plot_trajectory(result, method, ax, coordinates=plane, colorbar=False)
            ax.set_title(views[method].title if plane == planes[0] else "", size="medium")
            ax.tick_params(labelsize="x-small")
            if ax is not row[0]:
                ax.set_ylabel("")
    shared_bar(figure, axes, plots.colouring(result)[0], aspect=15 * len(planes))
    return figure


def clouds(result: Findings) -> list[dict[str, Any]]:
    """The first three coordinates of each method that has them, for `Page.clouds`."""
    values = plots.colouring(result)[1]
    drawn = plots.some_rows(len(values), _POINTS_IN_3D)
    low, high = np.nanmin(values), np.nanmax(values)
    drawn = drawn[np.isfinite(values[drawn] + view_of(result, None).embedding[drawn, 0])]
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


def scene_of(result: Findings) -> Scene:
    return Scene(*meaning_of(result))


def modes_figure(result: Findings) -> Figure:
    scene = Scene(replace((whole := scene_of(result)).metadata, units=None), whole.shape)
    modes = [mode_of(result, n + 1) for n in range(min(_SHOWN_MODES, len(result.portrait.modes)))]
    return figures.modes_figure(scene, modes)


def reconstructions_figure(result: Findings) -> Figure:
    portrait, scene = result.portrait, scene_of(result)
    names = scene.quantities[: 2 if scene.has_vorticity or not scene.is_velocity else 1]
    methods, is_line = ["original", *portrait.views], scene.grid.is_line
    bar: dict[str, Any] = {"shrink": 0.7}
    if len(names) == 1 and not is_line:
        figure, row = in_rows(len(methods), panel_height(scene, WIDTH / 3 - 0.6))
        groups = [row]
    elif panel_height(scene, 5) > 3.4:  # upright fields stand in a row
        figure, groups = panels(len(names), len(methods), panel_height(scene, 9 / len(methods)))
    else:
        figure, axes = panels(len(methods), len(names), panel_height(scene, 4.9), sharey=is_line)
        groups, bar = axes.T, {"location": "top", "fraction": 0.1, "shrink": 0.8}
    for row, name in zip(groups, names, strict=True):
        for ax, method in zip(row, methods, strict=True):
            field_plots.plot_reconstruction(
                result, method, ax, quantity=name, vectors=name == "speed", colorbar=False
            )
            ax.title.set_fontsize("medium")
            ax.label_outer()
        if not is_line:
            scene.mark(portrait.probes, row[0])
            shared_bar(figure, row, scene.label(name), **bar)
    return figure


def spectra_figure(result: Findings) -> Figure:
    figure, axes = in_rows(len(result.portrait.probes), 3.7)
    for place, ax in enumerate(axes):
        plots.plot_probe_spectrum(result, place + 1, ax).title.set_fontsize("medium")
        if place:
            ax.get_legend().remove()
        if place % 3:
            ax.set_ylabel("")
    return figure
