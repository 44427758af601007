"""Where one run ends and the next begins, and the number and time of each snapshot."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from gpu_dr.data.metadata import Metadata, at_times
from gpu_dr.data.stack import Stack
from gpu_dr.data.views import Joined
from gpu_dr.errors import InputError
from gpu_dr.io.recording.finding import Found
from gpu_dr.io.recording.series import FileSeries, check_alike

type _Run = tuple[str, Metadata, int]  # its name, its timing and its length


def joined(runs: Mapping[Any, Stack]) -> Stack:
    """One stack of several, each of which is a run."""
    if not runs:
        raise InputError('Give at least one run, as in {"slow": "run1/", "fast": "run2/"}.')
    (label, first), *others = runs.items()
    for other, stack in others:
        check_alike(stack, first, (f"The run {other!r}", repr(label)), any_type=True)
    parts = [(str(name), stack.metadata, len(stack)) for name, stack in runs.items()]
    source = Joined([stack.source for stack in runs.values()]) if others else first.source
    return Stack(source, _of_runs(first.metadata, parts))


def timing_of(series: FileSeries, found: Found, are_images: bool) -> Metadata:
    """The metadata of all files, from their names and from the times that they state."""
    paths, counts, described = found.paths, series.counts, series.described
    if len(paths) == 1:
        return series.metadata
    starts = {0: Path(paths[0]).stem}
    if found.runs:
        starts |= {n: found.runs[path] for n, path in enumerate(paths) if path in found.runs}
    for before, after in pairwise(described):
        are_apart = found.are_listed and not are_images and min(counts[[before, after]]) > 2
        if not _goes_on(described[before], int(counts[before]), described[after], are_apart):
            starts.setdefault(after, Path(paths[after]).stem)
    runs = []
    for start, stop in pairwise([*sorted(starts), len(paths)]):
        timing = _of_files(series, found, range(start, stop))
        runs.append((starts[start], timing, int(counts[start:stop].sum())))
    return runs[0][1] if len(runs) == 1 else _of_runs(series.metadata, runs)


def _goes_on(before: Metadata, length: int, after: Metadata, are_apart: bool) -> bool:
    """Whether two files are pieces of one run."""
    if before.dt and after.dt and not math.isclose(before.dt, after.dt, rel_tol=1e-3):
        return False
    earlier = before.times_of(length)
    if after.timing and earlier is not None and (later := after.times_of(1)) is not None:
        return bool(later[0] > earlier[-1])
    return not are_apart


def _of_files(series: FileSeries, found: Found, files: range) -> Metadata:
    counts, described = series.counts[files.start : files.stop], series.described
    first = described.get(files[0], series.metadata)
    if len(files) == 1:
        return first
    metadata = first.timeless(first.dt)
    if found.missing:
        lost = np.array([found.missing.get(found.paths[file], 0) for file in files]) * counts
        frames = np.arange(counts.sum()) + np.repeat(lost.cumsum() - lost[0], counts)
        metadata = replace(metadata, frames=frames if lost[1:].any() else None)
    if all(file in described and described[file].timing for file in files[1:]):
        times: Any = [
            described.get(f, first).times_of(n) for f, n in zip(files, counts, strict=True)
        ]
        if not any(each is None for each in times):
            return at_times(metadata, np.concatenate(times))
    return metadata


def _of_runs(metadata: Metadata, runs: list[_Run]) -> Metadata:
    """Runs share a `dt` only if each has it."""
    names, seen = [], Counter[str]()
    for name, _, _ in runs:
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    times: Any = [each.times_of(n) for _, each, n in runs]
    dt = runs[0][1].dt
    is_shared = dt and all(math.isclose(each.dt or 0, dt, rel_tol=1e-6) for _, each, _ in runs)
    return replace(
        metadata,
        dt=dt if is_shared else None,
        frames=np.concatenate([each.frames_of(n) for _, each, n in runs]),
        times=None if any(each is None for each in times) else np.concatenate(times),
        run_numbers=np.repeat(np.arange(len(runs)), [n for _, _, n in runs]),
        run_names=tuple(names),
    )
