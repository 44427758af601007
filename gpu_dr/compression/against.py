"""Comparing an archive with the files that it was made from, before those are deleted."""

import functools
from pathlib import Path

import numpy as np

from gpu_dr.backend.device import select_device
from gpu_dr.compression.record import Record
from gpu_dr.data.passes import Part
from gpu_dr.data.stack import Stack
from gpu_dr.errors import InputError
from gpu_dr.io.recording.load import load
from gpu_dr.io.stored.archive.header import Header
from gpu_dr.io.stored.archive.reader import open_archive

_ROUNDING = 1e-6  # of the largest value: another machine may sum in another order


def check_against(path: Path, header: Header, source: Path) -> str:
    """Raises unless no value differs by more than was measured when the archive was written."""
    archive, layout = open_archive(path), header.layout
    original = load(source, pairs=origin.pairing if (origin := archive.source.origin()) else None)
    if original.shape != archive.shape:
        raise InputError(
            f"{source} has shape {original.shape}, but {path} holds {archive.shape}. It is another "
            "record, or load options left part of it out. Do not delete it."
        )
    record, gaps = Record.plan(original, select_device("cpu")), list[np.ndarray]()
    record.each_chunk("check", functools.partial(_gaps, archive), lambda _, some: gaps.append(some))
    each = np.concatenate(gaps)
    allowed = np.finfo(float).max if header.max_error is None else header.max_error
    if allowed:
        allowed += _ROUNDING * max(-layout.low, layout.high) + (archive.dtype.kind != "f")
    if (wrong := np.flatnonzero(each > allowed)).size:
        raise InputError(
            f"{path} does not hold {source}: {len(wrong):,} snapshots differ, the first being "
            f"{wrong[0]}, by {each[wrong[0]]:.4g}. It is another record, or load options changed "
            "its values. Do not delete it."
        )
    if not each.any():
        return f"Every value equals that in {source}"
    return f"No value differs from that in {source} by more than {each.max():.4g}"


def _gaps(archive: Stack, block: np.ndarray, part: Part) -> np.ndarray:
    """The largest difference in each snapshot. A gap where the other has none is infinite."""
    other = archive.read(part.frames)
    same = (block == other) | (np.isnan(block) & np.isnan(other))
    with np.errstate(all="ignore"):
        gaps = np.nan_to_num(
            np.abs(np.subtract(block, other, dtype=float)), nan=np.inf, posinf=np.inf
        )
    return np.where(same, 0, np.maximum(gaps, np.finfo(float).tiny)).max(axis=1)
