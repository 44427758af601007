"""Setting decoded snapshots beside the input."""

import functools
import math
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from gpu_dr.backend.device import Device
from gpu_dr.backend.passes import BlockFunction, Part
from gpu_dr.backend.threads import spans
from gpu_dr.errors import InputError
from gpu_dr.io.archive.chunks import scaled_difference
from gpu_dr.io.source import ComputedSource, Source
from gpu_dr.io.stack import Stack
from gpu_dr.workflows.compression.record import Record
from gpu_dr.workflows.compression.survey import Survey

CHANGED = "The input changed while it was compressed. Run again once it is at rest."
_FEWEST_FRAMES = 3
_NOTHING_LEFT = 1e-4
_RUN_VALUES = 2**16


@dataclass(frozen=True, eq=False)
class Yardstick:
    """The energy of the data less its reference, against which errors are measured.

    Energies and squared errors have a row for each snapshot, and a column for each component.
    """

    reference: Literal["mean", "background"]
    energies: np.ndarray

    @property
    def norm(self) -> float:
        return math.sqrt(self.energies.sum())

    def whole(self, squared_errors: np.ndarray) -> float:
        return math.sqrt(squared_errors.sum()) / (self.norm or 1)

    def by_snapshot(self, squared_errors: np.ndarray) -> np.ndarray:
        return _ratios(squared_errors.sum(axis=1), self.energies.sum(axis=1))

    def by_component(self, squared_errors: np.ndarray) -> np.ndarray:
        return _ratios(squared_errors.sum(axis=0), self.energies.sum(axis=0))


def _ratios(squared_errors: np.ndarray, energies: np.ndarray) -> np.ndarray:
    """What equals its reference is measured against the average."""
    average = energies.mean() or 1
    return np.sqrt(squared_errors / np.where(energies > 1e-12 * average, energies, average))


def find_yardstick(record: Record, survey: Survey, real: np.dtype, device: Device) -> Yardstick:
    """Images go by the frames less their background, wherever that is the stricter measure."""
    stack = record.stack
    energies = _sum_squares(record, "measure energy", functools.partial(_about_mean, survey, real))
    # These are about the mean as `real` rounds it, which may add to them.
    about_mean = Yardstick("mean", energies * min(1, survey.energy / (energies.sum() or 1)))
    has_background = stack.kind in ("images", "pairs") and stack.dtype != bool
    if not has_background or len(stack) < _FEWEST_FRAMES or not survey.energy:
        return about_mean
    from gpu_dr.workflows.background import Background

    if survey.n_excluded:
        fill = functools.partial(_filled, record, survey)
        stack = Stack(ComputedSource(fill, stack.shape, stack.dtype), stack.metadata)
    background = Background(device=device.name, memory_limit=device.spare)
    cleaned = replace(record, stack=background.fit_transform(stack))
    energies = _sum_squares(cleaned, "measure energy", functools.partial(_about_zero, survey, real))
    about_background = Yardstick("background", energies)
    # Where the background explains everything there are no particles to protect.
    share = about_background.norm / about_mean.norm
    return about_background if _NOTHING_LEFT < share < 1 else about_mean


def squared_errors(record: Record, survey: Survey, real: np.dtype, decoded: Source) -> np.ndarray:
    squares = _sum_squares(record, "check", functools.partial(_compare, survey, real, decoded))
    if np.isnan(squares).any():
        raise InputError(CHANGED)
    return squares


def _sum_squares(record: Record, name: str, values: BlockFunction) -> np.ndarray:
    stack, sums = record.stack, list[np.ndarray]()
    n_components = stack.shape[1] if stack.kind == "fields" and stack.ndim > 3 else 1
    function = functools.partial(_sum_block, values, n_components)
    record.each_chunk(name, function, lambda _, some: sums.append(some))
    return np.concatenate(sums)


def _sum_block(values: BlockFunction, n_components: int, block: np.ndarray, part: Part) -> Any:
    rows = values(block, part).reshape(len(block), n_components, -1)
    # Short runs, since a long sum in float32 drops its small terms.
    runs = (rows[..., span] for span in spans(rows.shape[2], _RUN_VALUES))
    return sum(np.vecdot(run, run).astype(float) for run in runs)


def _about_mean(survey: Survey, real: np.dtype, block: np.ndarray, _: Part) -> np.ndarray:
    return survey.fluctuation(block, real)[0]


def _about_zero(survey: Survey, real: np.dtype, block: np.ndarray, _: Part) -> np.ndarray:
    return np.divide(block, survey.scale, dtype=real)


def _filled(record: Record, survey: Survey, frames: np.ndarray) -> np.ndarray:
    rows = record.read(frames)
    excluded = survey.screen.excluded(rows)
    return rows if excluded is None else np.where(excluded, survey.mean.astype(rows.dtype), rows)


def _compare(
    survey: Survey, real: np.dtype, decoded: Source, block: np.ndarray, part: Part
) -> np.ndarray:
    other = decoded.read(np.arange(part.frames.start, part.frames.stop), part.points)
    excluded = survey.screen.excluded(block)
    if excluded is not None and not np.array_equal(block[excluded], other[excluded], True):
        raise InputError(CHANGED)
    return scaled_difference(block, other.astype(real, copy=False), survey.scale, excluded)
