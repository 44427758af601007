"""Labelled records, from the forms in which a user may give them."""

import math
import numbers
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpu_dr.backend.device import Device
from gpu_dr.data.stack import Stack
from gpu_dr.data.stretches import stretches_of
from gpu_dr.errors import InputError, warn
from gpu_dr.io.arrays import as_stack
from gpu_dr.ops.snapshots.spurious import Screened

FEWEST_SNAPSHOTS = 16
STEP_RANGE = 1e-100, 1e100  # so that squared times and frequencies stay finite


@dataclass(frozen=True)
class Record:
    """One run of one regime, evenly sampled in time."""

    label: Any
    stack: Stack
    dt: float

    def during(self, frames: slice) -> "Record":
        return Record(self.label, self.stack[frames], self.dt)


def as_records(records: Mapping[Any, Any], dt: Any) -> list[Record]:
    if not isinstance(records, Mapping) or not records:
        raise InputError('Give the records as a dict, such as {"Re100": series, "Re150": series}.')
    found = []
    for key, given in records.items():
        label = key.item() if isinstance(key, np.generic) else key
        if not (
            isinstance(label, str) or (isinstance(label, int | float) and math.isfinite(label))
        ):
            raise InputError(f"A label must be text or a finite number, not {label!r}.")
        several = isinstance(given, list | tuple) and given and all(np.ndim(g) > 1 for g in given)
        stacks = [as_stack(run) for run in (given if several else [given])]
        steps = dt.get(key) if isinstance(dt, Mapping) else dt
        steps = steps if isinstance(steps, list | tuple) else [steps] * len(stacks)
        if len(steps) != len(stacks):
            raise InputError(f"{label!r} has {len(stacks)} runs, but dt has {len(steps)} steps.")
        for stack, step in zip(stacks, steps, strict=True):
            found += [_checked(label, part, step) for part in _evenly_sampled(stack)]
    for record in found:
        if record.stack.shape[1:] != found[0].stack.shape[1:]:
            raise InputError(
                f"Snapshots of {record.label!r} have shape {record.stack.shape[1:]}, but those of "
                f"{found[0].label!r} have {found[0].stack.shape[1:]}. Use the same sensors in all."
            )
    return found


def _evenly_sampled(stack: Stack) -> list[Stack]:
    """Its runs, cut again at each gap in their numbering."""
    if not (stack.metadata.timing and len(stack)):
        return [stack]
    parts = [stack[each.rows] for each in stretches_of(stack.metadata, len(stack), bridge=0)]
    long = [part for part in parts if len(part) >= FEWEST_SNAPSHOTS]
    if long and len(long) < len(parts):
        warn(f"Left out {len(parts) - len(long)} stretches of under {FEWEST_SNAPSHOTS} snapshots.")
    return long or [max(parts, key=len)]


def _checked(label: Any, stack: Stack, dt: Any) -> Record:
    dt = stack.dt if dt is None else dt.item() if getattr(dt, "shape", None) == () else dt
    if dt is None:
        raise InputError(f"The time between the snapshots of {label!r} is not known. Give dt.")
    if not (isinstance(dt, numbers.Real) and STEP_RANGE[0] < float(dt) < STEP_RANGE[1]):
        raise InputError(f"dt must be a positive number, not {dt!r}.")
    if len(stack) < FEWEST_SNAPSHOTS:
        raise InputError(
            f"Too few snapshots: a record of {label!r} has {len(stack)}, and at least "
            f"{FEWEST_SNAPSHOTS} are needed. Record several periods, with time on the first axis."
        )
    return Record(label, stack, float(dt))


def screened(record: Record, outliers: str, device: Device) -> Record:
    """The record with NaN for its spurious values, as the methods find them."""
    if outliers == "keep":
        return record
    from gpu_dr.ops.snapshots.view import if_spurious

    if (data := if_spurious(record.stack, device)) is None:
        return record
    for note in data.spurious_notes():
        warn(f"A record of {record.label!r}: {note}")
    assert data.space.screen is not None
    source = Screened(record.stack.source, data.space.screen)
    fits = record.stack.nbytes < device.spare / 16
    stack = Stack(data.measured.source if fits else source, record.stack.metadata)
    return Record(record.label, stack, record.dt)


def labels_of(items: list[Any]) -> list[Any]:
    """The labels of records or runs, once each, in order."""
    return list(dict.fromkeys(item.label for item in items))
