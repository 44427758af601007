"""The points at which time series are compared."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.ndimage import binary_erosion

from gpu_dr.backend.arrays import to_host
from gpu_dr.data.metadata import Metadata
from gpu_dr.data.stack import Stack
from gpu_dr.errors import InputError
from gpu_dr.ops.snapshots.view import Snapshots

_DEFAULT_COUNT = 3
_MARGIN = 2  # points
_OFTEN = 0.05  # of the snapshots, beyond twice what a typical point lacks


@dataclass(frozen=True)
class Plane:
    """The last two axes of a snapshot, with x and y. Plain rows are one line of points."""

    x: np.ndarray
    y: np.ndarray

    @classmethod
    def of(cls, shape: tuple[int, ...], metadata: Metadata) -> "Plane":
        if metadata.kind == "rows" or len(shape) < 2:
            return cls(np.arange(np.prod(shape)), np.zeros(1))
        x, y = metadata.x, metadata.y
        return cls(
            np.arange(shape[-1]) if x is None else x, np.arange(shape[-2]) if y is None else y
        )

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.y), len(self.x)

    @property
    def is_line(self) -> bool:
        return min(self.shape) == 1

    def position(self, point: int) -> tuple[float, float]:
        row, column = divmod(point, len(self.x))
        return float(self.x[column]), float(self.y[row])


def nearest_points(probes: Any, stack: Stack) -> list[int]:
    """Places in the plane, from pairs (x, y); for plain rows, from column numbers."""
    plane = Plane.of(stack.shape[1:], stack.metadata)
    form = "column numbers" if len(plane.y) == 1 else "pairs (x, y)"
    try:
        places = np.array(probes, np.float64)
    except (TypeError, ValueError):
        places = np.empty(0)
    if len(plane.y) == 1 and places.size == len(np.atleast_1d(places)):
        places = np.column_stack([places.ravel(), np.full(places.size, plane.y[0])])
    if places.ndim != 2 or places.shape[1] != 2 or not len(places):
        raise InputError(f"probes must be a list of {form}, not {probes!r}.")
    for name, values, axis in zip("xy", places.T, (plane.x, plane.y), strict=True):
        slack = np.ptp(axis) / (2 * len(axis))
        if not ((values >= axis.min() - slack) & (values <= axis.max() + slack)).all():
            raise InputError(
                f"A probe lies outside the data, whose {name} runs from {axis.min():g} to "
                f"{axis.max():g}. Give {form} in those units."
            )
    return [
        int(np.abs(plane.y - y).argmin() * len(plane.x) + np.abs(plane.x - x).argmin())
        for x, y in places
    ]


def suspect_points(data: Snapshots) -> np.ndarray:
    """True where values were often filled in, or where the median test keeps failing."""
    suspect, screen = np.zeros(data.space.shape, bool), data.space.screen
    if data.survey is not None:
        missing = (data.n - data.survey.counts).reshape(suspect.shape)
        suspect |= missing > _OFTEN * data.n + 2 * np.median(missing)
    if screen is not None and screen.spared is not None:
        suspect |= screen.spared.reshape(suspect.shape[1:])
    return suspect


def liveliest_points(energy: np.ndarray, suspect: np.ndarray, plane: Plane) -> list[int]:
    """The points with most of `energy`, a snapshot's worth, that lie well apart.

    PIV is least reliable at the edges of the field and around suspect points, so those are passed
    over wherever others are left.
    """
    left = np.nan_to_num(energy, nan=-1).reshape(-1, *plane.shape).sum(axis=0)
    sound = ~suspect.reshape(-1, *plane.shape).any(axis=0)
    if not plane.is_line:
        sound = binary_erosion(sound, np.ones((3, 3)), iterations=_MARGIN)
    if (left[sound] > 0).any():
        left[~sound] = -1
    reach, points = max(plane.shape) // 6, list[int]()
    while len(points) < _DEFAULT_COUNT and (left.max() > 0 or not points):
        points.append(int(left.argmax()))
        near = (slice(max(0, i - reach), i + reach + 1) for i in divmod(points[-1], len(plane.x)))
        left[tuple(near)] = -1
    return points


def series_at(points: list[int], plane: Plane, data: Snapshots) -> np.ndarray:
    """Each component at each point, less the reference: (n, points, components)."""
    size = len(plane.x) * len(plane.y)
    columns = np.add.outer(points, np.arange(0, data.p, size)).ravel()
    weights = np.ones(len(columns)) if data.space.weights is None else data.space.weights[columns]
    picks = np.zeros((len(columns), data.p), data.dtype)
    picks[np.arange(len(columns)), columns] = 1 / np.where(weights > 0, weights, np.inf)
    return to_host(data.products(picks)).T.reshape(data.n, len(points), -1).copy()
