"""Many files as one source. Each is opened, and checked against the first, when it is read."""

import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gpu_dr.backend.stages import stage
from gpu_dr.backend.threads import map_ahead, spans, thread_count
from gpu_dr.data.grid import same_positions
from gpu_dr.data.metadata import Metadata
from gpu_dr.data.source import FillingSource, Origin, Source
from gpu_dr.data.stack import Stack
from gpu_dr.errors import InputError
from gpu_dr.io.readers.images.stored import StoredFrames
from gpu_dr.io.recording.opener import Opener


class FileSeries(FillingSource):
    """The snapshots of `paths` in turn. Unless `count_each`, every file is taken to hold one."""

    def __init__(
        self,
        paths: Sequence[str],
        opener: Opener,
        first: Stack,
        *,
        count_each: bool,
        are_images: bool,
    ) -> None:
        self.paths, self._opener, self._are_images = paths, opener, are_images
        self.metadata, self.dtype = first.metadata, first.dtype
        self.cheap_points = first.source.cheap_points and not first.source.in_memory
        self.shape = first.shape
        self._template = first.source if isinstance(first.source, StoredFrames) else None
        self._opened: dict[int, Source] = {}
        self.described = {0: first.metadata}  # of the files that were opened to be counted
        self._last = threading.local()
        self.counts = np.full(len(paths), len(first))
        self._keep(0, first.source)
        if count_each:
            self._count_frames()
        self._starts = np.concatenate([[0], np.cumsum(self.counts)])
        self.shape = (int(self._starts[-1]), *first.shape[1:])

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_last"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _last=threading.local())

    def files(self) -> list[Path]:
        return [Path(path) for path in self.paths]

    def origin(self) -> Origin | None:
        if not self._are_images:
            return None
        file, page = self._locate(np.arange(self.shape[0])[:, None])
        return Origin(self.paths, file, page)

    def read_into(self, out: np.ndarray, frames: np.ndarray, points: slice) -> None:
        files, pages = self._locate(frames)

        def read_rows(rows: slice) -> None:
            if self._template and self.shape[0] == len(self.paths):
                paths = [self.paths[index] for index in files[rows].tolist()]
                done = self._template.read_first_frames(paths, out[rows], points)
                if done == len(paths):
                    return
                rows = slice(rows.start + done, rows.stop)
            edges = np.flatnonzero(np.diff(files[rows], prepend=-1, append=-1)) + rows.start
            for start, stop in zip(edges[:-1].tolist(), edges[1:].tolist(), strict=True):
                self._read_file(int(files[start]), out[start:stop], pages[start:stop], points)

        workers = 1 if self.cheap_points or len(frames) < 2 else thread_count()
        if workers == 1:
            read_rows(slice(0, len(frames)))
        else:
            list(map_ahead(read_rows, spans(len(frames), -(-len(frames) // workers))))

    def _locate(self, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        files = np.searchsorted(self._starts, frames, side="right") - 1
        return files, frames - self._starts[files]

    def _count_frames(self) -> None:
        with stage("count frames", total=len(self.paths)) as running:
            for index in range(1, len(self.paths)):
                running.done = index
                if not (self._template and self._template.is_alike(self.paths[index])):
                    stack = self._open_checked(index)
                    source, self.described[index] = stack.source, stack.metadata
                    self.counts[index] = source.shape[0]
                    self.cheap_points &= source.cheap_points
                    self._keep(index, source)

    def _keep(self, index: int, source: Source) -> None:
        """Keep the index of a long file for good, but data in memory only until the next file."""
        if source.shape[0] > 2 and not source.in_memory:
            self._opened[index] = source
        elif source.shape[0] > 1:
            self._last.opened = index, source

    def _read_file(self, index: int, out: np.ndarray, pages: np.ndarray, points: slice) -> None:
        path, count, template = self.paths[index], self.counts[index], self._template
        if (
            template
            and template.shape[0] == count
            and template.read_alike(path, out, pages, points)
        ):
            return
        last_index, last_source = getattr(self._last, "opened", (None, None))
        source = last_source if last_index == index else self._opened.get(index)
        if source is None:
            source = self._open_checked(index).source
            if source.shape[0] != count:
                raise InputError(
                    f"{path} holds {source.shape[0]} frames, not {count} as expected from "
                    f"{self.paths[0]} when the files were loaded. Load it on its own."
                )
            self._keep(index, source)
        if source.dtype == out.dtype:
            source.read_into(out, pages, points)
        else:
            out[...] = source.read(pages, points)

    def _open_checked(self, index: int) -> Stack:
        stack, names = self._opener(self.paths[index]), (self.paths[index], self.paths[0])
        fits = not self._are_images and np.can_cast(stack.dtype, self.dtype)
        check_alike(stack, Stack(self, self.metadata), names, any_type=fits)
        return stack


def check_alike(stack: Stack, first: Stack, names: tuple[str, str], any_type: bool) -> None:
    """Refuse to join snapshots of another shape, grid or unit to the first."""
    ours, theirs = stack.metadata, first.metadata
    differences: list[tuple[str, Any, Any]] = [("shape", stack.shape[1:], first.shape[1:])]
    differences += [] if any_type else [("type", stack.dtype, first.dtype)]
    for name in ("components", "units", "length_units"):
        differences.append((name.replace("_", " "), getattr(ours, name), getattr(theirs, name)))
    differences = [d for d in differences if d[1] is not None and d[2] is not None and d[1] != d[2]]
    if ours.coordinates and theirs.coordinates and not same_positions(theirs, ours):
        differences.append(("another grid,", _extent(ours), _extent(theirs)))
    for what, found, expected in differences:
        raise InputError(
            f"{names[0]} has {what} {found}, but {names[1]} has {expected}. "
            "Leave it out, or load the two kinds apart."
        )


def _extent(metadata: Metadata) -> str:
    return " and ".join(f"{name} {a[0]:g} to {a[-1]:g}" for name, a in metadata.coordinates.items())
