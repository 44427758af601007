"""The sensors of a library: their names, their places in a field, and their units."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import numpy as np

from gpu_dr.data.grid import Grid
from gpu_dr.data.metadata import Metadata
from gpu_dr.errors import InputError
from gpu_dr.io.tables.log_table import plain

_OTHER_UNIT = 10  # a gap in size by this factor parts one kind of sensor from the next
_MOST_UNITS = 5  # more gaps are the tail of a flow that fades in space
_NUMBER = r"([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)"


@dataclass(frozen=True)
class Units:
    """Inside a library, a reading is `factor * value + shift`. None leaves all as they are."""

    factor: np.ndarray | None = None
    shift: np.ndarray | None = None

    @classmethod
    def of(cls, means: np.ndarray, variances: np.ndarray) -> "Units":
        """From `(records, sensors)`: sensors of another order of size get that of most."""
        sizes = np.sqrt(variances.mean(0) + means.var(0))
        live = np.flatnonzero(sizes > 1e-9 * np.abs(means).max(0))
        live = live[np.argsort(-sizes[live])]
        gaps = 1 + np.flatnonzero(sizes[live[:-1]] > _OTHER_UNIT * sizes[live[1:]])
        if not 0 < len(gaps) < _MOST_UNITS:
            return cls()
        kinds, factor, shift = np.split(live, gaps), np.ones(len(sizes)), np.zeros(len(sizes))
        usual = max(kinds, key=len)
        for kind in (kind for kind in kinds if kind is not usual):
            factor[kind] = np.median(sizes[usual]) / np.median(sizes[kind])
            shift[kind] = means[:, usual].mean() - factor[kind] * means[:, kind].mean(0)
        return cls(factor, shift)

    def inward(self, values: np.ndarray, sensors: np.ndarray | slice = slice(None)) -> np.ndarray:
        if self.factor is None or self.shift is None:
            return values
        return values * self.factor[sensors] + self.shift[sensors]

    def outward(self, states: Any, shifted: bool = True) -> Any:
        if self.factor is None or self.shift is None:
            return states
        return (states - shifted * self.shift) / self.factor


@dataclass(frozen=True)
class Places:
    """The points of a vector field, named as `u(12.5, 3)`. Unknown positions are counted."""

    components: tuple[str, ...]
    grid: Grid

    @classmethod
    def of(cls, shape: tuple[int, ...], metadata: Metadata) -> "Places | None":
        grid = Grid.of(metadata, shape)
        if metadata.kind != "fields" or grid is None or not (metadata.components or shape[0] <= 3):
            return None
        return cls(tuple(metadata.components or "uvw"[: shape[0]]), grid)

    def name(self, number: int) -> str:
        component, node = divmod(int(number), self.grid.size)
        position = ", ".join(f"{value:.6g}" for value in self.grid.position(node))
        return f"{self.components[component]}({position})"

    def number(self, name: str) -> int:
        """Of the nearest point."""
        pattern = r"[\s,;]+".join([_NUMBER] * len(self.grid.coordinates))
        match = re.fullmatch(rf"([a-z_]\w*?)[\s(@]+{pattern}\s*\)?", plain(name))
        components = list(map(plain, self.components))
        if not match or match[1] not in components:
            raise InputError(
                f"Unknown sensor {name!r}. Give a component and a position, such as "
                f"{self.name(0)}, or a flat index. The components are {', '.join(self.components)}."
            )
        node = self.grid.nearest(list(map(float, match.groups()[1:])), f"The sensor {name!r}")
        return components.index(match[1]) * self.grid.size + node

    def within(self, region: Sequence[float]) -> np.ndarray:
        """True at the flat points of `(x_min, x_max, y_min, y_max)`."""
        if np.shape(region) != (4,):
            raise InputError(f"region must be (x_min, x_max, y_min, y_max), not {region!r}.")
        positions = self.grid.positions()[:, :2]
        low, high = np.reshape(region, (2, 2)).T[:, : positions.shape[1]]
        return np.tile(((positions >= low) & (positions <= high)).all(axis=1), len(self.components))


class Sensors:
    """The points of a snapshot, by flat index, by name, or by component and position."""

    def __init__(
        self,
        usable: np.ndarray,
        names: Sequence[str] | None = None,
        places: Places | None = None,
        units: Units | None = None,
    ) -> None:
        self.usable, self.places, self.units = usable, places, units or Units()
        self.names = None if names is None else [str(name) for name in names]
        self._numbers = {name: number for number, name in enumerate(self.names or ())}
        if self.names is not None and not len(self._numbers) == len(self.names) == len(usable):
            raise InputError(
                f"sensor_names must hold {len(usable)} different names, one a point, but holds "
                f"{len(self._numbers)} among {len(self.names)}."
            )

    def name(self, number: int) -> str | int:
        if self.names is not None:
            return self.names[number]
        return int(number) if self.places is None else self.places.name(number)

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
            if self.places is not None:
                return self.places.number(name)
            raise InputError(
                f"Unknown sensor {name!r}: this library has no sensor names. Give indices from 0 "
                f"to {len(self.usable) - 1}, or fit with names."
            )
        alike = [known for known in self.names if plain(known) == plain(name)]
        if len(alike) == 1:
            return self._numbers[alike[0]]
        nearest = ", ".join(get_close_matches(name, self.names, n=5, cutoff=0))
        raise InputError(f"Unknown sensor {name!r}. The nearest names in the library: {nearest}.")
