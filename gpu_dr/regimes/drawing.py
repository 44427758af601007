"""Random queries from dense records, and the blocks of time that keep them out of training."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpu_dr.backend.arrays import Array, to_device_of, to_host
from gpu_dr.backend.device import Device
from gpu_dr.data.passes import Part, map_reduce
from gpu_dr.errors import InputError
from gpu_dr.regimes.library import Run, frame_blocks
from gpu_dr.regimes.queries import FEWEST_SAMPLES
from gpu_dr.regimes.records import FEWEST_SNAPSHOTS, Record, labels_of

SHORTEST_TO_SPLIT = 2 * FEWEST_SNAPSHOTS
_PERIODS_IN_A_QUERY = 3


@dataclass(frozen=True)
class Drawn:
    """`(batch, m)` queries, and the number of each one's label."""

    times: np.ndarray
    sensors: np.ndarray
    values: np.ndarray
    truth: np.ndarray

    def noisy(self, n_samples: int, noise: Any, rng: np.random.Generator) -> "Drawn":
        """The first samples with noise added, without the queries that gaps leave too short.

        `noise` is one level, or one for each sensor.
        """
        rows = np.isfinite(self.values[:, :n_samples]).sum(1) >= FEWEST_SAMPLES
        times, sensors, values = (column[rows, :n_samples] for column in self.columns)
        return Drawn(
            times,
            sensors,
            rng.normal(values, noise[sensors] if np.ndim(noise) else noise),
            self.truth[rows],
        )

    @property
    def columns(self) -> list[np.ndarray]:
        return [self.times, self.sensors, self.values]


def split_in_time(records: list[Record], share: float) -> tuple[list[Record], list[Record]]:
    """The start of each record, and after a pause the rest. Neighbours in time would leak."""
    if not 0 < share < 1:
        raise InputError(f"The share to train on must lie between 0 and 1, not {share}.")
    early, late = [], []
    for record in records:
        length = len(record.stack)
        cut = int(share * length)
        if cut < FEWEST_SNAPSHOTS or length - cut < FEWEST_SAMPLES:
            raise InputError(
                f"A record of {record.label!r} has {length} snapshots, too few to train on {cut} "
                "and test on the rest. Use longer records."
            )
        early.append(record.during(slice(cut)))
        late.append(record.during(slice(cut + (length - cut) // 20, None)))
    return early, late


def typical_span(runs: list[Run]) -> float:
    """A few periods of the regimes' strongest oscillations."""
    periods = [run.period or 10 * run.dt for run in runs]
    return _PERIODS_IN_A_QUERY * float(np.median(periods))


def typical_fluctuation(runs: list[Run]) -> float:
    return float(np.median([np.sqrt(run.variance.mean()) for run in runs]))


def draw_queries(
    records: list[Record],
    per_label: int,
    n_samples: int,
    span: float,
    sensors: Sequence[int] | np.ndarray,
    rng: np.random.Generator,
    device: Device,
) -> Drawn:
    """Samples at random among `sensors`, and within a random stretch of `span`. One pass."""
    labels, parts = labels_of(records), []
    for record in records:
        count = -(-per_label // sum(other.label == record.label for other in records))
        reach = int(min(len(record.stack) - 1, np.rint(span / record.dt)))
        frames = rng.integers(len(record.stack) - reach, size=(count, 1))
        frames = frames + rng.integers(reach + 1, size=(count, n_samples))
        points = rng.choice(sensors, frames.shape)
        values = _read_samples(record, frames.ravel(), points.ravel(), device)
        truth = np.full(count, labels.index(record.label))
        parts.append((frames * record.dt, points, values.reshape(frames.shape), truth))
    return Drawn(*map(np.concatenate, zip(*parts, strict=True)))


def _pick(frames: np.ndarray, points: np.ndarray, block: Array, part: Part) -> tuple[slice, Array]:
    inside = slice(*np.searchsorted(frames, [part.frames.start, part.frames.stop]))
    rows = to_device_of(block, frames[inside] - part.frames.start)
    return inside, to_host(block[rows, to_device_of(block, points[inside])])


def _read_samples(
    record: Record, frames: np.ndarray, points: np.ndarray, device: Device
) -> np.ndarray:
    order, values = np.argsort(frames), np.empty(len(frames))

    def collect(_: Part, picked: tuple[slice, np.ndarray]) -> None:
        values[order[picked[0]]] = picked[1]

    pick = functools.partial(_pick, frames[order], points[order])
    parts = frame_blocks(record.stack, device)
    map_reduce("draw queries", pick, record.stack, parts, device, collect)
    return values
