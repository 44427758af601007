"""Making measured snapshots fit to compute with: spurious values out, and gaps filled."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from gpu_dr.backend.arrays import working_dtype
from gpu_dr.backend.device import Device, select_device
from gpu_dr.data.planner import block_bytes, cache_for_passes
from gpu_dr.data.stack import Stack
from gpu_dr.errors import InputError, warn
from gpu_dr.ops.snapshots.gaps import (
    FilledGaps,
    GapSurvey,
    gappy_modes,
    nearest_points,
    survey_gaps,
)
from gpu_dr.ops.snapshots.screening import Verdict, can_be_spurious, judge
from gpu_dr.ops.snapshots.space import Space, robust_reference
from gpu_dr.ops.snapshots.spurious import Screened

_SHARE_FOR_A_MATRIX = 0.8
_FLOAT32_RANGE = (1e-7, 1e7)  # spreads whose squares, and sums of those, stay well inside float32
_MOST_NAMED = 8


class LostFrames(Exception):
    """Some snapshots are too empty to take part. See `without_lost_frames`."""

    def __init__(self, lost: np.ndarray) -> None:
        self.lost = lost


class _TooCoarse(Exception):
    """float32 cannot resolve a result. See `Prepared.in_enough_precision`."""


@dataclass
class Known:
    """What passes have found. It is dropped whenever the rows or their precision change."""

    gram: Any = None
    gram_terms: int = 0  # the most additions that a term of the Gram matrix went through
    norms: np.ndarray | None = None
    mean: np.ndarray | None = None
    sketches: dict[int, np.ndarray] = field(default_factory=dict)
    of_ops: dict[type, Any] = field(default_factory=dict)


def without_lost_frames[Result](
    job: Callable[[Stack, np.ndarray], Result], stack: Stack
) -> tuple[Result, np.ndarray]:
    """The result of a job that prepares its stack with `drops_lost`, and the lost snapshots.

    They show only once the job has read the data, and it then starts again without them, and is
    told their numbers.
    """
    kept = every = np.arange(len(stack))
    while True:
        try:
            lost = every[:0] if kept is every else np.setdiff1d(every, kept)
            result = job(stack if kept is every else stack[kept], lost)
            break
        except LostFrames as found:
            kept = kept[~found.lost]
        except InputError as error:
            if kept is not every:
                error.args = (f"{error} {len(every) - len(kept):,} snapshots are lost to gaps.",)
            raise
    report_lost(lost, "They take no part, and their coordinates are NaN")
    return result, lost


def report_lost(lost: np.ndarray, fate: str) -> None:
    if len(lost):
        warn(f"Snapshots with under 10% of the points valid are lost: {_named(lost)}. {fate}.")


def _named(items: Any) -> str:
    rest = f" and {len(items) - _MOST_NAMED:,} more" * (len(items) > _MOST_NAMED)
    return ", ".join(map(str, items[:_MOST_NAMED])) + rest


class Prepared:
    """A stack, its space, and the repairs that its passes have shown to be needed.

    Gaps and spurious values are looked for only when the norms from a pass point to them, so
    `space` and `stack` are final once any result has come back.

    Attributes:
        original: The stack as it was given.
        stack: What passes read.
        survey: Of the gaps, if there are any.
        lost: For further snapshots: the numbers of those that are too empty to be filled.
    """

    def __init__(
        self,
        stack: Stack,
        device: Device,
        *,
        weights: Any = None,
        fill: str = "interpolate",
        min_valid: float = 0.5,
        outliers: str = "keep",
        drops_lost: bool = False,
        shared: bool = False,
    ) -> None:
        self._start(stack, device)
        self.cache_for_passes()
        self.shared, self._fill, self._min_valid = shared, fill, min_valid
        self._unscreened = outliers == "auto" and can_be_spurious(stack)
        self._drops_lost = drops_lost
        self._point_means: Callable[[], np.ndarray] | None = None
        self.space = Space.of(stack, weights)
        if not self._choose_reference():
            self._repair()

    @classmethod
    def in_space(
        cls,
        stack: Stack,
        device: Device,
        space: Space,
        dtype: Any,
        point_means: Callable[[], np.ndarray],
        *,
        fitted: bool = False,
    ) -> Self:
        """Further snapshots, prepared like those that a model was fitted on; or those again."""
        self = cls.__new__(cls)
        self._start(stack, device)
        self.space, self._point_means, self.shared = space, point_means, False
        self.dtype = np.result_type(dtype, self.dtype)
        self._unscreened = space.screen is not None and not fitted and can_be_spurious(stack)
        if fitted and space.screen is not None and space.screen.is_active:
            self._take_out_spurious()
        elif space.left_out is not None:
            self._repair()
        return self

    def _start(self, stack: Stack, device: Device) -> None:
        self.original, self.stack, self.device = stack, stack, device
        self.n, self.p = len(stack), stack.n_points
        self.dtype = working_dtype(stack.dtype)
        self.n_filled, self.lost = 0, np.empty(0, np.int64)
        self.survey: GapSurvey | None = None
        self._known = Known()
        self._verdict: Verdict | None = None
        self._with_gaps: Stack | None = None
        self._gaps_filled = self._checked = self._cached = False

    @property
    def measured(self) -> Stack:
        """The snapshots with NaN wherever a value is missing or spurious."""
        stack = self.stack if self._with_gaps is None else self._with_gaps
        return Stack(stack.source, self.original.metadata)

    @property
    def n_outliers(self) -> int:
        """Spurious vectors, or values where the data has no vectors."""
        return self._verdict.n_impossible + self._verdict.n_failed if self._verdict else 0

    def in_enough_precision[Result](self, job: Callable[[], Result]) -> Result:
        """The result of `job`, which starts again in float64 if it calls `ask_for_float64`."""
        with suppress(_TooCoarse):
            return job()
        self._promote_to_float64()
        return job()

    def ask_for_float64(self) -> None:
        """Inside `in_enough_precision`. It returns only if the work is in float64 already."""
        if self.dtype != np.float64:
            raise _TooCoarse

    def learn(self, *, norms: np.ndarray | None = None, mean: np.ndarray | None = None) -> None:
        """Keep what a pass has found on its way, unless that is known."""
        known = self._known
        known.norms = norms if known.norms is None else known.norms
        known.mean = mean if known.mean is None else known.mean

    def kept[Notes](self, kind: type[Notes]) -> Notes:
        """An op's own notes on these rows, which start anew when the rows change."""
        return self._known.of_ops.setdefault(kind, kind())

    def _promote_to_float64(self) -> bool:
        if self.dtype == np.float64:
            return False
        self.dtype, self._known = np.dtype(np.float64), Known()
        return True

    def cache_for_passes(self) -> None:
        """Prepare for several passes."""
        self._uncached, self._cached = self.stack, True
        self.stack = cache_for_passes(self.stack, self.device)

    def make_room(self, n_bytes: int) -> None:
        """Before a large matrix: a copy of the snapshots leaves the GPU unless both fit."""
        is_copy = self._cached and self.stack.source.on_gpu and self.stack is not self._uncached
        if is_copy and n_bytes > _SHARE_FOR_A_MATRIX * self.device.spare:
            self.stack = cache_for_passes(self._uncached, select_device("cpu"))

    def report_repairs(self) -> None:
        for note in self.repair_notes():
            warn(note)

    def repair_notes(self) -> Iterator[str]:
        yield from self.spurious_notes()
        left_out = self.space.left_out if self._point_means is None else None
        if left_out is not None:
            yield (
                f"{left_out.sum():,} of {self.p:,} points are valid in under "
                f"{self._min_valid:.0%} of the snapshots. They are left out: NaN in results."
            )
        if self.n_filled:
            how = "interpolation" if self.space.gappy_modes is None else "iterated POD"
            share = self.n_filled / (self.n * self.p)
            yield f"{self.n_filled:,} missing values ({share:.2%}) were filled by {how}."

    def spurious_notes(self) -> Iterator[str]:
        if (verdict := self._verdict) is None:
            return
        fate = 'They count as gaps; outliers="keep" takes the data as it is.'
        if verdict.n_impossible:
            things = "values" if verdict.screen.floor is None else "vectors"
            yield (
                f"{verdict.n_impossible:,} {things} cannot have been measured, such as -9999 or "
                f"9.99e9. {fate}"
            )
        if verdict.n_failed:
            yield (
                f"{verdict.n_failed:,} vectors fail the normalised median test, and hold "
                f"{verdict.failed_share:.0%} of the fluctuation's energy. {fate}"
            )
        spared = verdict.screen.spared if self._point_means is None else None
        if verdict.n_failed and spared is not None:
            places = np.argwhere(spared.reshape(self.space.shape[1:])).tolist()
            yield (
                f"{len(places):,} points fail the median test in over a quarter of the snapshots, "
                f"and are kept as features of the flow. Their indices: {_named(places)}."
            )

    def _accept(self, norms: np.ndarray) -> bool:
        """Keep a pass's norms, or mend what spoilt them so that the pass can be repeated."""
        is_sound = norms.max() < np.finfo(self.dtype).max ** 0.75
        if (is_sound or self._gaps_filled) and self._unscreened and self._finds_spurious(norms):
            return False
        if not is_sound:
            self._repair()
            return False
        if not self._checked and self._point_means is None:
            _name_dominant_snapshot(norms)
        self._checked = True
        self.learn(norms=norms)
        return True

    def _finds_spurious(self, norms: np.ndarray) -> bool:
        self._unscreened, space = False, self.space
        self._verdict = judge(self.measured, space.reference, norms, space.screen, self.device)
        self.space = replace(space, screen=self._verdict.screen)
        if not self.n_outliers:
            return False
        if self._point_means is None:  # what was learned so far rests on spurious values
            self.space = replace(self.space, left_out=None, gap_means=None, gappy_modes=None)
            self.dtype = working_dtype(self.original.dtype)
        self._take_out_spurious()
        return True

    def _take_out_spurious(self) -> None:
        assert self.space.screen is not None
        self.stack = Stack(
            Screened(self.measured.source, self.space.screen), self.original.metadata
        )
        self._with_gaps, self._gaps_filled = None, False
        self.cache_for_passes()  # the median test is too dear to repeat in each pass
        self._repair()

    def _choose_reference(self) -> bool:
        reference, spread = robust_reference(self.stack, block_bytes(self.device))
        self.space = replace(self.space, reference=reference)
        scale = 1.0 if self.space.weights is None else self.space.weights.max() ** 0.5
        low, high = _FLOAT32_RANGE
        if np.isfinite(spread) and not all(low < x < high for x in (spread, scale, spread * scale)):
            self._promote_to_float64()
        return bool(np.isfinite(spread))

    def _repair(self) -> None:
        if self._gaps_filled:
            if not self._promote_to_float64():
                raise InputError("The values are too large to square. Rescale the data.")
            return
        self._gaps_filled, self._known = True, Known()
        self.survey = survey = survey_gaps(self.stack, self.device)
        if self._point_means is None and survey.counts.min() < self.n:
            self._learn_gaps(survey)
        left_out = self.space.left_out
        self.n_filled = int(
            (self.n - survey.counts)[slice(None) if left_out is None else ~left_out].sum()
        )
        if self._point_means is not None:
            self.lost = np.flatnonzero(survey.lost(self.stack, left_out))
        if self.n_filled or left_out is not None:
            means = survey.means
            if self.space.gap_means is not None:
                means = self.space.gap_means
            elif self._point_means is not None:
                means = self._point_means()
            grid = self.original.grid
            if grid is not None and grid.kind == "points" and self.space.neighbours is None:
                self.space = replace(self.space, neighbours=nearest_points(grid))
            self._with_gaps = self.stack
            self.stack = Stack(FilledGaps(self.stack.source, self.space, means))
        if self._cached:
            self.cache_for_passes()
        if self._point_means is None:
            self._choose_reference()

    def _learn_gaps(self, survey: GapSurvey) -> None:
        self._drop(survey.nearly_empty)
        left_out = survey.counts < max(1, self._min_valid * self.n)
        if left_out.all():
            raise InputError(
                f"No point is valid in {self._min_valid:.0%} of the snapshots (the best reaches "
                f"{survey.counts.max() / self.n:.0%}). Lower min_valid, or check the NaN values."
            )
        self._drop(survey.lost(self.stack, left_out))
        means, modes = survey.means, None
        if self._fill == "gappy":
            means, modes = gappy_modes(self.stack, left_out, means, self.device)
        self.space = replace(
            self.space,
            left_out=left_out if left_out.any() else None,
            gap_means=means,
            gappy_modes=modes,
        )

    def _drop(self, lost: np.ndarray) -> None:
        if self._drops_lost and lost.any():
            raise LostFrames(lost)


def _name_dominant_snapshot(norms: np.ndarray) -> None:
    worst = int(norms.argmax())
    if len(norms) >= 10 and norms[worst] > max(norms.sum() / 2, 100 * np.median(norms)):
        warn(
            f"Snapshot {worst} holds {norms[worst] / norms.sum():.0%} of the energy. "
            "If it is a faulty measurement, set it to NaN or leave it out."
        )
