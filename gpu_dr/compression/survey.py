"""The first pass: the mean, the energy about it, the gaps and the outliers."""

import functools
import math
from dataclasses import dataclass

import numpy as np

from gpu_dr.backend.arrays import working_dtype
from gpu_dr.backend.threads import spans
from gpu_dr.compression.record import Record
from gpu_dr.data.passes import Part
from gpu_dr.io.stored.archive.chunks import scaled_difference
from gpu_dr.ops.snapshots.spurious import Screened
from gpu_dr.ops.snapshots.view import if_spurious

_OUTLIER_FACTOR = 100
_TYPICAL_SNAPSHOTS = 15
_TYPICAL_VALUES = 2**18
_BULK_SHARE = 0.4  # about a median, at most half of the deviations can be wild
_CACHED_VALUES = 2**16


@dataclass(frozen=True, eq=False)
class Screen:
    """Finds what cannot go through a transform: gaps, and spurious or far-out values.

    One unflagged 9.99e9 holds nearly all the energy, so a relative error would let the flow go.
    """

    centre: np.ndarray
    reach: float  # the largest ordinary deviation that was seen; 0 if none was
    are_counts: bool  # of a camera, whose bright values are the signal
    spurious: Screened | None  # where the methods' own screening finds some

    @classmethod
    def of(cls, record: Record) -> "Screen":
        count = record.affordable(_TYPICAL_SNAPSHOTS, bytes_per_value=24)
        rows = record.read(np.linspace(0, len(record.stack) - 1, count).round().astype(int))
        ordered = np.where(np.isfinite(rows), rows.astype(working_dtype(rows.dtype)), np.nan)
        ordered.sort(axis=0)
        n_valid = np.count_nonzero(~np.isnan(ordered), axis=0)
        centre = np.take_along_axis(ordered, np.maximum(n_valid - 1, 0)[None] // 2, axis=0)[0]
        every = ordered.size // _TYPICAL_VALUES + 1
        sizes = np.abs(ordered[:, ::every].astype(float) - centre[::every])
        centre[n_valid == 0] = np.median(centre[n_valid > 0]) if n_valid.any() else 0
        sizes = np.sort(sizes[sizes > 0])
        sizes = sizes[int(_BULK_SHARE * len(sizes)) :]
        before_jump = sizes[:-1][sizes[1:] / _OUTLIER_FACTOR > sizes[:-1]]
        reach = float(before_jump[0] if len(before_jump) else sizes.max(initial=0))
        narrow = rows.dtype.kind != "f" and rows.itemsize <= 2
        return cls(
            centre, reach, narrow and record.stack.kind in ("images", "pairs"), _spurious(record)
        )

    def excluded(self, rows: np.ndarray) -> np.ndarray | None:
        far = self._far_out(rows)
        if self.spurious is None:
            return far
        found = np.isnan(self.spurious.blanked(rows))
        return found if far is None else found | far

    def _far_out(self, rows: np.ndarray) -> np.ndarray | None:
        if self.are_counts:
            return None
        limit = min(
            _OUTLIER_FACTOR * self.reach or math.inf, float(np.finfo(self.centre.dtype).max)
        )
        low, high = float(self.centre.min()), float(self.centre.max())
        if float(rows.max()) - low <= limit and high - float(rows.min()) <= limit:
            return None
        with np.errstate(over="ignore"):
            excluded = ~(np.abs(rows - self.centre) <= limit)
        return excluded if excluded.any() else None


def _spurious(record: Record) -> Screened | None:
    if record.stack.kind in ("images", "pairs"):
        return None
    data = if_spurious(record.stack, record.host)
    screen = data.space.screen if data else None
    return Screened(record.stack.source, screen) if screen else None


@dataclass(frozen=True, eq=False)
class Survey:
    screen: Screen
    mean: np.ndarray
    missing: np.ndarray  # points that are NaN in every snapshot
    scale: float  # root mean square about the mean; 1 where nothing varies
    energy: float  # about the mean, in units of scale squared
    low: float
    high: float
    n_excluded: int
    n_outliers: int
    relief: np.ndarray | float = 1.0  # of each point, where regions are coded in their own units

    def fluctuation(self, rows: np.ndarray, real: np.dtype) -> tuple[np.ndarray, np.ndarray | None]:
        """`rows` less the mean, in units of `scale * relief`; and where they were set to zero."""
        excluded = self.screen.excluded(rows)
        return scaled_difference(
            rows, self.mean.astype(real), self.scale * self.relief, excluded
        ), excluded


@dataclass
class _Sums:
    first: np.ndarray
    count: np.ndarray
    n_gaps: np.ndarray
    second: float = 0
    low: float = math.inf
    high: float = -math.inf

    @classmethod
    def zero(cls, n_points: int) -> "_Sums":
        return cls(*np.zeros((3, n_points)))

    def add(self, _: Part, other: "_Sums") -> None:
        self.first += other.first
        self.count += other.count
        self.n_gaps += other.n_gaps
        self.second += other.second
        self.low, self.high = min(self.low, other.low), max(self.high, other.high)


def survey(record: Record) -> Survey:
    screen, n = Screen.of(record), len(record.stack)
    unit = screen.reach or float(np.abs(screen.centre).max()) or 1.0  # keeps squares in range
    sums = _Sums.zero(record.stack.n_points)
    record.each_chunk("survey", functools.partial(_sum_block, screen, unit), sums.add)
    shift = sums.first / np.maximum(sums.count, 1)
    energy, n_valid = sums.second - float(shift @ sums.first), float(sums.count.sum())
    mean = screen.centre + unit * shift
    if n_valid:  # a smooth mean costs fewer bits, and these points never use it
        mean[sums.count == 0] = mean[sums.count > 0].mean()
    return Survey(
        screen,
        mean,
        missing=sums.n_gaps == n,
        scale=unit * math.sqrt(energy / n_valid) if energy > 0 else 1.0,
        energy=n_valid if energy > 0 else 0.0,
        low=sums.low if n_valid else 0.0,
        high=sums.high if n_valid else 0.0,
        n_excluded=int(n * len(mean) - n_valid),
        n_outliers=int(n * len(mean) - n_valid - sums.n_gaps.sum()),
    )


def _sum_block(screen: Screen, unit: float, block: np.ndarray, _: Part) -> _Sums:
    sums, centre = _Sums.zero(block.shape[1]), screen.centre.astype(float)
    excluded = screen.excluded(block)
    sums.count += len(block)
    if excluded is not None:
        sums.count -= excluded.sum(axis=0)
        sums.n_gaps += np.isnan(block).sum(axis=0)
    if (valid := block if excluded is None else block[~excluded]).size:
        sums.low, sums.high = float(valid.min()), float(valid.max())
    for span in spans(len(block), _CACHED_VALUES // block.shape[1]):
        rows = scaled_difference(
            block[span], centre, unit, None if excluded is None else excluded[span]
        )
        sums.first += rows.sum(axis=0)
        sums.second += float(np.vdot(rows, rows))
    return sums
