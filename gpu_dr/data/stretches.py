"""The stretches of a record that are evenly sampled, which spectra and phases need."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from gpu_dr.data.metadata import JITTER, Metadata
from gpu_dr.errors import InputError

_FEW_STEPS = 0.01  # of all: more uneven ones are no slips, but the way of the clock
LONGEST_BRIDGE = 2  # lost snapshots in a row


@dataclass(frozen=True, eq=False)
class Stretch:
    """Snapshots of one run, at whole steps of time from the first.

    Attributes:
        rows: Their places among the snapshots that are kept.
        ticks: How many steps each lies after the first. Those between them are lost.
        step: In the unit of the times; in snapshots where those are unknown.
    """

    rows: slice
    ticks: np.ndarray
    step: float

    def __len__(self) -> int:
        return int(self.ticks[-1]) + 1

    @property
    def n_bridged(self) -> int:
        return len(self) - len(self.ticks)

    def neighbours(self) -> tuple[np.ndarray, np.ndarray]:
        """For each step, the last kept row up to it, and the share that the next row has in it."""
        places = np.interp(np.arange(len(self)), self.ticks, np.arange(len(self.ticks)))
        return self.rows.start + places.astype(np.int64), places % 1

    def bridged(self, values: np.ndarray) -> np.ndarray:
        """A row for each step, from a row for each kept snapshot, with straight lines between."""
        if not self.n_bridged:
            return values[self.rows]
        before, share = self.neighbours()
        share = share.reshape(-1, *[1] * (values.ndim - 1))
        return values[before] * (1 - share) + values[before + (share.ravel() > 0)] * share


def stretches_of(
    metadata: Metadata, n: int, lost: np.ndarray | None = None, bridge: int = LONGEST_BRIDGE
) -> list[Stretch]:
    """A stretch ends with its run, at an uneven step, and at a gap of over `bridge` snapshots."""
    kept = np.delete(np.arange(n), [] if lost is None else lost)
    times, runs = metadata.times_of(n), metadata.runs_of(n)
    clock = (metadata.frames_of(n) if times is None else times).astype(float)
    found = []
    for run in np.split(np.arange(n), 1 + np.flatnonzero(np.diff(runs))):
        first, stop = np.searchsorted(kept, [run[0], run[-1] + 1]).tolist()
        if first == stop:
            continue
        step = usual_step(clock[run]) or metadata.dt or 1.0
        steps = np.diff(clock[kept[first:stop]]) / step
        whole = np.rint(steps)
        goes_on = (np.abs(steps - whole) <= JITTER) & (whole >= 1) & (whole <= bridge + 1)
        ticks = np.append(0, np.where(goes_on, whole, 0).cumsum()).astype(np.int64)
        edges = [0, *(1 + np.flatnonzero(~goes_on)).tolist(), stop - first]
        for start, end in pairwise(edges):
            rows = slice(first + start, first + end)
            found.append(Stretch(rows, ticks[start:end] - ticks[start], step))
    return found


def checked_stretches(
    metadata: Metadata, n: int, lost: np.ndarray, job: str, needs_times: bool = True
) -> list[Stretch]:
    """The stretches, if the record has one even step of time."""
    if (times := metadata.times_of(n)) is None and needs_times:
        raise InputError(
            f"{job} needs the time between snapshots, and this record has no dt. Give it when "
            "loading the record, as in dt=5e-4."
        )
    stretches, runs = stretches_of(metadata, n, lost), metadata.runs_of(n)
    steps = [stretch.step for stretch in stretches if len(stretch) > 1] or [stretches[0].step]
    if times is not None and max(steps) > (1 + JITTER / 50) * min(steps):
        raise InputError(
            f"{job} needs one time step, but the runs have dt from {min(steps):.6g} to "
            f"{max(steps):.6g}. Take each run by itself."
        )
    clock = metadata.frames_of(n) if times is None else times
    within = np.diff(clock)[np.diff(runs) == 0]
    ratios = within / (step := max(stretches, key=len).step)
    is_off = (np.abs(ratios - np.rint(ratios)) > JITTER) & (ratios < LONGEST_BRIDGE + 1)
    if (is_off | (ratios < 0.5)).sum() > _FEW_STEPS * len(within):
        raise InputError(
            f"{job} needs even steps of time, but the times are uneven: the steps run from "
            f"{within.min():.6g} to {within.max():.6g}. Resample the record, or give dt if only "
            "its clock was rounded."
        )
    return [replace(stretch, step=step) for stretch in stretches]


def usual_step(clock: np.ndarray) -> float | None:
    """The mean of the steps near the median, in which a rounded clock's errors cancel."""
    steps = np.diff(clock)
    if not len(steps := steps[steps > 0]):
        return None
    usual = np.quantile(steps, 0.5, method="lower")
    return float(f"{steps[np.abs(steps - usual) < usual / 2].mean():.12g}")
