"""Opening a recording as a lazy stack."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gpu_dr.data.metadata import Metadata
from gpu_dr.data.stack import Stack
from gpu_dr.errors import InputError, warn
from gpu_dr.io.arrays import arranged, is_xarray
from gpu_dr.io.formats import LOG, family_of, format_of, suffix_of, unknown_format
from gpu_dr.io.readers.containers.axes import UnknownAxesError
from gpu_dr.io.readers.davis import frames_of_camera
from gpu_dr.io.recording import options
from gpu_dr.io.recording.finding import Found, Paths, find_files
from gpu_dr.io.recording.opener import Opener
from gpu_dr.io.recording.pairs import pair_up
from gpu_dr.io.recording.runs import joined, timing_of
from gpu_dr.io.recording.series import FileSeries
from gpu_dr.io.writers.folder.checks import JOURNAL_NAME


def load(
    path: Any,
    *,
    variable: str | Sequence[str] | None = None,
    time_axis: int | str | None = None,
    axes: str | None = None,
    x: Any = None,
    y: Any = None,
    z: Any = None,
    camera: int | None = None,
    sheet: str | None = None,
    dates: str | None = None,
    pairs: str | bool | None = None,
    components: str | Sequence[str] | None = None,
    scale: float | None = None,
    units: str | None = None,
    length_units: str | None = None,
    dt: float | Mapping[Any, float] | None = None,
    flip_y: bool = False,
    mask: options.Mask | None = None,
    crop: options.Crop | None = None,
    frames: options.Frames | None = None,
) -> Stack:
    """Open files or an array as a stack of snapshots, which are read when they are used.

    The options apply in the order below.

    Args:
        path: A file, a folder, a glob or a list of them; an array or a `Stack`; or a dict of
            these, in which each is a run under its name and gets the options by itself.
        variable: The array in a container, or several to stack as components ("u,v"). Of a
            log, the columns to read.
        time_axis: The number or name of its axis of time; "files" if each file is one snapshot.
            Of a log, the column of times.
        axes: A letter for each axis of the array: t time, c component, z y x the grid, p points,
            f the two frames of a pair. Several p are joined, as for a curved mesh.
        x: Positions along the grid, a mesh of them, or one for each point; or their array's name.
        y: Likewise.
        z: Likewise.
        camera: The camera of a DaVis .set or .im7, counted from 0.
        sheet: The sheet of a workbook, or the group of a .tdms.
        dates: "dmy" or "mdy", for a log whose dates could be read either way.
        pairs: How double frames are stored: "names", "pages", "alternate" or "stacked".
        components: Those to keep, such as "uv", or names for those that have none.
        scale: A factor on the values.
        units: Of the values, such as "m/s".
        length_units: Of x, y and z, such as "mm".
        dt: The time between snapshots, or between pairs; not that between two pulses. For a dict
            of runs, it may be a dict too.
        flip_y: Mirror top to bottom; in a field, v changes sign.
        mask: An image or array that is white or true at the points to leave out.
        crop: Rows, then columns, as "100:400,0:640" or slices. For a volume, planes may come first.
        frames: The snapshots to keep, as "0:200", a slice or a list.

    Returns:
        A lazy `Stack`, in the order t, c or f, z, y, x.

    Raises:
        InputError: If a file is damaged, an option does not fit, or nothing settles which axis is
            time. The message names the option that would.

    Examples:
        >>> raw = np.zeros((30, 40, 2, 100))  # as MATLAB users keep fields
        >>> stack = dr.load(raw, axes="yxct", x=np.arange(40), y=np.arange(30), dt=5e-4)
        >>> stack.shape
        (100, 2, 30, 40)
        >>> both = dr.load({"slow": stack, "fast": stack[::2]})
        >>> str(both.runs[101]), int(both.frames[101]), float(both.times[101])
        ('fast', 2, 0.001)
    """
    if isinstance(path, Mapping) and not is_xarray(path):
        given = {name: value for name, value in locals().items() if name not in ("path", "dt")}
        if isinstance(dt, Mapping) and dt.keys() != path.keys():
            raise InputError(f"dt must have the keys of the runs: {', '.join(map(str, path))}.")
        steps = dt if isinstance(dt, Mapping) else dict.fromkeys(path, dt)
        return joined({run: load(each, dt=steps[run], **given) for run, each in path.items()})
    if _are_paths(path):
        opener = Opener(variable, time_axis, axes, x, y, z, camera, pairs == "pages", sheet, dates)
        stack = _from_files(path, opener, pairs is not None)
    elif (camera, sheet, dates) != (None, None, None):
        raise InputError("camera, sheet and dates apply to files, not to an array.")
    else:
        stack = arranged(path, variable=variable, time_axis=time_axis, axes=axes, x=x, y=y, z=z)
    stack = pair_up(stack, pairs, in_part=frames is not None)
    changes: tuple[tuple[Callable[[Stack, Any], Stack], Any], ...] = (
        (options.with_components, components),
        (options.scaled, scale),
        (partial(options.with_units, "units"), units),
        (partial(options.with_units, "length_units"), length_units),
        (options.with_dt, dt),
        (lambda stack, _: options.flipped(stack), flip_y or None),
        (options.masked, mask),
        (options.cropped, crop),
        (options.chosen_frames, frames),
    )
    for apply, value in changes:
        stack = stack if value is None else apply(stack, value)
    return stack


def _are_paths(given: Any) -> bool:
    if isinstance(given, list | tuple):
        return not given or any(isinstance(entry, str | os.PathLike) for entry in given)
    return not hasattr(given, "shape") and not is_xarray(given)


def _from_files(where: Paths, opener: Opener, knows_order: bool) -> Stack:
    found = find_files(where)
    if len(found.paths) > 1 or not (isinstance(where, str | os.PathLike) and os.path.isfile(where)):
        _refuse_unfinished(found.paths)
    stack, places = _open(found, opener, knows_order), {a: getattr(opener, a) for a in "xyz"}
    if format_of(found.paths[0]).family == "containers":
        return stack
    return arranged(stack, axes=opener.axes, **places)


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


def _open(found: Found, opener: Opener, knows_order: bool) -> Stack:
    paths = found.paths
    by_suffix = {suffix_of(path): path for path in paths}
    families = {family_of(suffix): path for suffix, path in by_suffix.items()}
    if families.keys() <= {None, "fields"} and _holds_log(paths[0], opener):
        families, opener = {"logs": paths[0]}, replace(opener, is_log=True)
    if None in families:
        raise unknown_format(families[None])
    formats = [LOG] if opener.is_log else map(format_of, by_suffix.values())
    taken = {name for each in formats for name in each.options}
    for name in ("variable", "time_axis", "sheet", "dates"):
        if getattr(opener, name) is not None and name not in taken:
            kinds = "logs" if name in ("sheet", "dates") else "containers such as .h5 or .mat"
            raise InputError(f"{name} applies to {kinds}, not to {paths[0]}.")
    if opener.camera is not None and not by_suffix.keys() <= {".set", ".im7"}:
        raise InputError(f"camera applies to a DaVis .set or .im7, not to {paths[0]}.")
    try:
        first = opener(paths[0])
    except UnknownAxesError:  # in a series of matrices, each may well be one snapshot
        if len(paths) == 1 or not _is_one_snapshot(paths, opener):
            raise
        first = (opener := replace(opener, time_axis="files"))(paths[0])
    if (channels := getattr(first.source, "channels", 1)) > 1 and not knows_order:
        raise InputError(
            f"The pages of {paths[0]} are {channels} channels in turn. For the first, give "
            f'pairs="none" and frames="0::{channels}". For double frames, give pairs="alternate".'
        )
    are_images = families.keys() == {"images"}
    if len(paths) == 1 and not are_images:
        return first
    if (
        "containers" in families
        and first.x is None
        and first.dt is None
        and _is_one_snapshot(paths, opener)
    ):
        opener = replace(opener, time_axis="files")
        first = opener(paths[0])
    count_each = len(first) > 1 or any(format_of(path).is_video for path in by_suffix.values())
    series = FileSeries(paths, opener, first, count_each=count_each, are_images=are_images)
    timing = timing_of(series, found, are_images)
    if by_suffix.keys() == {".im7"}:
        return _one_camera(series, timing, opener)
    return Stack(series, timing)


def _holds_log(path: str, opener: Opener) -> bool:
    from gpu_dr.io.readers.logs import holds_log

    return holds_log(Path(path), opener.time_axis)


def _one_camera(series: FileSeries, timing: Metadata, opener: Opener) -> Stack:
    from gpu_dr.io.readers.images.im7 import describe

    metadata, names = describe(Path(series.paths[0]))
    chosen = frames_of_camera(names, opener.camera, opener.paired, series.paths[0])
    if len(odd := np.flatnonzero(series.counts != len(names))):
        raise InputError(
            f"{series.paths[odd[0]]} holds {series.counts[odd[0]]} frames, but {series.paths[0]} "
            f"holds {len(names)}. Load the two recordings apart."
        )
    frames = np.arange(series.shape[0]).reshape(-1, len(names))[:, chosen]
    stack = Stack(series, timing)[frames.reshape(-1)]
    numbers = stack.frames // len(names) * len(chosen) + np.arange(len(stack)) % len(chosen)
    runs = {"run_numbers": stack.metadata.run_numbers, "run_names": timing.run_names}
    own = replace(metadata[chosen[0]], frames=numbers if timing.timing else None, **runs)  # type: ignore[arg-type]
    return Stack(stack.source, own)


def _is_one_snapshot(paths: list[str], opener: Opener) -> bool:
    """Whether a bare array, one of many alike, is an image or a field and not a run of rows."""
    if opener.time_axis is not None or opener.axes is not None:
        return False
    try:
        first = opener(paths[0])
    except UnknownAxesError:
        first = (opener := replace(opener, time_axis=0))(paths[0])
    are_matrices = first.ndim == 2 or (first.ndim == 3 and first.kind == "fields")  # or u and v
    could_be_one = len(first) > 1 if are_matrices else first.ndim == 3 and len(first) in (2, 3)
    if not (could_be_one and len(opener(paths[-1])) == len(first)):
        return False
    shape = replace(opener, time_axis="files")(paths[0]).shape[1:]
    warn(
        f"Each file is read as one snapshot of shape {shape}. If it holds {len(first)} "
        'snapshots, give time_axis=0; time_axis="files" silences this.'
    )
    return True
