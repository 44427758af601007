"""Deciding whether a record has spurious values that matter.

The median test costs more than a POD. So a glance comes first: at a few evenly spread snapshots,
which show scattered outliers, and at those of greatest norm, which show rare large ones. Only
what the glance finds suspect is surveyed whole, and the survey alone decides.
"""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gpu_dr.backend.arrays import Array, array_module, to_device_of, to_host, working_dtype
from gpu_dr.backend.device import Device
from gpu_dr.backend.stages import stage
from gpu_dr.data.metadata import axes_of
from gpu_dr.data.passes import Part, frame_parts, map_reduce
from gpu_dr.data.planner import block_bytes
from gpu_dr.data.stack import Stack
from gpu_dr.ops.snapshots.median_test import (
    LocalMedians,
    local_medians,
    stand_alone,
    typical_spread,
)
from gpu_dr.ops.snapshots.space import scattered_frames
from gpu_dr.ops.snapshots.spurious import HUGE, THRESHOLD, Screen, Screened, unusual

_SPREAD, _STRONGEST = 8, 4  # snapshots in a glance
_STANDS_OUT = 1.05
_GLANCED_SHARE, _FEWEST_GLANCED, _FEWEST_LINES = 0.004, 40_000, 7
_FEATURE = 0.25  # of the snapshots: a point that fails more often belongs to the flow
_MATTERS, _SUSPECT, _SUSPECT_IN_ONE = 0.02, 0.003, 0.05  # of the fluctuation's energy
_ALONE = 0.5  # of the failures' energy: with less in those that stand alone, they are the flow's
_SMALLEST_BATCH = 10  # new snapshots are weighed as if there were this many
_HUGE_BESIDE_THE_BULK = 1e4
_COPIES = 16  # of a block, during a survey


@dataclass(frozen=True)
class Verdict:
    screen: Screen
    n_impossible: int = 0  # values, or vectors
    n_failed: int = 0
    failed_share: float = 0.0  # of the fluctuation's energy


def can_be_spurious(stack: Stack) -> bool:
    """A camera can give any of its counts."""
    return stack.dtype.kind in "fi" or may_hold_vectors(stack)


def has_vector_shape(stack: Stack) -> bool:
    """(n, c, ny, nx) or (n, c, nz, ny, nx), with two or three components."""
    on_grid = axes_of(stack.kind, stack.shape[1:]) in ("cyx", "czyx")
    return on_grid and stack.shape[1] in (2, 3) and min(stack.shape[-2:]) > 3


def is_declared_field(stack: Stack) -> bool:
    return stack.kind == "fields" and not (stack.metadata.components is None and stack.x is None)


def judge(
    stack: Stack, reference: np.ndarray, norms: np.ndarray, fitted: Screen | None, device: Device
) -> Verdict:
    """`norms` are about `reference`. New snapshots meet the thresholds of the `fitted` screen."""
    with stage("screen"):
        spread = np.unique(scattered_frames(len(stack), _SPREAD))
        norms = np.where(np.isnan(norms), np.inf, norms)
        strongest = np.setdiff1d(np.argsort(norms)[-_STRONGEST:], spread)
        strongest = strongest[norms[strongest] >= _STANDS_OUT * np.median(norms[spread])]
        frames = [to_host(stack.read(np.array([frame])))[0] for frame in (*spread, *strongest)]
        ends = np.array([ufunc.reduce(frame) for frame in frames for ufunc in (np.fmin, np.fmax)])
        screen, n_impossible = _with_range(fitted or Screen(math.inf, -math.inf, HUGE), ends), 0
        if unusual(ends, screen.huge).any():
            screen, n_impossible = _survey_codes(stack, screen, frames, fitted is None, device)
            frames = [_without_codes(frame, screen) for frame in frames]
        is_new = fitted is not None
        if not (screen.floor is not None if is_new else may_hold_vectors(stack)):
            return Verdict(screen, n_impossible)
        screen, suspect = _glance(stack, frames, len(spread), reference, screen, is_new)
        if not (suspect or screen.tests_vectors):
            return Verdict(screen, n_impossible)
        return replace(_survey_vectors(stack, screen, is_new, device), n_impossible=n_impossible)


def noise_floor(stack: Stack) -> np.ndarray:
    """Each component's median local spread, in a few snapshots."""
    frames = np.unique(scattered_frames(len(stack), _SPREAD))
    return typical_spread([local_medians(stack[int(frame)][None]) for frame in frames])


def may_hold_vectors(stack: Stack) -> bool:
    return has_vector_shape(stack) and (is_declared_field(stack) or stack.dtype.kind == "f")


def _with_range(screen: Screen, values: np.ndarray) -> Screen:
    ordinary = values[np.isfinite(values) & ~unusual(values, screen.huge)].astype(np.float64)
    low, high = ordinary.min(initial=screen.low), ordinary.max(initial=screen.high)
    return replace(screen, low=float(low), high=float(high))


def _without_codes(frame: np.ndarray, screen: Screen) -> np.ndarray:
    return np.where(screen.impossible(frame), np.nan, frame)


def _parts(stack: Stack, device: Device) -> list[Part]:
    room = min(device.sizes.test_bytes, block_bytes(device) // _COPIES)
    frame_bytes = stack.n_points * working_dtype(stack.dtype).itemsize
    return frame_parts(len(stack), stack.n_points, room // frame_bytes)


def _survey_codes(
    stack: Stack, screen: Screen, frames: list[np.ndarray], learns: bool, device: Device
) -> tuple[Screen, int]:
    """The screen with the whole record's range, and how many values or vectors are impossible."""
    if learns:
        sizes = np.concatenate([frame[:: 1 + len(frame) // 10_000] for frame in frames])
        sizes = np.abs(
            sizes[np.isfinite(sizes) & (sizes != 0) & ~unusual(sizes, np.inf)], dtype=float
        )
        bulk = np.quantile(sizes, 0.9) if len(sizes) else 0.0
        screen = replace(screen, huge=max(HUGE, _HUGE_BESIDE_THE_BULK * float(bulk)))
    parts, ends, counts = _parts(stack, device), list[np.ndarray](), list[int]()
    function = partial(_ordinary_ends, screen.huge)
    map_reduce("find codes", function, stack, parts, device, lambda _, two: ends.append(two))
    screen = _with_range(screen, np.concatenate(ends))
    if screen.low > screen.high:  # nothing to compare them with
        return screen, 0
    components = stack.shape[1] if may_hold_vectors(stack) else 1
    count = partial(_count_impossible, screen, components)
    map_reduce("count codes", count, stack, parts, device, lambda _, n: counts.append(n))
    return replace(screen, drops_codes=screen.drops_codes or any(counts)), sum(counts)


def _ordinary_ends(huge: float, block: Array, _: Part) -> np.ndarray:
    ordinary = block[array_module(block).isfinite(block) & ~unusual(block, huge)]
    return np.array([float(ordinary.min()), float(ordinary.max())] if ordinary.size else [])


def _count_impossible(screen: Screen, components: int, block: Array, _: Part) -> int:
    return int(screen.impossible(block).reshape(len(block), components, -1).any(axis=1).sum())


def _glance(
    stack: Stack,
    frames: list[np.ndarray],
    n_spread: int,
    reference: np.ndarray,
    screen: Screen,
    is_new: bool,
) -> tuple[Screen, bool]:
    """The screen with its floor, and whether the record is suspect.

    Of a large snapshot one band is tested: another in each, or that of its wildest value.
    """
    shape, height = stack.shape[1:], stack.shape[2]
    share = max(_GLANCED_SHARE * len(stack), _FEWEST_GLANCED / stack.n_points) / len(frames)
    lines = min(height, max(_FEWEST_LINES, math.ceil(share * height), -(-height // (4 * n_spread))))
    starts = np.linspace(0, height - lines, n_spread).round().astype(int).tolist()
    for frame in frames[n_spread:]:
        wildest = np.unravel_index(np.fmax(np.abs(frame - reference), 0).argmax(), shape)[1]
        starts.append(min(max(0, wildest - lines // 2), height - lines))

    def bands(snapshots: list[np.ndarray]) -> np.ndarray:
        pairs = zip(snapshots, starts, strict=True)
        return np.stack([each.reshape(shape)[:, at : at + lines] for each, at in pairs])

    fields = bands(frames).astype(working_dtype(stack.dtype), copy=False)
    found, scale = local_medians(fields), height / lines
    fluctuation = _squares(fields - bands([reference] * len(frames)))
    if not is_new:
        energy = scale * fluctuation[:n_spread].sum() / n_spread
        screen = replace(screen, floor=typical_spread([found]), energy=float(energy))
    assert screen.floor is not None
    failed = found.fails(THRESHOLD, screen.floor)
    if not (is_new or is_declared_field(stack)) and _show_particles(fields, found, failed):
        return replace(screen, floor=None), False
    # A steady feature fails the test, but is no part of the fluctuation.
    held = np.minimum(_squares(found.residual), fluctuation) * stand_alone(fields, found, failed)
    held = held.reshape(len(frames), -1).sum(axis=1)
    scattered = scale * held[:n_spread].mean() > _SUSPECT * screen.energy
    return screen, bool(scattered or held.max() > _SUSPECT_IN_ONE * screen.energy)


def _squares(vectors: Array) -> Array:
    """Squared lengths (m, *grid), with 0 for gaps."""
    with np.errstate(over="ignore", invalid="ignore"):
        return array_module(vectors).fmax((vectors.astype(np.float64) ** 2).sum(axis=1), 0)


def _show_particles(fields: np.ndarray, found: LocalMedians, failed: np.ndarray) -> bool:
    """Pairs of frames have the shape of vector fields, but their light only ever stands out up."""
    if not (fields < 0).any():
        return True
    residuals = found.residual.astype(np.float64) * ~failed[:, None]
    with np.errstate(all="ignore"):
        squares = (residuals * residuals).swapaxes(0, 1).reshape(fields.shape[1], -1)
        upward = (squares * (residuals > 0).swapaxes(0, 1).reshape(squares.shape)).sum(axis=1)
        return bool((upward > 0.7 * squares.sum(axis=1)).all())


def _survey_vectors(stack: Stack, screen: Screen, is_new: bool, device: Device) -> Verdict:
    assert screen.floor is not None
    if screen.drops_codes:
        stack = Stack(Screened(stack.source, replace(screen, tests_vectors=False)), stack.metadata)
    shape, origin = stack.shape[1:], np.nan_to_num(to_host(stack.read(slice(1)))[0])
    totals = np.zeros((5 + shape[0], *shape[1:]))

    def add(_: Part, sums: Array) -> None:
        totals[:] += to_host(sums)

    function = partial(_tally, screen.floor, origin.reshape(shape))
    map_reduce("median test", function, stack, _parts(stack, device), device, add)
    (valid, failures, held, held_alone, squares), sums = totals[:5], totals[5:]
    spared = (failures > _FEATURE * valid) & (len(stack) >= _SMALLEST_BATCH or not is_new)
    energy = float((squares - (sums**2).sum(axis=0) / np.maximum(valid, 1)).sum())
    if is_new:
        energy = screen.energy * max(len(stack), _SMALLEST_BATCH)
        known = np.zeros(spared.shape, bool) if screen.spared is None else screen.spared
        spared = known.reshape(spared.shape) | (spared & (not screen.tests_vectors))
    share, share_alone = (each[~spared].sum() / max(energy, 1e-300) for each in (held, held_alone))
    tests = screen.tests_vectors or bool(share > _MATTERS and share_alone > _ALONE * share)
    screen = replace(screen, spared=spared.ravel() if spared.any() else None, tests_vectors=tests)
    if not is_new:
        screen = replace(screen, energy=max(energy, 0) / len(stack))
    return Verdict(screen, 0, tests * int(failures[~spared].sum()), min(float(share), 1))


def _tally(floor: np.ndarray, origin: np.ndarray, block: Array, _: Part) -> Array:
    """For each point, the sums that `_survey_vectors` names."""
    xp, fields = array_module(block), block.reshape(len(block), *origin.shape)
    found = local_medians(fields)
    failed, valid = found.fails(THRESHOLD, floor), xp.isfinite(fields).all(axis=1)
    held = _squares(found.residual) * failed
    moved = xp.where(valid[:, None], fields - to_device_of(block, origin, np.float64), 0)
    terms = valid, failed, held, held * stand_alone(fields, found, failed), _squares(moved)
    sums = xp.stack([term.sum(axis=0, dtype=np.float64) for term in terms])
    return xp.concatenate([sums, moved.sum(axis=0)])
