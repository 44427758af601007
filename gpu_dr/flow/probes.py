"""Time series at a few points of a record, and their spectra."""

from typing import Any

import numpy as np
from scipy.ndimage import binary_erosion

from gpu_dr.backend.arrays import to_host
from gpu_dr.backend.device import select_device
from gpu_dr.data.grid import Grid
from gpu_dr.data.stack import Stack
from gpu_dr.data.stretches import checked_stretches, stretches_of
from gpu_dr.errors import InputError
from gpu_dr.flow.spectra import Spectrum, power_spectrum
from gpu_dr.io.arrays import as_stack
from gpu_dr.ops.snapshots.preparation import without_lost_frames
from gpu_dr.ops.snapshots.spurious import check_outliers
from gpu_dr.ops.snapshots.view import Snapshots, check_not_empty

_DEFAULT_COUNT = 3
_MARGIN = 2  # points
_OFTEN = 0.05  # of the snapshots, beyond twice what a typical point lacks


def probe_spectrum(
    stack: Any,
    probes: Any,
    block_size: int | None = None,
    *,
    outliers: str = "auto",
    device: str = "auto",
    memory_limit: float | None = None,
) -> Spectrum:
    """The power spectrum of each component at a few points. Gaps are filled as for `POD`.

    Args:
        stack: The snapshots, with their `dt`.
        probes: Positions (x, y) or (x, y, z), of which the nearest nodes are taken; or column
            numbers for plain rows.
        block_size: The snapshots in each of Welch's segments. By default 128 to 512.
        outliers: As for `statistics`, and so are `device` and `memory_limit`.

    Returns:
        A `Spectrum` whose density is `(frequencies, probes, components)`.

    Raises:
        InputError: If a probe lies outside the data, or the record has no even `dt`.

    Examples:
        >>> frequencies, density = dr.probe_spectrum(dr.transient_wake(2000)[:500], [(0.02, 0)])
        >>> round(float(frequencies[density[:, 0, 1].argmax()]) / 20) * 20
        440
    """
    stack, chosen = as_stack(stack), select_device(device, memory_limit)
    check_not_empty(stack)
    check_outliers(outliers)
    points = nearest_points(probes, grid := Grid.or_line(stack.metadata, stack.shape[1:]))
    checked_stretches(stack.metadata, len(stack), np.empty(0, int), "A spectrum")

    def read(kept: Stack, _: np.ndarray) -> np.ndarray:
        data = Snapshots(kept, chosen, outliers=outliers, drops_lost=True)
        series = series_at(points, grid, data)
        data.report_repairs()
        if data.space.left_out is not None:
            series[:, data.space.left_out.reshape(-1, grid.size)[:, points].T] = np.nan
        return series

    series, lost = without_lost_frames(read, stack)
    return power_spectrum(series, stretches_of(stack.metadata, len(stack), lost), block_size)


def nearest_points(probes: Any, grid: Grid) -> list[int]:
    """Nodes from positions; for plain rows, from column numbers."""
    width = len(grid.coordinates)
    try:
        places = np.array(probes, np.float64)
    except (TypeError, ValueError):
        places = np.empty(0)
    if width == 1 and places.size == len(np.atleast_1d(places)):
        places = places.reshape(-1, 1)
    if places.ndim != 2 or places.shape[1] != width or not len(places):
        form = ("column numbers", "pairs (x, y)", "positions (x, y, z)")[width - 1]
        raise InputError(f"probes must be a list of {form}, not {probes!r}.")
    return [grid.nearest(place, "A probe") for place in places]


def suspect_points(data: Snapshots) -> np.ndarray:
    """True where values were often filled in, or where the median test keeps failing."""
    suspect, screen = np.zeros(data.space.shape, bool), data.space.screen
    if data.survey is not None:
        missing = (data.n - data.survey.counts).reshape(suspect.shape)
        suspect |= missing > _OFTEN * data.n + 2 * np.median(missing)
    if screen is not None and screen.spared is not None:
        suspect |= screen.spared.reshape(suspect.shape[1:])
    return suspect


def liveliest_points(energy: np.ndarray, suspect: np.ndarray, grid: Grid) -> list[int]:
    """The points with most of `energy`, a snapshot's worth, that lie well apart.

    PIV is least reliable at the edges of the field and around suspect points, so those are passed
    over wherever others are left.
    """
    left = np.nan_to_num(energy, nan=-1).reshape(-1, grid.size).sum(axis=0)
    sound = ~suspect.reshape(-1, *grid.shape).any(axis=0)
    places = np.indices(grid.shape).reshape(len(grid.shape), -1).T
    if grid.kind == "points":
        places = grid.positions()
    elif not grid.is_line:
        sound = binary_erosion(sound, np.ones((3,) * sound.ndim), iterations=_MARGIN)
    if (left[sound.ravel()] > 0).any():
        left[~sound.ravel()] = -1
    reach, points = np.ptp(places, axis=0).max() / 6, list[int]()
    while len(points) < _DEFAULT_COUNT and (left.max() > 0 or not points):
        points.append(int(left.argmax()))
        left[np.abs(places - places[points[-1]]).max(axis=1) <= reach] = -1
    return points


def series_at(points: list[int], grid: Grid, data: Snapshots) -> np.ndarray:
    """Each component at each point, less the reference: (n, points, components)."""
    size = grid.size
    columns = np.add.outer(points, np.arange(0, data.p, size)).ravel()
    weights = np.ones(len(columns)) if data.space.weights is None else data.space.weights[columns]
    picks = np.zeros((len(columns), data.p), data.dtype)
    picks[np.arange(len(columns)), columns] = 1 / np.where(weights > 0, weights, np.inf)
    return to_host(data.products(picks)).T.reshape(data.n, len(points), -1).copy()
