"""Where the values of a snapshot lie: on a plane, in a volume, or at points."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from gpu_dr.data.metadata import Metadata, axes_of
from gpu_dr.errors import InputError

ROUNDING = 0.05  # positions closer than this share of a grid's step are one
_NEARLY_EVEN = 0.01  # of a step


@dataclass(frozen=True, eq=False)
class Grid:
    """The nodes of a snapshot, whose last axes they are. Components come before them.

    Attributes:
        kind: "plane", "volume" or "points".
        coordinates: x, then y and z where there are such: along each axis, or for each point.
        is_known: False where the coordinates only count the nodes.

    Examples:
        >>> grid = dr.load(np.zeros((5, 4, 6)), axes="tyx", x=range(6), y=[0, 1, 3, 7]).grid
        >>> grid.kind, grid.shape, grid.weights().reshape(4, 6)[:, 0].round(2).tolist()
        ('plane', (4, 6), [0.42, 0.63, 1.26, 1.68])
    """

    kind: Literal["plane", "volume", "points"]
    coordinates: dict[str, np.ndarray]
    is_known: bool = True

    @classmethod
    def of(cls, metadata: Metadata, shape: tuple[int, ...]) -> "Grid | None":
        """For snapshots of this shape. None for plain rows, and for points without positions."""
        axes, known = axes_of(metadata.kind, shape).lstrip("cf"), metadata.coordinates
        if axes in ("", "p"):
            return cls("points", known) if axes and known else None
        along = {
            a: known.get(a, np.arange(n))
            for a, n in zip("xyz"[: len(axes)], shape[::-1], strict=False)
        }
        return cls("plane" if axes == "yx" else "volume", along, along.keys() <= known.keys())

    @classmethod
    def or_line(cls, metadata: Metadata, shape: tuple[int, ...]) -> "Grid":
        """Values without a grid are taken as points that are counted along a line."""
        n_nodes = math.prod(shape[axes_of(metadata.kind, shape)[:1] == "c" :])
        return cls.of(metadata, shape) or cls("points", {"x": np.arange(n_nodes)}, False)

    @property
    def shape(self) -> tuple[int, ...]:
        lengths = tuple(map(len, self.coordinates.values()))
        return lengths[:1] if self.kind == "points" else lengths[::-1]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_line(self) -> bool:
        return len(self.coordinates) == 1 or (self.kind == "plane" and min(self.shape) == 1)

    def positions(self) -> np.ndarray:
        """x, y and z of every node, (nodes, dimensions)."""
        along = list(self.coordinates.values())
        if self.kind != "points":
            along = list(np.meshgrid(*along[::-1], indexing="ij", copy=False))[::-1]
        return np.stack([values.ravel() for values in along], axis=1).astype(float)

    def position(self, node: int) -> tuple[float, ...]:
        places = np.unravel_index(node, self.shape)[::-1] * len(self.coordinates)
        return tuple(float(a[i]) for a, i in zip(self.coordinates.values(), places, strict=False))

    def nearest(self, position: Sequence[float], what: str) -> int:
        """The node nearest to a position, which must lie among them."""
        pairs = list(zip(self.coordinates.items(), position, strict=True))
        for (name, axis), value in pairs:
            slack = np.ptp(axis) / (2 * len(axis))
            if not axis.min() - slack <= value <= axis.max() + slack:
                raise InputError(
                    f"{what} lies outside the data, whose {name} runs from {axis.min():g} to "
                    f"{axis.max():g}. Give its position in those units."
                )
        distances = [np.abs(axis - value) for (_, axis), value in pairs]
        if self.kind == "points":
            return int(np.square(distances).sum(axis=0).argmin())
        return int(np.ravel_multi_index([each.argmin() for each in distances[::-1]], self.shape))

    def weights(self) -> np.ndarray | None:
        """The size of each node's cell, with a mean of 1. None for points and even spacing."""
        along = list(self.coordinates.values())[::-1]
        if self.kind == "points" or all(map(is_even, along)):
            return None
        widths = [np.ones(len(a)) if is_even(a) else np.abs(np.gradient(a)) for a in along]
        return functools.reduce(np.multiply.outer, [each / each.mean() for each in widths])


def is_even(axis: np.ndarray) -> bool:
    """Whether positions are evenly spaced, but for the rounding of the file that held them."""
    if len(axis) < 3:
        return True
    counts, axis = np.arange(len(axis)) - (len(axis) - 1) / 2, axis.astype(float)
    step = counts @ axis / (counts @ counts)
    off = np.abs(axis - axis.mean() - step * counts).max()
    if off <= _NEARLY_EVEN * abs(step):
        return True
    return bool(off <= 0.75 * (unit := _last_digit(axis)) and unit <= abs(step) / 2)


def _last_digit(axis: np.ndarray) -> float:
    """What the largest positions were rounded to: a power of ten, or else float32."""
    decade = 10.0 ** np.floor(np.log10(reach := np.abs(axis).max()))
    largest, single = axis[np.abs(axis) >= decade], float(np.spacing(np.float32(min(reach, 1e38))))
    largest = largest if len(largest) > 3 else axis
    for unit in decade / 10.0 ** np.arange(6):
        if np.abs(largest - unit * np.rint(largest / unit)).max() <= min(single, unit / 10):
            return float(unit)
    return single


def same_positions(first: Metadata, second: Metadata) -> bool:
    """Whether two stacks lie at the same places, to the rounding of a text file."""
    a, b = first.coordinates, second.coordinates
    return a.keys() == b.keys() and all(_same_axis(a[name], b[name]) for name in a)


def _same_axis(a: np.ndarray, b: np.ndarray) -> bool:
    if len(a) != len(b) or np.array_equal(a, b):
        return len(a) == len(b)
    steps = np.abs(np.diff(a))
    step = steps.min() if len(a) > 1 else 1e-3 * abs(a[0])
    return bool(np.abs(a - b).max() <= max(ROUNDING * step, 1e-5 * np.ptp(a)))


def is_monotonic(axis: np.ndarray) -> bool:
    return bool((axis[1:] > axis[:-1]).all() or (axis[1:] < axis[:-1]).all())
