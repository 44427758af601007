"""Finding missing values, and filling them from the points around or from modes."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from gpu_dr.backend.arrays import Array, array_module, to_host
from gpu_dr.backend.device import Device
from gpu_dr.backend.stages import stage
from gpu_dr.data.grid import Grid
from gpu_dr.data.passes import Part, map_reduce
from gpu_dr.data.planner import read_whole, whole_frames
from gpu_dr.data.source import Source, WrappingSource
from gpu_dr.data.stack import Stack
from gpu_dr.errors import InputError
from gpu_dr.ops.snapshots.space import Space

_HIDDEN_SHARE = 0.02
_MOST_HIDDEN = 100_000
_MOST_SWEEPS = 40
_MOST_MODES = 256


def gappy_modes(
    stack: Stack, left_out: np.ndarray, point_means: np.ndarray, device: Device
) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the orthonormal modes that best predict valid values hidden from the fit."""
    n, p = len(stack), stack.n_points
    n_bytes = (26 + 8 * device.is_gpu) * n * p  # CuPy's products copy a transposed factor
    device.require(n_bytes + device.used, 'fill="gappy"', 'use fill="interpolate"')
    xp, random = device.xp, np.random.default_rng(0)
    data = read_whole(stack, device) - device.put(point_means)
    data[:, device.put(left_out)] = 0
    flat = data.reshape(-1)
    drawn = random.integers(n * p, size=min(_MOST_HIDDEN, int(_HIDDEN_SHARE * n * p) + 8))
    hidden = device.put(np.unique(drawn))
    hidden = hidden[~xp.isnan(flat[hidden])]
    truth = flat[hidden]
    flat[hidden] = np.nan
    unknown = xp.flatnonzero(xp.isnan(flat))
    flat[unknown] = 0

    modes = xp.empty((0, p))
    best_error, best = np.inf, (xp.zeros(p), modes)
    rank, setbacks = 0, 0
    with stage("gappy POD"):
        while setbacks < 3 and rank < min(n - 1, p - 1, _MOST_MODES):
            rank = min(rank + 1 + rank // 3, n - 1, p - 1)
            fresh = device.put(random.standard_normal((rank - len(modes), p)))
            modes = xp.concatenate([modes, fresh])
            error = np.inf
            for _ in range(_MOST_SWEEPS):
                mean = data.mean(axis=0)
                data -= mean
                temporal = xp.linalg.qr(data @ modes.T)[0]
                modes = xp.linalg.qr(data.T @ temporal)[0].T
                flat[unknown] = ((data @ modes.T) @ modes).reshape(-1)[unknown]
                data += mean
                previous, error = error, float(xp.linalg.norm(flat[hidden] - truth))
                if error > 0.995 * previous:
                    break
            setbacks = 0 if error < 0.99 * best_error else setbacks + 1
            if setbacks == 0:
                best_error, best = error, (mean, modes)
    return point_means + to_host(best[0]), to_host(best[1]) * ~left_out


_LEAST_OF_A_FRAME = 0.1  # of the kept points


@dataclass(frozen=True)
class GapSurvey:
    counts: np.ndarray  # how often each point is valid
    means: np.ndarray  # of each point, over those times
    of_frames: np.ndarray  # how many points are valid in each snapshot

    def lost(self, stack: Stack, left_out: np.ndarray | None) -> np.ndarray:
        """True at the snapshots that have too few of the kept points to be filled."""
        if left_out is None:
            return self.of_frames < _LEAST_OF_A_FRAME * len(self.counts)
        needed, counts = _LEAST_OF_A_FRAME * (~left_out).sum(), self.of_frames.copy()
        most_elsewhere = (self.counts[left_out] > 0).sum()
        for frame in np.flatnonzero((counts >= needed) & (counts < needed + most_elsewhere)):
            counts[frame] = (~np.isnan(stack[int(frame)].ravel()[~left_out])).sum()
        return counts < needed

    @property
    def nearly_empty(self) -> np.ndarray:
        """Snapshots that are lost whichever points are kept, and must have no say in that."""
        some = self.of_frames[self.of_frames > 0]
        return self.of_frames < (_LEAST_OF_A_FRAME * np.median(some) if len(some) else 0)


def bridged(rows: np.ndarray, kept: np.ndarray, n: int) -> np.ndarray:
    """A row for each of n times, from those at the times `kept`, with straight lines between."""
    if len(kept) == n:
        return rows
    return np.apply_along_axis(partial(np.interp, range(n), kept), 0, rows)


def survey_gaps(stack: Stack, device: Device) -> GapSurvey:
    totals, of_frames = np.zeros((2, stack.n_points)), np.zeros(len(stack), np.int64)

    def add(part: Part, result: tuple[Array, Array]) -> None:
        totals[:] += to_host(result[0])
        of_frames[part.frames] = to_host(result[1])

    map_reduce("find gaps", _count_and_sum, stack, whole_frames(stack, device), device, add)
    counts, sums = totals
    return GapSurvey(counts.astype(np.int64), sums / np.maximum(counts, 1), of_frames)


def _count_and_sum(block: Array, part: Part) -> tuple[Array, Array]:
    xp = array_module(block)
    infinite = to_host(xp.isinf(block).any(axis=1))
    if infinite.any():
        raise InputError(
            f"Snapshot {part.frames.start + infinite.argmax()} holds infinity. "
            "Set invalid values to NaN, and they are treated as gaps."
        )
    valid = ~xp.isnan(block)
    sums = xp.where(valid, block, 0).sum(axis=0, dtype=np.float64)
    return xp.stack([valid.sum(axis=0, dtype=np.float64), sums]), valid.sum(axis=1)


class FilledGaps(WrappingSource):
    """A source with no NaN. Points that are left out read as 0."""

    def __init__(self, inner: Source, space: Space, point_means: np.ndarray) -> None:
        super().__init__(inner)
        self.space, self.point_means = space, np.nan_to_num(point_means)
        self.dtype = np.result_type(inner.dtype, np.float32)
        self.cheap_points = self.in_memory = self.on_gpu = False

    def read(self, frames: np.ndarray, points: slice) -> np.ndarray:
        whole = to_host(self.inner.read(frames, slice(0, self.n_points)))
        block = np.array(whole, self.dtype, order="C")
        left_out, modes = self.space.left_out, self.space.gappy_modes
        gaps = np.isnan(block)
        if left_out is not None:
            block[:, left_out] = np.nan
            gaps[:, left_out] = False
        if modes is not None:
            _fill_from_modes(block, gaps, self.point_means, modes)
        else:
            unfilled = np.flatnonzero(gaps)
            if self.space.is_uneven:
                guesses = block - self.point_means.astype(self.dtype)
                _fill_from_around(guesses.reshape(-1), unfilled, self.space)
                found = np.nan_to_num(guesses.reshape(-1)[unfilled])
                block.reshape(-1)[unfilled] = found + self.point_means[unfilled % self.n_points]
                unfilled = unfilled[:0]
            elif self.space.grid_axes:
                unfilled = _fill_from_around(block.reshape(-1), unfilled, self.space)
            block.reshape(-1)[unfilled] = self.point_means[unfilled % self.n_points]
        if left_out is not None:
            block[:, left_out] = 0
        return block[:, points]


def _fill_from_around(values: np.ndarray, gaps: np.ndarray, space: Space) -> np.ndarray:
    """Give each gap the mean of its valid neighbours, from the rim of a hole inwards.

    Returns the gaps that no valid point reaches.
    """
    while len(gaps):
        around = values[gaps + _steps_to_neighbours(gaps, space)]
        counts = (~np.isnan(around)).sum(axis=0)
        reached = counts > 0
        if not reached.any():
            break
        values[gaps[reached]] = np.nansum(around[:, reached], 0, np.float64) / counts[reached]
        gaps = gaps[~reached]
    return gaps


def _steps_to_neighbours(gaps: np.ndarray, space: Space) -> np.ndarray:
    """Within the same snapshot and component. Past an edge a gap meets itself, which is NaN."""
    if space.neighbours is not None:
        nodes = gaps % len(space.neighbours)
        return space.neighbours[nodes].T - nodes
    steps, stride = [0 * gaps], 1
    for length in space.shape[: -space.grid_axes - 1 : -1]:
        place = gaps // stride % length
        steps += [(place > 0) * -stride, (place < length - 1) * stride]
        stride *= length
    return np.stack(steps[bool(space.grid_axes) :])


def nearest_points(grid: Grid) -> np.ndarray:
    """For each point as many others as a grid would give it."""
    from scipy.spatial import KDTree

    positions = grid.positions()
    count = min(2 * positions.shape[1] + 1, len(positions))
    return KDTree(positions).query(positions, range(1, count + 1))[1].astype(np.int32)


def _fill_from_modes(
    block: np.ndarray, gaps: np.ndarray, mean: np.ndarray, modes: np.ndarray
) -> None:
    """Fit orthonormal modes to each snapshot's valid points, and read the gaps off the fit."""
    projections = np.nan_to_num(block - mean) @ modes.T
    for row in np.flatnonzero(gaps.any(axis=1)):
        hidden = modes[:, gaps[row]]
        # The small ridge leaves a mode at 0 where the valid points hardly see it.
        seen = (1 + 1e-6) * np.eye(len(modes)) - hidden @ hidden.T
        block[row, gaps[row]] = mean[gaps[row]] + np.linalg.solve(seen, projections[row]) @ hidden
