"""Snapshots and modes on their grid. Each function draws on `ax`, or on new axes."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize

from gpu_dr.comparison.findings import Findings
from gpu_dr.comparison.portrait import Portrait
from gpu_dr.errors import InputError
from gpu_dr.report import quantities
from gpu_dr.report.plots import axes_or_new, view_of

_ARROWS_ALONG = 30
_OUTLYING_PERCENT = 0.5  # spurious vectors and hot pixels must not set the colours


def plot_mode(
    result: Findings, number: int = 1, ax: Axes | None = None, *, quantity: str | None = None
) -> Axes:
    """A POD mode, counted from 1. `quantity` is a component's name, or "vorticity".

    By default it is the component that holds most of the mode's energy.
    """
    portrait = result.portrait
    if not 1 <= number <= len(portrait.modes):
        raise InputError(f"The result holds modes 1 to {len(portrait.modes)}, and no {number}.")
    planes = quantities.components(portrait, portrait.modes[number - 1])
    quantity = quantity or max(planes, key=lambda name: np.nansum(planes[name] ** 2))
    values = quantities.quantity_of(portrait, portrait.modes[number - 1], quantity)
    ax = _draw(portrait, values, axes_or_new(ax), "RdBu_r", _limits(values, signed=True))
    share = 100 * portrait.energy_shares[number - 1]
    name = f"Mode {number}" if quantity == "value" else f"Mode {number} ({quantity})"
    ax.set_title(f"{name}: {share:.3g}% of the energy", parse_math=False)
    return ax


def plot_reconstruction(
    result: Findings,
    method: str | None = None,
    ax: Axes | None = None,
    *,
    quantity: str | None = None,
    vectors: bool | None = None,
) -> Axes:
    """A held-out snapshot as a method gives it back, in the colours of the original.

    Args:
        result: What `compare` returned.
        method: By default the recommended one. "original" draws the snapshot itself.
        ax: Where to draw.
        quantity: "speed" (the default for vector fields), "vorticity" or a component's name.
        vectors: Whether to draw arrows. By default they are drawn over the speed.
    """
    portrait, snapshot, title = result.portrait, result.portrait.snapshot, "Original"
    if method != "original":
        view = view_of(result, method)
        snapshot, title = view.snapshot, view.title
    first = "speed" if quantities.is_velocity(portrait) else quantities.component_names(portrait)[0]
    quantity = quantity or first
    original = quantities.quantity_of(portrait, portrait.snapshot, quantity)
    is_picture = portrait.metadata.kind in ("images", "pairs")
    signed = not is_picture and quantity != "speed" and bool((original < 0).any())
    colours = "gray" if is_picture else "RdBu_r" if signed else "viridis"
    values = quantities.quantity_of(portrait, snapshot, quantity)
    ax = _draw(portrait, values, axes_or_new(ax), colours, _limits(original, signed))
    if quantity == "speed" if vectors is None else vectors:
        _draw_arrows(portrait, snapshot, ax, "black" if signed else "white")
    ax.set_title(title)
    return ax


def mark_probes(portrait: Portrait, ax: Axes) -> None:
    disc = {"boxstyle": "circle,pad=0.2", "facecolor": "white", "edgecolor": "black"}
    for number, point in enumerate(portrait.probes, start=1):
        x, y = portrait.plane.position(point)
        ax.text(x, y, str(number), ha="center", va="center", fontsize=8, bbox=disc)


def _draw(portrait: Portrait, values: np.ndarray, ax: Axes, colours: str, norm: Normalize) -> Axes:
    plane, metadata = portrait.plane, portrait.metadata
    if plane.is_line:
        ax.plot(values.ravel(), linewidth=1)
        ax.set_xlabel("point")
        return ax
    is_picture = metadata.kind in ("images", "pairs")
    if all(np.allclose(np.diff(axis), axis[1] - axis[0], 0.02, 0) for axis in (plane.x, plane.y)):
        extent = (*_edges(plane.x), *_edges(plane.y))
        ax.imshow(values, colours, norm, origin="lower", extent=extent)
    else:
        ax.pcolormesh(plane.x, plane.y, values, cmap=colours, norm=norm, rasterized=True)
    if is_picture and metadata.y is None:
        ax.invert_yaxis()
    units = metadata.length_units if metadata.x is not None else "pixel" if is_picture else None
    ax.set_xlabel(quantities.with_units("x", units), parse_math=False)
    ax.set_ylabel(quantities.with_units("y", units), parse_math=False)
    ax.set(aspect="equal", facecolor="0.6")  # gaps show as grey
    return ax


def _edges(axis: np.ndarray) -> tuple[float, float]:
    half = (axis[-1] - axis[0]) / (2 * len(axis) - 2)
    return axis[0] - half, axis[-1] + half


def _limits(values: np.ndarray, signed: bool) -> Normalize:
    valid = values[np.isfinite(values)]
    shares = (_OUTLYING_PERCENT, 100 - _OUTLYING_PERCENT)
    low, high = np.percentile(valid, shares) if len(valid) else (0, 0)
    if low == high and len(valid):
        low, high = valid.min(), valid.max()
    reach = max(-low, high) or 1
    return Normalize(-reach, reach) if signed else Normalize(low, high)


def _draw_arrows(portrait: Portrait, snapshot: np.ndarray, ax: Axes, colour: str) -> None:
    longest = _limits(quantities.quantity_of(portrait, portrait.snapshot, "speed"), False).vmax
    plane, planes = portrait.plane, quantities.components(portrait, snapshot)
    step = -(-max(plane.shape) // _ARROWS_ALONG)
    some = slice(step // 2, None, step)
    spacing = step * abs(plane.x[-1] - plane.x[0]) / (len(plane.x) - 1)
    ax.quiver(
        *(plane.x[some], plane.y[some], planes["u"][some, some], planes["v"][some, some]),
        angles="xy", scale_units="xy", scale=(longest or 1) / (1.2 * spacing),
        color=colour, units="inches", width=0.009, pivot="middle",
    )  # fmt: skip
