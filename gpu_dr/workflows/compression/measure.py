"""Setting decoded snapshots beside the input."""

import functools
import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from gpu_dr.backend.device import Device
from gpu_dr.backend.passes import Part
from gpu_dr.errors import InputError
from gpu_dr.io.archive.chunks import scaled_difference
from gpu_dr.io.source import ComputedSource, Source
from gpu_dr.io.stack import Stack
from gpu_dr.workflows.background import Background
from gpu_dr.workflows.compression.record import Record
from gpu_dr.workflows.compression.survey import Survey

CHANGED = "The input changed while it was compressed. Run again once it is at rest."
_FEWEST_FRAMES = 3
_NOTHING_LEFT = 1e-4


@dataclass(frozen=True, eq=False)
class Yardstick:
    """The energy of each snapshot less its reference, against which errors are measured."""

    reference: Literal["mean", "background"]
    energies: np.ndarray

    @property
    def norm(self) -> float:
        return math.sqrt(self.energies.sum())

    def whole(self, squared_errors: np.ndarray) -> float:
        return math.sqrt(squared_errors.sum()) / (self.norm or 1)

    def each(self, squared_errors: np.ndarray) -> np.ndarray:
        """A snapshot that equals its reference is measured against the average one."""
        average = self.energies.mean() or 1
        return np.sqrt(
            squared_errors / np.where(self.energies > 1e-12 * average, self.energies, average)
        )


def find_yardstick(record: Record, survey: Survey, real: np.dtype, device: Device) -> Yardstick:
    """Images go by the frames less their background, wherever that is the stricter measure."""
    stack = record.stack
    energies = functools.partial(_about_mean, survey, real)
    about_mean = Yardstick("mean", _each_snapshot(record, "measure energy", energies))
    has_background = stack.kind in ("images", "pairs") and stack.dtype != bool
    if not has_background or len(stack) < _FEWEST_FRAMES or not survey.energy:
        return about_mean
    if survey.n_excluded:
        fill = functools.partial(_filled, record, survey)
        stack = Stack(ComputedSource(fill, stack.shape, stack.dtype), stack.metadata)
    background = Background(device=device.name, memory_limit=device.memory_limit)
    cleaned = replace(record, stack=background.fit_transform(stack))
    energies = functools.partial(_about_zero, survey, real)
    about_background = Yardstick("background", _each_snapshot(cleaned, "measure energy", energies))
    # Where the background explains everything there are no particles to protect.
    share = about_background.norm / about_mean.norm
    return about_background if _NOTHING_LEFT < share < 1 else about_mean


def squared_errors(record: Record, survey: Survey, real: np.dtype, decoded: Source) -> np.ndarray:
    return _each_snapshot(record, "check", functools.partial(_compare, survey, real, decoded))


def _each_snapshot(record: Record, name: str, function: functools.partial) -> np.ndarray:
    figures: list[np.ndarray] = []
    record.each_chunk(name, function, lambda _, some: figures.append(some))
    return np.concatenate(figures, dtype=float)


def _about_mean(survey: Survey, real: np.dtype, block: np.ndarray, _: Part) -> np.ndarray:
    rows, _ = survey.fluctuation(block, real)
    return np.vecdot(rows, rows)


def _about_zero(survey: Survey, real: np.dtype, block: np.ndarray, _: Part) -> np.ndarray:
    rows = np.divide(block, survey.scale, dtype=real)
    return np.vecdot(rows, rows)


def _filled(record: Record, survey: Survey, frames: np.ndarray) -> np.ndarray:
    rows = record.read(frames)
    excluded = survey.screen.excluded(rows)
    return rows if excluded is None else np.where(excluded, survey.mean.astype(rows.dtype), rows)


def _compare(
    survey: Survey, real: np.dtype, decoded: Source, block: np.ndarray, part: Part
) -> np.ndarray:
    other = decoded.read(np.arange(part.frames.start, part.frames.stop), part.points)
    excluded = survey.screen.excluded(block)
    rows = scaled_difference(block, other.astype(real, copy=False), survey.scale, excluded)
    squares = np.vecdot(rows, rows)
    same = excluded is None or np.array_equal(block[excluded], other[excluded], equal_nan=True)
    if not same or np.isnan(squares).any():
        raise InputError(CHANGED)
    return squares
