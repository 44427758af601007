"""Opening a recording as a lazy stack."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gpu_dr.data.stack import Stack
from gpu_dr.errors import InputError, warn
from gpu_dr.io.formats import family_of, format_of, suffix_of, unknown_format
from gpu_dr.io.readers.davis import frames_of_camera
from gpu_dr.io.recording import options
from gpu_dr.io.recording.finding import Paths, find_files
from gpu_dr.io.recording.opener import Opener
from gpu_dr.io.recording.pairs import pair_up
from gpu_dr.io.recording.series import FileSeries
from gpu_dr.io.writers.folder.checks import JOURNAL_NAME


def load(
    path: Paths,
    *,
    variable: str | Sequence[str] | None = None,
    time_axis: int | str | None = None,
    camera: int | None = None,
    pairs: str | bool | None = None,
    components: str | Sequence[str] | None = None,
    scale: float | None = None,
    dt: float | None = None,
    flip_y: bool = False,
    mask: options.Mask | None = None,
    crop: options.Crop | None = None,
    frames: options.Frames | None = None,
) -> Stack:
    """Open a file, a folder, a glob or a list of them. Snapshots are read when they are used.

    The options apply in the order below.

    Args:
        path: A file, a folder, a glob, or a list of them.
        variable: The array in a container, or several to stack as components ("u,v").
        time_axis: The number or name of its axis of time; "files" if each file is one snapshot.
        camera: The camera of a DaVis .set or .im7, counted from 0.
        pairs: How double frames are stored: "names", "pages", "alternate" or "stacked".
        components: Those to keep, such as "uv", or names for those that have none.
        scale: A factor on the values.
        dt: The time between snapshots, or between pairs; not that between two pulses.
        flip_y: Mirror top to bottom; in a field, v changes sign.
        mask: An image or array that is white or true at the points to leave out.
        crop: Rows, then columns, as "100:400,0:640" or two slices.
        frames: The snapshots to keep, as "0:200", a slice or a list.
    """
    opener = Opener(variable, time_axis, camera, paired=pairs == "pages")
    paths = find_files(path)
    if len(paths) > 1 or not (isinstance(path, str | os.PathLike) and os.path.isfile(path)):
        _refuse_unfinished(paths)
    stack = pair_up(_open(paths, opener, pairs is not None), pairs, in_part=frames is not None)
    steps: tuple[tuple[Callable[[Stack, Any], Stack], Any], ...] = (
        (options.with_components, components),
        (options.scaled, scale),
        (options.with_dt, dt),
        (lambda stack, _: options.flipped(stack), flip_y or None),
        (options.masked, mask),
        (options.cropped, crop),
        (options.chosen_frames, frames),
    )
    for apply, value in steps:
        stack = stack if value is None else apply(stack, value)
    return stack


def _refuse_unfinished(paths: list[str]) -> None:
    """Half of the frames of a run that was killed would pass for a whole recording."""
    if family_of(suffix_of(paths[0])) != "images":
        return
    for folder in {path.rpartition(os.sep)[0] for path in paths}:
        if os.path.exists(f"{folder}{os.sep}{JOURNAL_NAME}"):
            raise InputError(
                f"The job that writes {folder} has not finished. Let it finish or run it again; "
                f"to load what is there, delete {JOURNAL_NAME} from that folder."
            )


def _open(paths: list[str], opener: Opener, knows_order: bool) -> Stack:
    by_suffix = {suffix_of(path): path for path in paths}
    families = {family_of(suffix): path for suffix, path in by_suffix.items()}
    if None in families:
        raise unknown_format(families[None])
    if "containers" not in families and (opener.variable, opener.time_axis) != (None, None):
        raise InputError(
            f"variable and time_axis apply to containers such as .h5 or .mat, not to {paths[0]}."
        )
    if opener.camera is not None and not by_suffix.keys() <= {".set", ".im7"}:
        raise InputError(f"camera applies to a DaVis .set or .im7, not to {paths[0]}.")
    first = opener(paths[0])
    if (channels := getattr(first.source, "channels", 1)) > 1 and not knows_order:
        raise InputError(
            f"The pages of {paths[0]} are {channels} channels in turn. For the first, give "
            f'pairs="none" and frames="0::{channels}". For double frames, give pairs="alternate".'
        )
    are_images = families.keys() == {"images"}
    if len(paths) == 1 and not are_images:
        return first
    if "containers" in families and _is_one_snapshot(first, paths, opener):
        opener = replace(opener, time_axis="files")
        first = opener(paths[0])
    count_each = len(first) > 1 or any(format_of(path).is_video for path in by_suffix.values())
    series = FileSeries(paths, opener, first, count_each=count_each, are_images=are_images)
    if by_suffix.keys() == {".im7"}:
        return _one_camera(series, opener)
    return Stack(series, first.metadata)


def _one_camera(series: FileSeries, opener: Opener) -> Stack:
    from gpu_dr.io.readers.images.im7 import describe

    metadata, names = describe(Path(series.paths[0]))
    chosen = frames_of_camera(names, opener.camera, opener.paired, series.paths[0])
    if len(odd := np.flatnonzero(series.counts != len(names))):
        raise InputError(
            f"{series.paths[odd[0]]} holds {series.counts[odd[0]]} frames, but {series.paths[0]} "
            f"holds {len(names)}. Load the two recordings apart."
        )
    frames = np.arange(series.shape[0]).reshape(-1, len(names))[:, chosen]
    return Stack(series, metadata[chosen[0]])[frames.reshape(-1)]


def _is_one_snapshot(first: Stack, paths: list[str], opener: Opener) -> bool:
    """Whether a bare array, one of many alike, is an image or a field and not a run of rows."""
    is_bare = opener.time_axis is None and first.x is None and first.dt is None
    are_matrices = first.ndim == 2 or (first.ndim == 3 and first.kind == "rows")  # one, or u and v
    could_be_one = len(first) > 1 if are_matrices else first.ndim == 3 and len(first) in (2, 3)
    if not (is_bare and could_be_one and len(opener(paths[-1])) == len(first)):
        return False
    shape = replace(opener, time_axis="files")(paths[0]).shape[1:]
    warn(
        f"Each file is read as one snapshot of shape {shape}. If it holds {len(first)} "
        'snapshots, give time_axis=0; time_axis="files" silences this.'
    )
    return True
