"""Snapshots and modes on their grid. Each function draws on `ax`, or on new axes."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from gpu_dr.backend.arrays import to_host
from gpu_dr.errors import InputError, is_whole
from gpu_dr.flow.statistics import Statistics
from gpu_dr.io.arrays import as_stack
from gpu_dr.methods.fitted import SnapshotModel
from gpu_dr.report.plots import axes_or_new
from gpu_dr.report.portrait import is_model, meaning_of, mode_of, title_of, view_of
from gpu_dr.report.scene import SIGNED, Scene, colour_bar, limits, with_units


def plot_mode(
    result: Any,
    number: int = 1,
    ax: Axes | None = None,
    *,
    quantity: str | None = None,
    frequency: float | None = None,
    vectors: bool | None = None,
    plane: int | None = None,
    colorbar: bool = True,
) -> Axes:
    """A mode, on a scale that is centred on 0. Of a complex mode, the real part.

    Args:
        result: A fitted model, or a comparison for its POD modes. A nonlinear model shows the
            part of the snapshots that is linear in a coordinate.
        number: The mode, counted from 1.
        ax: Where to draw.
        quantity: A component's name, or "vorticity". By default the strongest component.
        frequency: For SPOD: the nearest one is shown. By default that of most energy.
        vectors: Whether to draw arrows. By default they are drawn over the vorticity.
        plane: The slice of a volume, from 0. By default the middle one.
        colorbar: Whether to add a colour bar.

    Returns:
        The axes.

    Raises:
        InputError: If there is no such mode, quantity or plane.

    Examples:
        >>> pod = dr.POD(3).fit(dr.transient_wake(100))
        >>> dr.plot_mode(pod, 2, quantity="vorticity").get_xlabel()
        'x (m)'
    """
    scene, mode = Scene(*meaning_of(result), plane), mode_of(result, number, frequency)
    quantity, ax = quantity or scene.strongest(mode.values), axes_or_new(ax)
    values = scene.quantity(mode.values.real, quantity)
    drawn = scene.draw(values, ax, SIGNED, limits(values, signed=True))
    if quantity == "vorticity" if vectors is None else vectors:
        scene.draw_arrows(mode.values.real, ax, "black")
    if colorbar:
        colour_bar(drawn, ax, f"{quantity} of the mode")
    name = mode.name if quantity == "value" else f"{mode.name} ({quantity})"
    ax.set_title(f"{name}: {mode.about}" if mode.about else name, parse_math=False)
    return ax


def plot_reconstruction(
    result: Any,
    method: str | None = None,
    ax: Axes | None = None,
    *,
    quantity: str | None = None,
    vectors: bool | None = None,
    frame: int = 0,
    modes: Any = None,
    plane: int | None = None,
    colorbar: bool = True,
) -> Axes:
    """A snapshot as a method gives it back.

    Args:
        result: A fitted model; or a comparison, whose held-out snapshot is shown in the colours
            of the original.
        method: Of a comparison; by default the recommended one. "original" draws the snapshot.
        ax: Where to draw.
        quantity: "speed" (the default for vector fields), "vorticity" or a component's name.
        vectors: Whether to draw arrows. By default they are drawn over speed and vorticity.
        frame: Of a model: which of the fitted snapshots, from 0.
        modes: Of a model: the modes to use, numbered from 1. By default all.
        plane: The slice of a volume, from 0. By default the middle one.
        colorbar: Whether to add a colour bar.

    Returns:
        The axes.

    Raises:
        InputError: If there is no such method, snapshot, quantity or plane.

    Examples:
        >>> pod = dr.POD(3).fit(dr.transient_wake(100))
        >>> dr.plot_reconstruction(pod, frame=10, modes=[2, 3]).get_title()
        'POD, snapshot 10'
    """
    if is_model(result):
        original = snapshot = _snapshot(result.reconstruct(modes=modes), frame)
        title = f"{title_of(result)}, snapshot {frame}"
    else:
        original = snapshot = result.portrait.snapshot
        title = "Original"
        if method != "original":
            view = view_of(result, method)
            snapshot, title = view.snapshot, view.title
    scene, ax = Scene(*meaning_of(result), plane), axes_or_new(ax)
    draw_snapshot(scene, snapshot, ax, quantity, vectors, colorbar, original)
    ax.set_title(title)
    return ax


def plot_field(
    result: Any,
    quantity: str | None = None,
    ax: Axes | None = None,
    *,
    frame: int = 0,
    vectors: bool | None = None,
    plane: int | None = None,
    colorbar: bool = True,
) -> Axes:
    """One snapshot of a record, or one of its statistics.

    Args:
        result: A `Stack` or an array; `Statistics`; a fitted model, for its mean; or a comparison,
            for its held-out snapshot.
        quantity: "speed" (the default for vector fields), "vorticity" or a component's name. Of
            statistics, those of the mean, or any of their `quantities()`, such as "u'v'".
        ax: Where to draw.
        frame: The snapshot of a stack, from 0.
        vectors: Whether to draw arrows. By default they are drawn over speed and vorticity.
        plane: The slice of a volume, from 0. By default the middle one.
        colorbar: Whether to add a colour bar.

    Returns:
        The axes.

    Raises:
        InputError: If there is no such snapshot, quantity or plane.

    Examples:
        >>> dr.plot_field(dr.statistics(dr.transient_wake(100)), "u'v'").get_ylabel()
        'y (m)'
    """
    if isinstance(result, Statistics):
        metadata, snapshot = result.metadata, result.mean
    elif isinstance(result, SnapshotModel) or hasattr(result, "portrait"):
        metadata = meaning_of(result)[0]
        snapshot = to_host(result.mean_) if is_model(result) else result.portrait.snapshot
    else:
        metadata, snapshot = (stack := as_stack(result)).metadata, _snapshot(stack, frame)
    scene, ax = Scene(metadata, snapshot.shape, plane), axes_or_new(ax)
    named = result.quantities() if isinstance(result, Statistics) else {}
    if quantity is None or quantity not in named:
        if named and quantity not in (None, *scene.quantities):
            choices = ", ".join([*scene.quantities, *named])
            raise InputError(f"There is no {quantity!r}. Choose from {choices}.")
        draw_snapshot(scene, snapshot, ax, quantity, vectors, colorbar)
        return ax
    values = named[quantity].reshape(scene.grid.shape)
    drawn = scene.draw(values, ax, *scene.colours(quantity, values))
    if vectors:
        scene.draw_arrows(snapshot, ax, "black")
    if colorbar:
        colour_bar(drawn, ax, with_units(quantity, statistic_units(quantity, metadata.units)))
    return ax


def statistic_units(name: str, units: str | None) -> str | None:
    if name == "valid" or not units:
        return "samples" if name == "valid" else None
    if name.startswith(("mean ", "rms ", "error ")):
        return units
    return (
        "/".join(f"{part}²" for part in units.split("/"))
        if units.replace("/", "").isalpha()
        else f"({units})²"
    )


def draw_snapshot(
    scene: Scene,
    snapshot: np.ndarray,
    ax: Axes,
    quantity: str | None,
    vectors: bool | None,
    colorbar: bool,
    like: np.ndarray | None = None,
) -> Any:
    """In the colours of the snapshot that it is to be `like`. Gives the artist."""
    quantity, like = quantity or scene.quantities[0], snapshot if like is None else like
    colours, norm = scene.colours(quantity, scene.quantity(like, quantity))
    drawn = scene.draw(scene.quantity(snapshot, quantity), ax, colours, norm)
    if quantity in ("speed", "vorticity") and scene.is_velocity if vectors is None else vectors:
        scene.draw_arrows(snapshot, ax, "black" if colours == SIGNED else "white", like)
    if colorbar:
        colour_bar(drawn, ax, scene.label(quantity))
    return drawn


def _snapshot(stack: Any, frame: int) -> np.ndarray:
    if not is_whole(frame, 0) or frame >= len(stack):
        raise InputError(f"frame must be from 0 to {len(stack) - 1}, not {frame!r}.")
    return stack[frame]
