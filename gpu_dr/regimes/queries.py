"""Checking the samples that a user gives, and laying them out for the device."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpu_dr.backend.arrays import Array, to_host
from gpu_dr.backend.device import Device
from gpu_dr.errors import InputError
from gpu_dr.regimes.sensors import Sensors

FEWEST_SAMPLES = 4  # one more than the phase, the gain and the offset
ESTIMATE = "estimate"
type Noise = np.ndarray | str | None  # a level for each query; ESTIMATE; or that of the records
_TICKS_IN_A_PERIOD = 100  # that the type of the times must resolve


@dataclass(frozen=True)
class Samples:
    """Queries as `(batch, m)` arrays, each in order of time with its missing samples last."""

    times: Array  # from `origin`
    sensors: Array
    values: Array
    valid: Array
    origin: Array  # (batch,) the middle of each query's times
    noise: Array | None  # (batch,) standard deviations, if they were given
    estimates_noise: bool = False  # any level is believed; otherwise that of the records is
    slots: Array | None = None  # which of the query's own zeros a sample has, or -1
    repeats: Array | None = (
        None  # 1 within a step of the sensor's last sample, 2 if it also differs
    )

    @functools.cached_property
    def n_zeros(self) -> int:
        return 0 if self.slots is None else int(self.slots.max()) + 1

    def part(self, rows: Any, length: int, device: Device) -> "Samples":
        names = ("times", "sensors", "values", "valid", "slots", "repeats")
        given = {name: column for name in names if (column := getattr(self, name)) is not None}
        columns = {name: device.put(column[rows, :length]) for name, column in given.items()}
        noise = None if self.noise is None else device.put(self.noise[rows])
        return replace(self, origin=self.origin[rows], noise=noise, **columns)

    def in_order(self) -> "Samples":
        """Sorted by time about a new origin, with the samples that are not valid last."""
        rows, counts = np.arange(len(self.valid))[:, None], self.valid.sum(1)
        order = np.argsort(np.where(self.valid, self.times, np.inf), axis=1, kind="stable")
        times, valid = self.times[rows, order], self.valid[rows, order]
        middle = (times[:, 0] + times[rows[:, 0], counts - 1]) / 2
        return replace(
            self,
            times=np.where(valid, times - middle[:, None], 0),
            sensors=self.sensors[rows, order],
            values=np.where(valid, self.values[rows, order], 0),
            valid=valid,
            origin=self.origin + middle,
        )


def as_numbers(given: Any, name: str) -> np.ndarray:
    """Floats, with dates and durations as seconds."""
    array = to_host(given)
    if array.dtype.kind in "Mm":
        return (array - np.zeros((), array.dtype)) / np.timedelta64(1, "s")
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must be numbers, not {array.dtype}.")
    return array.astype(np.float64, copy=False)


def check_clock(times: np.ndarray, period: float, name: str = "times") -> None:
    """Refuse times that their type has rounded too far to place them within a period."""
    if times.dtype.kind != "f":
        times = as_numbers(times, name)
    largest = np.fmax.reduce(np.abs(times), axis=None, initial=0)
    if (tick := float(np.spacing(largest))) > period / _TICKS_IN_A_PERIOD:
        raise InputError(
            f"{name} reach {largest:.3g}, where {times.dtype} moves in steps of {tick:.2g}, but "
            f"the flow has a period of {period:.3g}. Give float64 in the unit of the records' dt, "
            "or count from a nearer origin."
        )


def _with_gaps_as_nan(column: Any) -> np.ndarray:
    if not np.ma.is_masked(column):
        return to_host(column)
    return np.ma.filled(column if column.dtype.kind == "f" else column.astype(float), np.nan)


def as_columns(times: Any, sensors: Any, values: Any) -> list[np.ndarray]:
    """Views of one shape, so a single time or one list of sensors may serve all."""
    try:
        columns = [_with_gaps_as_nan(column) for column in (times, sensors, values)]
    except ValueError as error:
        raise InputError("Queries differ in length. Pad the short ones with NaN values.") from error
    shapes = ", ".join(str(column.shape) for column in columns)
    try:
        columns = [np.broadcast_to(column, columns[2].shape) for column in columns]
    except ValueError as error:
        raise InputError(f"times, sensors and values must match, but are {shapes}.") from error
    if columns[2].ndim not in (1, 2):
        raise InputError(f"times, sensors and values must be (m,) or (batch, m), not {shapes}.")
    return columns


def as_noise(noise: Any, n_queries: int) -> Noise:
    if noise is None or (isinstance(noise, str) and noise == ESTIMATE):
        return noise
    levels = np.array(-1) if isinstance(noise, str) else as_numbers(noise, "noise")
    if levels.shape not in ((), (n_queries,)) or not (np.isfinite(levels) & (levels >= 0)).all():
        raise InputError(
            "noise must be a standard deviation of 0 or more, one for each query, or "
            f'"{ESTIMATE}", not {noise}.'
        )
    return np.broadcast_to(levels, (n_queries,))


def usable_samples(
    columns: Sequence[np.ndarray], sensors: Sensors
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Times, flat indices and values as numbers, and which of them count."""
    times, values = as_numbers(columns[0], "times"), as_numbers(columns[2], "values")
    if np.isinf(times).any() or np.isinf(values).any():
        raise InputError("times and values must be finite. Mark a missing sample with NaN.")
    valid = ~(np.isnan(times) | np.isnan(values))
    if columns[1].dtype.kind == "f":
        valid &= ~np.isnan(columns[1])
    indices = np.full(valid.shape, sensors.usable.argmax())
    indices[valid] = sensors.indices(columns[1][valid])
    masked = ~sensors.usable[indices]
    indices[masked] = sensors.usable.argmax()
    valid &= ~masked
    return times, indices, values, valid


def prepare(
    columns: Sequence[np.ndarray], noise: Noise, sensors: Sensors, first: int | None
) -> Samples:
    """Check `(batch, m)` columns. `first` numbers the first query, if it is one of a batch."""
    times, indices, values, valid = usable_samples(columns, sensors)
    counts = valid.sum(1)
    if (counts < FEWEST_SAMPLES).any():
        row = int(counts.argmin())
        raise InputError(
            f"Too few samples: {'the query' if first is None else f'query {first + row}'} has "
            f"{counts[row]}, and at least {FEWEST_SAMPLES} are needed. NaN, and points that are "
            "masked in the training records, do not count."
        )
    values = sensors.units.inward(values, indices)
    levels = noise if isinstance(noise, np.ndarray) else None
    origin = np.zeros(len(valid))
    return Samples(times, indices, values, valid, origin, levels, isinstance(noise, str)).in_order()
