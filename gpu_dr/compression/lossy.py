"""Coding a record to an error, a bound on each value, or a size."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpu_dr.backend.arrays import working_dtype
from gpu_dr.backend.device import Device
from gpu_dr.compression.forecast import Forecast
from gpu_dr.compression.losses import flow_losses
from gpu_dr.compression.measure import Squares, Yardstick, find_yardstick
from gpu_dr.compression.modes import find_modes
from gpu_dr.compression.record import Record
from gpu_dr.compression.search import Goal, find_step
from gpu_dr.compression.survey import Survey, survey
from gpu_dr.compression.trials import Trials
from gpu_dr.data.stack import Stack
from gpu_dr.errors import InputError, warn
from gpu_dr.io.stored.archive.basis import relief_levels, relief_of
from gpu_dr.io.stored.archive.container import Draft
from gpu_dr.io.stored.archive.layout import Layout

_SLACK = 0.04
_TRIALS = 6
_MARGIN = 1 - 1e-4  # for rounding in whoever measures the error again
_FINEST_STEP = {"float32": 1e-7, "float64": 1e-13}
_FINEST_ERROR_IN_FLOAT32 = 1e-4
_LARGEST_INTEGER = 2**53
_MOST_COMPONENTS = 12
_WEAK_FACTOR, _WEAK_ERROR = 3, 0.5
_WORST_REGION = 1.15  # times the error of the usual one
_STEP_IN_BOUNDS = 2  # as coarse as the corrections
_ROUNDING_ROOM = 0.998  # of a bound, for sums that another machine rounds in another way


@dataclass(frozen=True)
class Target:
    """See `compress`."""

    error: float | None
    max_error: float | None
    size: float | None


class NoRoomError(Exception):
    """The bound is finer than the data's own type, so only a lossless archive keeps it."""


def write_lossy(
    record: Record, target: Target, other_bytes: int, draft: Draft, device: Device
) -> tuple[Layout, dict[str, Any]]:
    """Fill the draft. Gives its layout, and the figures of a `Compression`."""
    stack, found = record.stack, survey(record)
    bound = _bound(target.max_error, stack.dtype, found)
    _check_values(stack, found)
    largest = max(-found.low, found.high)
    tight = (target.error or 1) < _FINEST_ERROR_IN_FLOAT32 or 0 < bound < 1e-3 * largest
    real = np.dtype(float) if tight else working_dtype(stack.dtype)
    yardstick = find_yardstick(record, found, real, device)
    ranges: Any = {"scale": found.scale, "low": found.low, "high": found.high}
    layout = replace(record.layout, precision=real.name, correction=2 * bound, **ranges)
    levels, norm = None, yardstick.energies.norm or 1
    if yardstick.of_images and (target.error or not bound):
        levels = relief_levels(relief := yardstick.relief())
        layout = replace(layout, relief=float(relief.min()))
        found = replace(
            found, relief=relief_of(record.layout.regions, layout.relief, levels).astype(real)
        )
        norm = math.sqrt(len(stack) * stack.n_points) / _WORST_REGION
    steps = _FINEST_STEP[real.name], 4 * math.sqrt(len(stack) * stack.n_points)
    if bound:
        coarsest = _STEP_IN_BOUNDS * bound / (found.scale * float(np.median(found.relief)))
        coarsest = float(np.clip(coarsest, *steps))
        steps = steps[0] if target.error else coarsest, coarsest
    if target.error or bound:
        goal = Goal("error", _MARGIN * (target.error or 1) * norm, *steps)
    else:
        goal = Goal("size", max(1, float(target.size or 0) - other_bytes), *steps)
    modes = find_modes(record, found, real, device)
    settings, slope = Forecast(record, found, modes).choose(goal)
    trials = Trials(record, found, modes, settings, layout, levels, draft)

    def strictest(step: float) -> float:
        errors = trials.errors(step)
        worst = yardstick.by_region(errors).max() if yardstick.of_images else 0
        return max(yardstick.whole(errors), float(worst))

    measure = (lambda step: norm * strictest(step)) if goal.figure == "error" else trials.size
    step, met = find_step(measure, goal, settings.step, slack=_SLACK, trials=_TRIALS, slope=slope)
    if target.error and not met:
        raise InputError(
            f"An error of {target.error:g} cannot be met: rounding alone leaves "
            f"{strictest(step):.3g}. Nothing was written. Allow more, or give none to lose nothing."
        )
    figures = _figures(stack, yardstick, trials.errors(step), found)
    if figures["max_error"] > (target.max_error or math.inf) * (1 + 1e-6):
        raise NoRoomError
    losses = flow_losses(record, found, trials.decoded(step))
    return trials.layout, figures | {"losses": losses, "n_modes": settings.rank}


def _bound(max_error: float | None, dtype: np.dtype, found: Survey) -> float:
    """How far a value may lie off before it is rounded to its type; 0 if there is no bound."""
    if max_error is None:
        return 0.0
    largest = max(-found.low, found.high)
    if dtype.kind == "f":
        bound = max_error - float(np.spacing(dtype.type(largest)))
    else:
        bound = (max_error >= 1) * (math.floor(max_error) + 0.5)
    if not bound > 1e-12 * largest:
        raise NoRoomError
    return _ROUNDING_ROOM * min(bound, 4 * largest or bound)


def _figures(stack: Stack, yardstick: Yardstick, errors: Squares, found: Survey) -> dict[str, Any]:
    whole, each = yardstick.whole(errors), yardstick.by_snapshot(errors)
    regions = yardstick.by_region(errors)
    largest = errors.largest * found.scale
    return {
        "error": whole,
        "max_error": largest if stack.dtype.kind == "f" else float(round(largest)),
        "worst_snapshot": int(each.argmax()),
        "worst_error": float(each.max()),
        "worst_region": yardstick.regions.place(int(regions.argmax())) if stack.ndim > 2 else None,
        "region_error": float(regions.max()),
        "component_errors": _name_components(stack, yardstick.by_component(errors), whole),
        "reference": yardstick.reference,
    }


def _name_components(stack: Stack, errors: np.ndarray, whole: float) -> dict[str, float]:
    if not 1 < len(errors) <= _MOST_COMPONENTS:
        return {}
    names = stack.metadata.components or [f"component {n}" for n in range(len(errors))]
    named = dict(zip(names, errors.tolist(), strict=False))
    if weak := [name for name in named if named[name] > max(_WEAK_FACTOR * whole, _WEAK_ERROR)]:
        warn(
            f"{weak[0]} varies far less than the rest, and its own error is {named[weak[0]]:.2g}. "
            "If it matters, ask for a smaller error, or compress it apart."
        )
    return named


def _check_values(stack: Stack, found: Survey) -> None:
    if stack.dtype.kind in "iu" and max(-found.low, found.high) >= _LARGEST_INTEGER:
        raise InputError(
            "The error of integers beyond 2**53 cannot be measured. Subtract their offset first."
        )
    if found.n_outliers:
        warn(
            f"{found.n_outliers:,} values are spurious, infinite, or far from all others. They are "
            "stored exactly, and the error is that of the rest."
        )
