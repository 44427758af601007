"""The curves of a model or a comparison. Each function draws on `ax`, or on new axes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator

from gpu_dr.backend.arrays import to_host
from gpu_dr.data.metadata import Metadata
from gpu_dr.data.stretches import stretches_of
from gpu_dr.errors import InputError
from gpu_dr.flow.spectra import power_spectrum
from gpu_dr.flow.statistics import series_for
from gpu_dr.methods import checks
from gpu_dr.report import measures
from gpu_dr.report.portrait import (
    TITLES,
    Variant,
    coordinates_of,
    frequency_units,
    is_model,
    meaning_of,
    shares_of,
    short_name,
    times_of,
    title_of,
)
from gpu_dr.report.scene import Scene, colour_bar, with_units

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = {
    "pod": "#0072b2",
    "mds": "#56b4e9",
    "kpca": "#e69f00",
    "isomap": "#009e73",
    "lle": "#cc79a7",
}
CYCLE = ("#0072b2", "#d55e00", "#009e73", "#e69f00", "#cc79a7", "#56b4e9")
_MARKERS, _DASHES = "os^Dv", ("-", "--", ":", "-.")
_WIDE_RANGE = 30


def plot_errors(
    result: Any, ax: Axes | None = None, *, held_out: bool = True, stack: Any = None
) -> Axes:
    """The error of reconstruction against the number of components. The mean alone scores 1.

    Args:
        result: A comparison; or a fitted model, for the snapshots that it was fitted on.
        ax: Where to draw.
        held_out: Of a comparison: the error on held-out snapshots, or on the fitted ones.
        stack: The fitted snapshots, for a model that needs them here and does not hold them.

    Returns:
        The axes.

    Examples:
        >>> errors = dr.plot_errors(dr.POD(3).fit(dr.transient_wake(100))).lines[0].get_ydata()
        >>> bool(errors[0] > errors[2])
        True
    """
    held_out = held_out and not is_model(result)
    rows = (
        _rows(result, "error", measures.errors(result, stack)) if is_model(result) else result.rows
    )
    key = "held_out_error" if held_out else "error"
    ax = _against_size(rows, key, ax)
    values = [row.get(name, row[key]) for row in rows for name in ("error", "held_out_error")]
    if max(values) > _WIDE_RANGE * min(values) > 0:
        ax.set_yscale("log")
    if held_out:
        best = result.best
        ax.plot(best["n_components"], best[key], "ko", markersize=13, markerfacecolor="none")
    ax.set_ylabel("held-out error" if held_out else "error on the fitted snapshots")
    return ax


def plot_residual_variance(result: Any, ax: Axes | None = None, *, stack: Any = None) -> Axes:
    """Residual variance against the number of components.

    Args:
        result: A comparison, or a fitted model with coordinates.
        ax: Where to draw.
        stack: The fitted snapshots, whose geodesics count. Without them, a model that holds none
            uses the geodesics of all its coordinates.

    Returns:
        The axes.

    Examples:
        >>> dr.plot_residual_variance(dr.Isomap(3).fit(dr.transient_wake(100))).get_ylabel()
        'residual variance'
    """
    key = "residual_variance"
    rows = (
        _rows(result, key, measures.variances(result, stack)) if is_model(result) else result.rows
    )
    ax = _against_size(rows, key, ax)
    ax.set(ylabel="residual variance", ylim=(0, None))
    return ax


def plot_energy(result: Any, ax: Axes | None = None) -> Axes:
    """Each mode's share of the fluctuation's energy, and their running sum.

    Args:
        result: A comparison or a fitted model. A nonlinear one shows its eigenvalues, and SPOD
            and DMD their `plot_spectrum`.
        ax: Where to draw.

    Returns:
        The axes.

    Examples:
        >>> dr.plot_energy(dr.POD(5).fit(dr.transient_wake(100))).get_xlabel()
        'POD mode'
    """
    if is_model(result) and hasattr(result, "frequencies_"):
        return plot_spectrum(result, ax)
    ax, shares = axes_or_new(ax), shares_of(result)
    values = to_host(result.eigenvalues_) if shares is None else shares
    numbers, title = np.arange(1, len(values) + 1), title_of(result)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    if shares is None:
        ax.semilogy(numbers, values, "o", color=CYCLE[0], markersize=4)
        ax.set(xlabel=f"{title} coordinate", ylabel="eigenvalue")
        return lightly_ruled(ax)
    ax.semilogy(numbers, shares.cumsum(), "k.-", linewidth=1, label="modes so far")
    ax.semilogy(numbers, shares, "o", color=CYCLE[0], markersize=4, label="one mode")
    ax.set(xlabel=f"{title} mode", ylabel="share of the energy")
    ax.yaxis.set_major_formatter(lambda share, _: f"{100 * share:.3g}%")
    ax.yaxis.set_minor_formatter("")
    if shares[-1] > _WIDE_RANGE**-2:
        ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    return legend_below(lightly_ruled(ax))


def plot_spectrum(
    result: Any,
    ax: Axes | None = None,
    *,
    coordinates: Sequence[int] | None = None,
    method: str | None = None,
) -> Axes:
    """Energy against frequency: of SPOD's modes, of DMD's, or of any other method's coordinates.

    Args:
        result: A fitted model or a comparison.
        ax: Where to draw.
        coordinates: Their numbers, from 1. By default the first four.
        method: Of a comparison. By default the recommended one.

    Returns:
        The axes.

    Examples:
        >>> dr.plot_spectrum(dr.SPOD().fit(dr.transient_wake(300))).get_xlabel()
        'frequency (Hz)'
    """
    ax, metadata = axes_or_new(ax), meaning_of(result)[0]
    if hasattr(result, "growth_rates_"):
        return _dmd_spectrum(result, ax)
    if hasattr(result, "n_blocks_"):
        frequencies, energies = result.frequencies_[1:], result.eigenvalues_[1:]
        shown = max(result.n_components_, 1)
        ax.plot(frequencies, energies[:, shown : shown + 30], color="0.8", linewidth=0.5)
        ax.plot(frequencies, energies.sum(axis=1), "k--", linewidth=1, label="all modes")
        ax.fill_between(
            frequencies, *result.confidence_[1:, 0].T, color=CYCLE[0], alpha=0.2, linewidth=0
        )
        for number, colour in zip(range(shown), CYCLE, strict=False):
            ax.plot(
                frequencies,
                energies[:, number],
                color=colour,
                linewidth=1.3,
                label=f"mode {number + 1}",
            )
        ax.set(xscale="log", yscale="log")
        ax.set_ylim(max(ax.get_ylim()[0], 1e-9 * energies.max()), None)
        return label_spectrum(ax, metadata, "SPOD eigenvalue")
    z = coordinates_of(result, method)[0]
    is_lost, first = np.isnan(z[:, 0]), range(1, min(z.shape[1], 4) + 1)
    places = checks.mode_numbers(list(first if coordinates is None else coordinates), z.shape[1])
    stretches = stretches_of(metadata, len(z), np.flatnonzero(is_lost))
    frequencies, density = power_spectrum(z[~is_lost][:, places].astype(float), stretches)
    for number, place in enumerate(places):
        ax.loglog(
            frequencies,
            density[:, number],
            color=CYCLE[number % len(CYCLE)],
            linewidth=1,
            label=f"z{place + 1}",
        )
    return label_spectrum(ax, metadata, has_units=_in_data_units(result, method))


def _dmd_spectrum(dmd: Any, ax: Axes) -> Axes:
    shown, units = dmd.frequencies_ >= 0, dmd.metadata_.units
    frequencies, sizes = dmd.frequencies_[shown], np.sqrt(dmd.energies_[shown])
    ax.vlines(frequencies, sizes.min() / 3, sizes, color="0.6", linewidth=1)
    dots = ax.scatter(
        frequencies,
        sizes,
        36,
        dmd.residuals_[shown],
        cmap="viridis",
        vmin=0,
        vmax=1,
        zorder=3,
        edgecolors="k",
        linewidths=0.4,
    )
    colour_bar(dots, ax, "residual (0 is a true mode)")
    ax.set(yscale="log", xlabel="frequency (Hz)", ylim=(sizes.min() / 3 or None, None))
    ax.set_ylabel(with_units("rms amplitude", units), parse_math=False)
    return lightly_ruled(ax)


def plot_trajectory(
    result: Any,
    method: str | None = None,
    ax: Axes | None = None,
    *,
    coordinates: tuple[int, ...] = (1, 2),
    color: Any = None,
    colorbar: bool = True,
) -> Axes:
    """The snapshots as dots in a method's coordinates. Two coordinates get equal scales.

    Args:
        result: A fitted model with coordinates, or a comparison.
        method: Of a comparison. By default the recommended one.
        ax: For three coordinates, axes with `projection="3d"`.
        coordinates: One (against time), two or three, counted from 1.
        color: A value for each snapshot. By default that given to `compare`, or else time.
        colorbar: Whether to add a colour bar.

    Returns:
        The axes.

    Raises:
        InputError: If there is no such method or coordinate.

    Examples:
        >>> pod = dr.POD(3).fit(dr.transient_wake(100))
        >>> dr.plot_trajectory(pod, coordinates=(2, 3)).get_xlabel()
        'z2 (m/s)'
    """
    z, title = coordinates_of(result, method)
    if not 1 <= len(coordinates) <= 3 or not all(1 <= c <= z.shape[1] for c in coordinates):
        raise InputError(f"Choose up to three coordinates from 1 to {z.shape[1]}: {coordinates}.")
    ax = axes_or_new(ax, projection="3d" if len(coordinates) == 3 else None)
    if (ax.name == "3d") != (len(coordinates) == 3):
        raise InputError('Three coordinates need axes with projection="3d", and fewer plain ones.')
    columns = [(coordinate_label(result, c, method), z[:, c - 1]) for c in coordinates]
    if len(columns) == 1:
        columns.insert(0, times_of(meaning_of(result)[0], len(z)))
    name, shades = colouring(result, color)
    drawn = some_rows(len(shades), 15_000)
    size = float(np.clip(6000 / len(drawn), 1.5, 16))
    style: dict[str, Any] = {"c": shades[drawn], "s": size, "linewidths": 0, "rasterized": True}
    dots = ax.scatter(*(column[drawn] for _, column in columns), **style)
    for axis, (label, _) in zip("xyz", columns, strict=False):
        getattr(ax, f"set_{axis}label")(label, parse_math=False)
    ax.set_title(title)
    ax.locator_params(nbins=4)
    if len(coordinates) == 2:
        ax.set_aspect("equal", adjustable="datalim")
    if colorbar and len(coordinates) < 3:
        colour_bar(dots, ax, name)
    return ax


def plot_probe_spectrum(
    result: Any, probe: int = 1, ax: Axes | None = None, *, probes: Any = None, stack: Any = None
) -> Axes:
    """The power spectrum at a probe: of the data, and of each reconstruction.

    The spectra of a vector's components are added up.

    Args:
        result: A comparison or a fitted model.
        probe: Which, counted from 1.
        ax: Where to draw.
        probes: For a model: positions, as for `probe_spectrum`. By default three of the liveliest.
        stack: For a model: the fitted snapshots, whose spectrum is then drawn too.

    Returns:
        The axes.

    Raises:
        InputError: If there is no such probe.

    Examples:
        >>> wake = dr.transient_wake(200)
        >>> len(dr.plot_probe_spectrum(dr.POD(3).fit(wake), stack=wake).lines)
        2
    """
    scene = Scene(*meaning_of(result))
    nodes = (
        measures.probe_nodes(result, probes, scene.grid)
        if is_model(result)
        else result.portrait.probes
    )
    if not 1 <= probe <= len(nodes):
        raise InputError(f"There are probes 1 to {len(nodes)}, and no {probe}.")
    if is_model(result):
        frequencies, spectra = measures.spectra_at(result, nodes[probe - 1], scene.grid, stack)
    else:
        portrait = result.portrait
        frequencies, spectra = portrait.frequencies, {"original": portrait.spectra[:, probe - 1]}
        spectra |= {method: view.spectra[:, probe - 1] for method, view in portrait.views.items()}
    ax, first = axes_or_new(ax), next(iter(spectra.values()))
    for name, power in spectra.items():
        colour, width = ("k", 2) if name == "original" else (COLOURS.get(name, CYCLE[0]), 1)
        ax.plot(frequencies, power, c=colour, linewidth=width, label=TITLES.get(name, name))
    if (top := first.max()) > 0:
        ax.set(yscale="log", ylim=(max(first.min() / 300, top * 1e-9), 3 * top))
    ax.set(xscale="log", title=f"Probe {probe}: {scene.place_of(nodes[probe - 1])}")
    return label_spectrum(ax, scene.metadata, columns=3)


def label_spectrum(
    ax: Axes,
    metadata: Metadata,
    name: str = "power density",
    has_units: bool = True,
    columns: int = 5,
) -> Axes:
    unit = frequency_units(metadata)
    density = f"({metadata.units})²/Hz" if has_units and metadata.units and unit == "Hz" else None
    ax.set_xlabel(f"frequency ({unit})")
    ax.set_ylabel(with_units(name, density), parse_math=False)
    return legend_below(lightly_ruled(ax), columns)


def coordinate_label(result: Any, number: int, method: str | None = None) -> str:
    has_units = is_model(result) and _in_data_units(result, method)
    return with_units(f"z{number}", result.metadata_.units if has_units else None)


def _in_data_units(result: Any, method: str | None) -> bool:
    name = short_name(result) if is_model(result) else (method or result.best["method"]).lower()
    return name not in ("kpca", "lle")


def colouring(result: Any, color: Any = None) -> tuple[str, np.ndarray]:
    """The name and the values by which snapshots are coloured."""
    name, values = times_of(meaning_of(result)[0], len(coordinates_of(result)[0]))
    color = getattr(result, "color", None) if color is None else color
    if color is None:
        return name, values
    return getattr(result, "color_label", None) or "color", series_for("color", color, len(values))


def legend_below(ax: Axes, columns: int = 5) -> Axes:
    """Under the label of x, where it can hide no curve."""
    place: Any = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "borderaxespad": 4.2}
    legend = ax.legend(frameon=False, fontsize="small", ncols=columns, columnspacing=1.2, **place)
    for text in legend.get_texts():
        text.set_parse_math(False)
    return ax


def _rows(model: Any, key: str, values: np.ndarray) -> list[dict[str, Any]]:
    about = {"method": short_name(model), "n_neighbors": None, "kernel_floor": None}
    return [about | {"n_components": n, key: value} for n, value in enumerate(values, start=1)]


def some_rows(n: int, most: int) -> np.ndarray:
    """In random order, so that no time hides the others, and no step meets the flow's period."""
    return np.random.default_rng(0).permutation(n)[:most]


def axes_or_new(ax: Axes | None, **options: Any) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.figure(layout="constrained").add_subplot(**options)


def _against_size(rows: list[dict[str, Any]], key: str, ax: Axes | None) -> Axes:
    ax, variants = axes_or_new(ax), list(dict.fromkeys(map(Variant.of, rows)))
    for variant in variants:
        own = [row for row in rows if Variant.of(row) == variant]
        number = [other for other in variants if other.method == variant.method].index(variant)
        ax.plot(
            [row["n_components"] for row in own],
            [row[key] for row in own],
            color=COLOURS.get(variant.method, CYCLE[0]),
            linestyle=_DASHES[number % len(_DASHES)],
            marker=_MARKERS[number % len(_MARKERS)],
            markersize=4,
            label=variant.title,
        )
    ax.set_xlabel("components")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    if max(sizes := [row["n_components"] for row in rows]) >= _WIDE_RANGE * min(sizes):
        ax.set_xscale("log")
        ax.xaxis.set(
            major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}", minor_formatter=""
        )
    return legend_below(lightly_ruled(ax), 2)


def lightly_ruled(ax: Axes) -> Axes:
    ax.grid(color="0.92")
    ax.set_axisbelow(True)
    ax.spines[["top", "right"]].set_visible(False)
    return ax
