"""The curves of a comparison. Each function draws on `ax`, or on new axes, and returns them."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator

from gpu_dr.comparison.findings import Findings
from gpu_dr.comparison.portrait import View
from gpu_dr.comparison.settings import TITLES, Variant, series_for
from gpu_dr.errors import InputError

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = {
    "pod": "#0072b2",
    "mds": "#56b4e9",
    "kpca": "#e69f00",
    "isomap": "#009e73",
    "lle": "#cc79a7",
}
_MARKERS, _DASHES = "os^Dv", ("-", "--", ":", "-.")
_WIDE_RANGE = 30


def plot_errors(result: Findings, ax: Axes | None = None, *, held_out: bool = True) -> Axes:
    """Error against the number of components: on held-out snapshots, or on the fitted ones."""
    key = "held_out_error" if held_out else "error"
    ax = _against_size(result, key, ax)
    values = [row[name] for row in result.rows for name in ("error", "held_out_error")]
    if max(values) > _WIDE_RANGE * min(values) > 0:
        ax.set_yscale("log")
    if held_out:
        best = result.best
        ax.plot(best["n_components"], best[key], "ko", markersize=13, markerfacecolor="none")
    ax.set_ylabel("held-out error" if held_out else "error on the fitted snapshots")
    return ax


def plot_residual_variance(result: Findings, ax: Axes | None = None) -> Axes:
    """Residual variance against the number of components."""
    ax = _against_size(result, "residual_variance", ax)
    ax.set(ylabel="residual variance", ylim=(0, None))
    return ax


def plot_energy(result: Findings, ax: Axes | None = None) -> Axes:
    """Each POD mode's share of the fluctuation's energy, and their running sum."""
    ax, shares = axes_or_new(ax), result.portrait.energy_shares
    numbers = np.arange(1, len(shares) + 1)
    ax.semilogy(numbers, shares.cumsum(), "k.-", linewidth=1, label="modes so far")
    ax.semilogy(numbers, shares, "o", color=COLOURS["pod"], markersize=4, label="one mode")
    ax.set(xlabel="POD mode", ylabel="share of the energy")
    ax.yaxis.set_major_formatter(lambda share, _: f"{100 * share:.3g}%")
    ax.yaxis.set_minor_formatter("")
    if shares[-1] > _WIDE_RANGE**-2:
        ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.legend(frameon=False)
    return _lightly_ruled(ax)


def plot_trajectory(
    result: Findings,
    method: str | None = None,
    ax: Axes | None = None,
    *,
    coordinates: tuple[int, ...] = (1, 2),
    color: Any = None,
) -> Axes:
    """The snapshots as dots in a method's coordinates.

    Args:
        result: What `compare` returned.
        method: By default the recommended one.
        ax: For three coordinates, axes with `projection="3d"`.
        coordinates: One (against time), two or three, counted from 1.
        color: A value for each snapshot. By default that given to `compare`, or else time.
    """
    view = view_of(result, method)
    available = view.embedding.shape[1]
    if not 1 <= len(coordinates) <= 3 or not all(1 <= c <= available for c in coordinates):
        raise InputError(f"Choose up to three coordinates from 1 to {available}: {coordinates}.")
    ax = axes_or_new(ax, projection="3d" if len(coordinates) == 3 else None)
    if (ax.name == "3d") != (len(coordinates) == 3):
        raise InputError('Three coordinates need axes with projection="3d", and fewer plain ones.')
    columns = {f"z{c}": view.embedding[:, c - 1] for c in coordinates}
    if len(columns) == 1:
        columns = dict([times(result)]) | columns
    shades = colouring(result, color)[1]
    drawn = some_rows(len(shades), 15_000)
    size = float(np.clip(6000 / len(drawn), 1.5, 16))
    dots = [column[drawn] for column in columns.values()]
    style: dict[str, Any] = {"c": shades[drawn], "s": size, "linewidths": 0, "rasterized": True}
    ax.scatter(*dots, **style)
    ax.set(**{f"{axis}label": name for axis, name in zip("xyz", columns, strict=False)})
    ax.set_title(view.title)
    ax.locator_params(nbins=4)
    return ax


def plot_probe_spectrum(result: Findings, probe: int = 1, ax: Axes | None = None) -> Axes:
    """The power spectrum at a probe, counted from 1: of the data, and of each reconstruction.

    The spectra of a vector's components are added up.
    """
    portrait = result.portrait
    if not 1 <= probe <= len(portrait.probes):
        raise InputError(f"There are probes 1 to {len(portrait.probes)}, and no {probe}.")
    ax, original = axes_or_new(ax), portrait.spectra[:, probe - 1]
    ax.plot(portrait.frequencies, original, "k", linewidth=2, label="original")
    for method, view in portrait.views.items():
        power = view.spectra[:, probe - 1]
        ax.plot(portrait.frequencies, power, c=COLOURS[method], linewidth=1, label=TITLES[method])
    if (top := original.max()) > 0:
        ax.set(yscale="log", ylim=(max(original.min() / 300, top * 1e-9), 3 * top))
    units, (x, y) = portrait.metadata.units, portrait.plane.position(portrait.probes[probe - 1])
    density = f" (({units})²/Hz)" if units and portrait.metadata.dt else ""
    ax.set(xscale="log", xlabel=f"frequency ({frequency_units(result)})")
    ax.set_ylabel(f"power density{density}", parse_math=False)
    place = f"column {x:g}" if len(portrait.plane.y) == 1 else f"x = {x:.4g}, y = {y:.4g}"
    ax.set_title(f"Probe {probe}: {place}")
    ax.legend(frameon=False, fontsize="small", loc="lower left")
    return _lightly_ruled(ax)


def view_of(result: Findings, method: str | None) -> View:
    views, method = result.portrait.views, (method or result.best["method"]).lower()
    if method not in views:
        raise InputError(f"{method!r} was not compared. Choose from {', '.join(views)}.")
    return views[method]


def times(result: Findings) -> tuple[str, np.ndarray]:
    dt, numbers = result.portrait.metadata.dt, np.arange(len(view_of(result, None).embedding))
    return ("time (s)", (numbers * dt).round(12)) if dt else ("snapshot", numbers)


def frequency_units(result: Findings) -> str:
    return "Hz" if result.portrait.metadata.dt else "cycles a snapshot"


def colouring(result: Findings, color: Any = None) -> tuple[str, np.ndarray]:
    """The name and the values by which snapshots are coloured."""
    name, values = times(result)
    color = result.color if color is None else color
    if color is None:
        return name, values
    return result.color_label or "color", series_for("color", color, len(values))


def some_rows(n: int, most: int) -> np.ndarray:
    """In random order, so that no time hides the others, and no step meets the flow's period."""
    return np.random.default_rng(0).permutation(n)[:most]


def axes_or_new(ax: Axes | None, **options: Any) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.figure(layout="constrained").add_subplot(**options)


def _against_size(result: Findings, key: str, ax: Axes | None) -> Axes:
    ax, variants = axes_or_new(ax), list(dict.fromkeys(map(Variant.of, result.rows)))
    for variant in variants:
        rows = [row for row in result.rows if Variant.of(row) == variant]
        number = [other for other in variants if other.method == variant.method].index(variant)
        ax.plot(
            [row["n_components"] for row in rows],
            [row[key] for row in rows],
            color=COLOURS[variant.method],
            linestyle=_DASHES[number % len(_DASHES)],
            marker=_MARKERS[number % len(_MARKERS)],
            markersize=4,
            label=variant.title,
        )
    ax.set_xlabel("components")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    if max(sizes := [row["n_components"] for row in result.rows]) >= _WIDE_RANGE * min(sizes):
        ax.set_xscale("log")
        ax.xaxis.set(
            major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}", minor_formatter=""
        )
    ax.legend(frameon=False, fontsize="small")
    return _lightly_ruled(ax)


def _lightly_ruled(ax: Axes) -> Axes:
    ax.grid(color="0.92")
    ax.set_axisbelow(True)
    ax.spines[["top", "right"]].set_visible(False)
    return ax
