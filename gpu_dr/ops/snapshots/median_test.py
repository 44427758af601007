"""The normalised median test of Westerweel and Scarano (2005), on planes and volumes.

A vector is compared with the median of the valid vectors around it, 8 or 26, and the difference
is measured in their own median distance from that median. Medians come from a fixed network of
minima and maxima, so the same array code is fast on either device.
"""

import functools
import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpu_dr.backend.arrays import (
    Array,
    array_module,
    is_on_gpu,
    to_device_of,
    to_host,
    working_dtype,
)
from gpu_dr.backend.threads import spans

_FEWEST_NEIGHBOURS = 3  # as in a corner
_FAR_BEYOND = 3
_IN_CACHE = 2**18  # values, of all neighbours together
_ON_GPU = 2**26


class LocalMedians(NamedTuple):
    """For each component of each vector, (m, c, *grid). Both are 0 where there is no test."""

    residual: Array  # from the neighbours' median
    spread: Array  # the neighbours' median distance from that

    def fails(self, threshold: float, floor: np.ndarray) -> Array:
        """(m, *grid). Each component's `floor` is added to its spread, and stands for noise."""
        floor = to_device_of(self.spread, floor, self.spread.dtype)
        with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
            ratios = self.residual / (
                self.spread + floor.reshape(-1, *[1] * (self.spread.ndim - 2))
            )
            ratios *= ratios
            # A component that does not vary gives 0 / 0, and has no say.
            return array_module(ratios).fmax(ratios, 0).sum(axis=1) > threshold**2


def local_medians(fields: Array) -> LocalMedians:
    """Of (m, c, *grid). A vector with a component that is not finite is nobody's neighbour."""
    xp, row = array_module(fields), _OneRow(fields.shape)
    values = row.laid_out(fields, np.nan, working_dtype(fields.dtype))
    absent = ~xp.isfinite(values).all(axis=0)
    xp.copyto(values, values.dtype.type(0), where=absent)
    results = xp.zeros((2, *values.shape), values.dtype)
    at_once = max(_IN_CACHE // 8, min(_ON_GPU, values.size)) if is_on_gpu(fields) else _IN_CACHE
    for span in spans(row.length, at_once // (len(values) * len(row.offsets))):
        here, *around = (
            slice(row.rim + span.start + o, row.rim + span.stop + o) for o in (0, *row.offsets)
        )
        with np.errstate(over="ignore", invalid="ignore"):
            _of_span(results[:, :, here], values, absent, here, around)
    return LocalMedians(*map(row.on_grid, results))


def typical_spread(found: Sequence[LocalMedians]) -> np.ndarray:
    """The median for each component, over the places where the neighbours differ at all."""
    spreads = [to_host(each.spread).swapaxes(0, 1) for each in found]
    varying = (
        np.concatenate([part[part > 0] for part in one]) for one in zip(*spreads, strict=True)
    )
    return np.array([np.median(values) if len(values) else 0 for values in varying], np.float64)


def stand_alone(fields: Array, found: LocalMedians, failed: Array) -> Array:
    """(m, *grid): the failures that lie far beyond each of their neighbours that passed.

    The corner of a sharp front and the rim of a turbulent patch fail too, but have company.
    """
    xp, row = array_module(fields), _OneRow(fields.shape)
    marks = row.laid_out(failed[:, None], False, bool)[0]
    places = xp.flatnonzero(marks)
    values = row.laid_out(fields, np.nan, found.residual.dtype)
    residuals = row.laid_out(found.residual, 0, values.dtype)[:, places].astype(np.float64)
    centres, reach = values[:, places] - residuals, xp.zeros(len(places))
    values[:, places] = np.nan
    for offset in row.offsets:
        reach = xp.fmax(reach, ((values[:, places + offset] - centres) ** 2).sum(axis=0))
    marks[places] = (residuals**2).sum(axis=0) > _FAR_BEYOND**2 * reach
    return row.on_grid(marks[None])[:, 0]


class _OneRow:
    """All snapshots of a component in one row, with gaps between lines and at both ends.

    Each neighbour then lies a fixed number of places away.
    """

    def __init__(self, shape: tuple[int, ...]) -> None:
        m, _, *self.grid = shape
        self.padded = (m, *(size + 1 for size in self.grid))
        steps = [math.prod(self.padded[axis + 2 :]) for axis in range(len(self.grid))]
        moves = itertools.product((-1, 0, 1), repeat=len(self.grid))
        self.offsets = [int(np.dot(move, steps)) for move in moves if any(move)]
        self.rim, self.length = self.offsets[-1], math.prod(self.padded)

    def laid_out(self, fields: Array, gap: float, dtype: Any) -> Array:
        rows = array_module(fields).full((fields.shape[1], self.length + 2 * self.rim), gap, dtype)
        self.on_grid(rows)[...] = fields
        return rows

    def on_grid(self, rows: Array) -> Array:
        """A view, as (m, c, *grid)."""
        fields = rows[:, self.rim : -self.rim].reshape(-1, *self.padded).swapaxes(0, 1)
        return fields[:, :, *map(slice, self.grid)]


def _of_span(out: Array, values: Array, absent: Array, here: slice, around: list[slice]) -> None:
    """Absent neighbours count as very high and very low in turn, which leaves the median alone."""
    xp, real = array_module(values), values.dtype.type
    n_absent, fills = xp.zeros(here.stop - here.start, np.int8), []
    for place in around:
        n_absent += (missing := absent[place].view(np.int8))
        fills.append((missing * (2 * (n_absent & 1) - 1)) * real(np.finfo(real).max / 2))
    upper_share = (1 - (n_absent & 1)) * real(0.5)

    def median(terms: Iterable[Array]) -> Array:
        lower, upper = _middle_pair([term + fill for term, fill in zip(terms, fills, strict=True)])
        return lower + (upper - lower) * upper_share

    centre = median(values[:, place] for place in around)
    spread = median(xp.abs(values[:, place] - centre) for place in around)
    tested = ~absent[here] & (n_absent <= len(around) - _FEWEST_NEIGHBOURS)
    xp.copyto(out[0], values[:, here] - centre, where=tested)
    xp.copyto(out[1], spread, where=tested)


def _middle_pair(terms: list[Array]) -> tuple[Array, Array]:
    """The two middle values of an even number, at each place."""
    xp, half = array_module(terms[0]), len(terms) // 2
    first, second = terms[:half], terms[half:]
    for some in (first, second):
        for i, j in _sorting_network(half):
            some[i], some[j] = xp.minimum(some[i], some[j]), xp.maximum(some[i], some[j])
    # Pairing one half with the reverse of the other splits all values into low and high ones.
    lows, highs = (map(extreme, first, second[::-1]) for extreme in (xp.minimum, xp.maximum))
    return functools.reduce(xp.maximum, lows), functools.reduce(xp.minimum, highs)


@functools.cache
def _sorting_network(n: int) -> list[tuple[int, int]]:
    """The pairs that Batcher's odd-even merge sort compares."""
    pairs = []
    for run in (2**power for power in range((n - 1).bit_length())):
        for gap in (run >> shift for shift in range(run.bit_length())):
            for start in range(gap % run, n - gap, 2 * gap):
                near = range(start, min(start + gap, n - gap))
                pairs += [(i, i + gap) for i in near if i // (2 * run) == (i + gap) // (2 * run)]
    return pairs
