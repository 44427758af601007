"""An animated GIF of a record, a reconstruction or a mode."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import Image

from gpu_dr.backend.stages import stage
from gpu_dr.data.source import ArraySource
from gpu_dr.data.stack import Stack
from gpu_dr.errors import InputError, OutputError, positive_number
from gpu_dr.io.arrays import as_stack
from gpu_dr.io.output import CheckedFile, atomic_write
from gpu_dr.methods.fitted import SnapshotModel
from gpu_dr.ops.snapshots.view import check_not_empty
from gpu_dr.report.figures import panel_height, panels
from gpu_dr.report.portrait import Mode, meaning_of, mode_of, times_of
from gpu_dr.report.scene import SIGNED, Scene, colour_bar, limits

MOST_FRAMES = 1000
_STEPS_A_PERIOD, _SAMPLED = 24, 8


def animate(
    subject: Any,
    path: str | os.PathLike[str],
    *,
    mode: int | None = None,
    frequency: float | None = None,
    quantity: str | None = None,
    plane: int | None = None,
    fps: float = 15,
    overwrite: bool = False,
) -> Path:
    """Write a GIF that plays snapshots, or a mode over its period, on one scale.

    Args:
        subject: Up to 1,000 snapshots, such as `stack[:100]` or `pod.reconstruct([1, 2])[:100]`;
            or a fitted model.
        path: The file, which ends in .gif.
        mode: Of a model, from 1; by default the first. One of a pair plays with its partner.
        frequency: For SPOD, as in `plot_mode`.
        quantity: "vorticity" (the default where there is one), "speed" or a component's name.
        plane: The slice of a volume, from 0. By default the middle one.
        fps: Frames a second, up to 50.
        overwrite: Whether to replace an earlier file.

    Returns:
        The path.

    Raises:
        InputError: If there are too many snapshots, or no such mode or quantity.
        OutputError: If the file exists.

    Examples:
        >>> dr.animate(dr.POD(3).fit(dr.transient_wake(100)), "shedding.gif", mode=2).name
        'shedding.gif'
    """
    if Path(path).suffix.lower() != ".gif":
        raise OutputError(f"{path} must end in .gif.")
    positive_number("fps", fps, below=50.001)
    if is_mode := isinstance(subject, SnapshotModel):
        played = moving_mode(subject, 1 if mode is None else mode, frequency)
        angles = 2 * np.pi * np.arange(_STEPS_A_PERIOD) / _STEPS_A_PERIOD
        cycle = np.multiply.outer(played.size * np.exp(1j * angles), played.values).real
        stack = Stack(ArraySource(cycle), meaning_of(subject)[0].timeless())
        titles = [f"{played.title}; phase {np.degrees(angle):.0f}°" for angle in angles]
    elif (mode, frequency) != (None, None):
        raise InputError("mode and frequency apply to a fitted model, not to snapshots.")
    else:
        check_not_empty(stack := as_stack(subject))
        if len(stack) > MOST_FRAMES:
            raise InputError(
                f"A GIF takes up to {MOST_FRAMES:,} snapshots, and these are {len(stack):,}. "
                f'Choose some, as in stack[:200] or frames="0:200".'
            )
        name, times = times_of(stack.metadata, len(stack))
        titles = [f"snapshot {at}" if name == "snapshot" else f"t = {at:.6g} s" for at in times]
    scene = Scene(stack.metadata, stack.shape[1:], plane)
    with atomic_write(path, overwrite=overwrite, inputs=stack.source.files()) as partial:
        first, *rest = _pictures(scene, stack, titles, quantity, is_mode)
        with CheckedFile(partial) as file:
            options = {"duration": round(1000 / fps), "loop": 0, "optimize": False}
            first.save(file, "GIF", save_all=True, append_images=rest, **options)
    return Path(path)


def moving_mode(model: Any, number: int, frequency: float | None = None, pairs: Any = None) -> Mode:
    """As a complex mode. A real one travels if it is one of a pair, and else stands."""
    mode = mode_of(model, number, frequency)
    for pair in (model.pairs() if hasattr(model, "pairs") else ()) if pairs is None else pairs:
        if number in pair[:2]:
            first, second = (mode_of(model, each) for each in pair[:2])
            phase, z = model.phase(*pair[:2]), model._with_lost(model._coordinates)
            turn = np.sign(np.nanmean(np.sin(phase) * z[:, pair.second - 1]))
            values = first.size * first.values - 1j * turn * second.size * second.values
            about = f"{pair.frequency:.4g} Hz" if pair.frequency else "a pair"
            return Mode(values, f"Modes {pair.first} and {pair.second}", about, 2**0.5)
    return mode


def _pictures(
    scene: Scene, stack: Stack, titles: list[str], quantity: str | None, is_mode: bool
) -> Iterator[Image.Image]:
    sample = [
        stack[int(n)] for n in np.unique(np.linspace(0, len(stack) - 1, _SAMPLED).astype(int))
    ]
    if quantity is None:
        quantity = scene.strongest(sample) if is_mode else scene.quantities[0]
        quantity = "vorticity" if scene.has_vorticity else quantity
    shown = np.array([scene.in_view(scene.quantity(each, quantity)) for each in sample])
    colours, norm = (SIGNED, limits(shown, True)) if is_mode else scene.colours(quantity, shown)
    figure, ((ax,),) = panels(1, 1, panel_height(scene, 5) + 0.3, width=6.6)
    canvas, whole = FigureCanvasAgg(figure), scene.quantity(sample[0], quantity)
    colour_bar(drawn := scene.draw(whole, ax, colours, norm), ax, scene.label(quantity))
    arrows = None
    if drawn is None:
        ax.set_ylim(np.add(np.nanpercentile(shown, [0, 100]), np.nanstd(shown) * np.array([-1, 1])))
    elif quantity in ("speed", "vorticity") and scene.is_velocity:
        arrows = scene.draw_arrows(sample[0], ax, "black" if colours == SIGNED else "white")
    title = ax.set_title(titles[0], size="medium", parse_math=False)
    canvas.draw()
    figure.set_layout_engine("none")
    # Only what changes is drawn again, over the rest.
    changing = [each for each in (drawn or ax.lines[0], arrows, *ax.texts, title) if each]
    for artist in changing:
        artist.set_visible(False)
    canvas.draw()
    rest, palette = canvas.copy_from_bbox(figure.bbox), None
    with stage("draw frames", total=len(stack)) as running:
        for snapshot, text in zip(stack, titles, strict=True):
            values = scene.in_view(scene.quantity(snapshot, quantity))
            if drawn is None:
                ax.lines[0].set_ydata(values.ravel()[scene.line()[2]])
            else:
                drawn.set_array(values)
            if arrows:
                arrows.set_UVC(*scene.arrows(snapshot))
            title.set_text(text)
            canvas.restore_region(rest)
            for artist in changing:
                artist.set_visible(True)
                ax.draw_artist(artist)
            picture = Image.fromarray(np.asarray(canvas.buffer_rgba())[..., :3].copy())
            palette = palette or picture.quantize(255)  # the colour bar holds every colour
            yield picture.quantize(palette=palette, dither=Image.Dither.NONE)
            running.done += 1
