"""One group of a LabVIEW TDMS file as the columns of a table, read by npTDMS."""

import functools
import math
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from gpu_dr.data.metadata import usable_step
from gpu_dr.errors import InputError, library
from gpu_dr.io.damage import Stamp, check_claim, stamp_of
from gpu_dr.io.tables.workbook import chosen

_one_at_a_time = threading.RLock()


class Group:
    """Channels on one clock. Their scales are applied, and a short one ends in gaps."""

    def __init__(self, channels: list[Any], path: Path) -> None:
        self._channels, self.names = channels, [channel.name for channel in channels]
        check_claim(path, len(self), path.stat().st_size)
        steps = [float(c.properties["wf_increment"]) for c in channels if _is_waveform(c)]
        if steps and not math.isclose(min(steps), max(steps), rel_tol=1e-9):
            raise InputError(
                f"The channels of {path} have time steps from {min(steps):g} to {max(steps):g}. "
                "Save those of each rate in a group of their own."
            )
        self.step = usable_step(steps[0]) if steps else None

    def __len__(self) -> int:
        return max(map(len, self._channels))

    def columns(self, rows: slice, numbers: Sequence[int] | None = None) -> list[np.ndarray]:
        start, stop, _ = rows.indices(len(self))
        channels = self._channels if numbers is None else [self._channels[n] for n in numbers]
        return [_column(channel[start:stop], stop - start) for channel in channels]


def _is_waveform(channel: Any) -> bool:
    """LabVIEW gives a plain array a step of 1 too, but no start."""
    properties = channel.properties
    is_bare = properties.get("wf_increment") == 1 and not (
        properties.get("wf_start_time", np.datetime64("1904")) > np.datetime64("1905")
    )
    return "wf_increment" in properties and not is_bare


def _column(values: np.ndarray, length: int) -> np.ndarray:
    is_numeric = values.dtype.kind in "biuf"
    cells = values.astype(float, copy=False) if is_numeric else values.astype(str).astype(object)
    if len(cells) == length:
        return cells
    return np.append(cells, np.full(length - len(cells), np.nan if is_numeric else "", cells.dtype))


class _Index:
    """A file's segments, which take long to list. It stands in for the file, open or not."""

    stream: Any = None
    parsed: Any = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


@functools.lru_cache(maxsize=4)
def _index_of(path: Path, stamp: Stamp) -> _Index:
    return _Index()


@contextmanager
def opened(path: Path, group: str | None) -> Iterator[Group]:
    reader = library("nptdms", f"Reading {path}").TdmsFile
    # From an open file, so that a stale .tdms_index beside it is not used.
    with _one_at_a_time, open(path, "rb") as stream:
        index = _index_of(path.absolute(), stamp_of(stream.fileno()))
        index.stream = stream
        index.parsed = file = reader.open(index) if index.parsed is None else index.parsed
        if file.file_status.incomplete_final_segment:
            raise InputError(
                f"{path} is truncated, or is still being written. Copy it again, or repair it "
                "with LabVIEW's TDMS Defragment."
            )
        held = {each.name: list(filter(len, each.channels())) for each in file.groups()}
        if not (names := [name for name, channels in held.items() if channels]):
            raise InputError(f"{path} holds no readings. Check that it is the right file.")
        yield Group(held[chosen(names, group, path)], path)
