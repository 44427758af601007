"""Setting decoded snapshots beside the input."""

import functools
import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from gpu_dr.backend.device import Device
from gpu_dr.backend.threads import spans
from gpu_dr.compression.record import Record
from gpu_dr.compression.survey import Survey
from gpu_dr.data.passes import BlockFunction, Part
from gpu_dr.data.source import ComputedSource, Source
from gpu_dr.data.stack import Stack
from gpu_dr.errors import InputError
from gpu_dr.io.stored.archive.chunks import scaled_difference
from gpu_dr.io.stored.archive.transform import Tiling

CHANGED = "The input changed while it was compressed. Run again once it is at rest."
_FEWEST_FRAMES = 3
_NOTHING_LEFT = 1e-4
_FAINTEST = 1e-3  # of the record's own norm, and for integers half a count: a region with no noise
_RUN_VALUES = 2**16


@dataclass(frozen=True, eq=False)
class Squares:
    """Sums of squares in units of the survey's scale, and the largest magnitude."""

    by_snapshot: np.ndarray  # (snapshots, components)
    by_region: np.ndarray  # (planes, down, across)
    largest: float

    @property
    def norm(self) -> float:
        return math.sqrt(self.by_snapshot.sum())


@dataclass(frozen=True, eq=False)
class Yardstick:
    """The energy of the data less its reference, against which errors are measured."""

    reference: Literal["mean", "background"]
    energies: Squares
    regions: Tiling
    of_images: bool  # whose planes are judged apart; the components of a vector go together

    def whole(self, errors: Squares) -> float:
        return errors.norm / (self.energies.norm or 1)

    def by_snapshot(self, errors: Squares) -> np.ndarray:
        return _ratios(errors.by_snapshot.sum(axis=1), self.energies.by_snapshot.sum(axis=1))

    def by_component(self, errors: Squares) -> np.ndarray:
        return _ratios(errors.by_snapshot.sum(axis=0), self.energies.by_snapshot.sum(axis=0))

    def by_region(self, errors: Squares) -> np.ndarray:
        """`(down, across)`."""
        if self.of_images:
            return _ratios(errors.by_region, self.energies.by_region).max(axis=0)
        return _ratios(errors.by_region.sum(axis=0), self.energies.by_region.sum(axis=0))

    def relief(self) -> np.ndarray:
        """Each region's root mean square."""
        counts = len(self.energies.by_snapshot) * self.regions.sums(np.ones(self.regions.n_points))
        return np.sqrt(self.energies.by_region / counts)


def _ratios(squared_errors: np.ndarray, energies: np.ndarray) -> np.ndarray:
    """What equals its reference is measured against the average."""
    average = energies.mean() or 1
    return np.sqrt(squared_errors / np.where(energies > 1e-12 * average, energies, average))


def find_yardstick(record: Record, survey: Survey, real: np.dtype, device: Device) -> Yardstick:
    """Images go by the frames less their background, wherever that is the stricter measure."""
    stack = record.stack
    energies = _sum_squares(record, "measure energy", functools.partial(_about_mean, survey, real))
    # These are about the mean as `real` rounds it, which may add to them.
    share = min(1, survey.energy / (energies.norm**2 or 1))
    energies = replace(energies, by_snapshot=share * energies.by_snapshot)
    of_images = stack.kind in ("images", "pairs") and stack.dtype != bool and bool(survey.energy)
    found = Yardstick("mean", energies, record.layout.regions, of_images)
    if not of_images:
        return found
    if len(stack) >= _FEWEST_FRAMES:
        particles = _about_background(record, survey, real, device)
        # Where the background explains everything there are no particles to protect.
        if particles.norm > _NOTHING_LEFT * energies.norm:
            if particles.norm < energies.norm:
                found = replace(found, reference="background", energies=particles)
            stricter = np.minimum(particles.by_region, energies.by_region)
            found = replace(found, energies=replace(found.energies, by_region=stricter))
    faintest = _FAINTEST**2 * found.energies.norm**2 / (len(stack) * stack.n_points)
    faintest = max(faintest, (stack.dtype.kind != "f") * (0.5 / survey.scale) ** 2)
    least = faintest * len(stack) * record.layout.regions.sums(np.ones(stack.n_points))
    by_region = np.maximum(found.energies.by_region, least)
    return replace(found, energies=replace(found.energies, by_region=by_region))


def _about_background(record: Record, survey: Survey, real: np.dtype, device: Device) -> Squares:
    from gpu_dr.background.model import Background

    stack = record.stack
    if survey.n_excluded:
        fill = functools.partial(_filled, record, survey)
        stack = Stack(ComputedSource(fill, stack.shape, stack.dtype), stack.metadata)
    background = Background(device=device.name, memory_limit=device.spare)
    cleaned = replace(record, stack=background.fit_transform(stack))
    return _sum_squares(cleaned, "measure energy", functools.partial(_about_zero, survey, real))


def squared_errors(record: Record, survey: Survey, real: np.dtype, decoded: Source) -> Squares:
    squares = _sum_squares(record, "check", functools.partial(_compare, survey, real, decoded))
    if math.isnan(squares.norm):
        raise InputError(CHANGED)
    return squares


def _sum_squares(record: Record, name: str, values: BlockFunction) -> Squares:
    stack, regions = record.stack, record.layout.regions
    n_components = stack.shape[1] if stack.kind == "fields" else 1
    by_snapshot, largest = list[np.ndarray](), list[float]()
    by_region = np.zeros((regions.planes, regions.down, regions.across))

    def collect(_: Part, some: Squares) -> None:
        by_snapshot.append(some.by_snapshot)
        largest.append(some.largest)
        by_region[...] += some.by_region

    record.each_chunk(name, functools.partial(_sum_block, values, n_components, regions), collect)
    return Squares(np.concatenate(by_snapshot), by_region, max(largest))


def _sum_block(
    values: BlockFunction, n_components: int, regions: Tiling, block: np.ndarray, part: Part
) -> Squares:
    flat = values(block, part)
    rows = flat.reshape(len(block), n_components, -1)
    # Short runs, since a long sum in float32 drops its small terms.
    runs = (rows[..., span] for span in spans(rows.shape[2], _RUN_VALUES))
    return Squares(
        np.sum([np.vecdot(run, run) for run in runs], axis=0, dtype=float),
        regions.sums(np.einsum("ij,ij->j", flat, flat)),
        float(max(flat.max(), -flat.min())),
    )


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
