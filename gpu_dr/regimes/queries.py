"""Checking the samples that a user gives, and laying them out for the device."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import numpy as np

from gpu_dr.backend.arrays import Array, to_host
from gpu_dr.backend.device import Device
from gpu_dr.errors import InputError

FEWEST_SAMPLES = 4  # one more than the phase, the gain and the offset
_TICKS_IN_A_PERIOD = 100  # that the type of the times must resolve


@dataclass(frozen=True)
class Samples:
    """Queries as `(batch, m)` arrays, each in order of time with its missing samples last."""

    times: Array  # from `origin`
    sensors: Array
    values: Array
    valid: Array
    origin: Array  # (batch,) the middle of each query's times
    noise: Array | None  # (batch,) standard deviations

    def part(self, rows: Any, length: int, device: Device) -> "Samples":
        columns = (self.times, self.sensors, self.values, self.valid)
        times, sensors, values, valid = (device.put(column[rows, :length]) for column in columns)
        noise = None if self.noise is None else device.put(self.noise[rows])
        return Samples(times, sensors, values, valid, self.origin[rows], noise)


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


def as_noise(noise: Any, n_queries: int) -> np.ndarray | None:
    if noise is None:
        return None
    levels = as_numbers(noise, "noise")
    if levels.shape not in ((), (n_queries,)) or not (np.isfinite(levels) & (levels >= 0)).all():
        raise InputError(
            f"noise must be a standard deviation of 0 or more, or one for each query, not {noise}."
        )
    return np.broadcast_to(levels, (n_queries,))


def plain(name: str) -> str:
    """A name without what people and their programs vary freely."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


class Sensors:
    """The points of a snapshot, by flat index or by name."""

    def __init__(self, usable: np.ndarray, names: Sequence[str] | None) -> None:
        self.usable = usable
        self.names = None if names is None else [str(name) for name in names]
        self._numbers = {name: number for number, name in enumerate(self.names or ())}
        if self.names is not None and not len(self._numbers) == len(self.names) == len(usable):
            raise InputError(
                f"sensor_names must hold {len(usable)} different names, one a point, but holds "
                f"{len(self._numbers)} among {len(self.names)}."
            )

    def indices(self, sensors: np.ndarray) -> np.ndarray:
        if sensors.dtype.kind in "UOS":
            names, positions = np.unique(sensors.astype(str), return_inverse=True)
            sensors = np.array([self._number(str(name)) for name in names], int)[positions]
        if sensors.dtype.kind not in "iuf":
            raise InputError(f"sensors must be flat indices or names, not {sensors.dtype}.")
        wrong = ~((sensors >= 0) & (sensors < len(self.usable)) & (sensors == np.floor(sensors)))
        if wrong.any():
            raise InputError(
                f"Unknown sensor {sensors[wrong][0]}: the library has sensors 0 to "
                f"{len(self.usable) - 1}."
            )
        return sensors.astype(np.int64)

    def _number(self, name: str) -> int:
        if name in self._numbers:
            return self._numbers[name]
        if self.names is None:
            if name.isdecimal() and len(name) < 18:
                return int(name)
            raise InputError(
                f"Unknown sensor {name!r}: this library has no sensor names. Give indices from 0 "
                f"to {len(self.usable) - 1}, or fit with names."
            )
        alike = [known for known in self.names if plain(known) == plain(name)]
        if len(alike) == 1:
            return self._numbers[alike[0]]
        nearest = ", ".join(get_close_matches(name, self.names, n=5, cutoff=0))
        raise InputError(f"Unknown sensor {name!r}. The nearest names in the library: {nearest}.")


def prepare(
    columns: Sequence[np.ndarray], noise: np.ndarray | None, sensors: Sensors, first: int | None
) -> Samples:
    """Check `(batch, m)` columns. `first` numbers the first query, if it is one of a batch."""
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
    counts = valid.sum(1)
    if (counts < FEWEST_SAMPLES).any():
        row = int(counts.argmin())
        raise InputError(
            f"Too few samples: {'the query' if first is None else f'query {first + row}'} has "
            f"{counts[row]}, and at least {FEWEST_SAMPLES} are needed. NaN, and points that are "
            "masked in the training records, do not count."
        )
    rows = np.arange(len(valid))[:, None]
    order = np.argsort(np.where(valid, times, np.inf), axis=1, kind="stable")
    times, indices = times[rows, order], indices[rows, order]
    values, valid = values[rows, order], valid[rows, order]
    origin = (times[:, 0] + times[rows[:, 0], counts - 1]) / 2
    times, values = np.where(valid, times - origin[:, None], 0), np.where(valid, values, 0)
    return Samples(times, indices, values, valid, origin, noise)
