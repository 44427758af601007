"""Pairs of modes that carry one oscillation, its phase, and whether a record resolves time."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpu_dr.data.stretches import Stretch
from gpu_dr.flow.spectra import fourier_segments

type Products = Callable[[np.ndarray, np.ndarray], np.ndarray]
_IN_QUADRATURE, _ON_A_RING = 0.5, -0.5
_LAGS, _BEYOND_CHANCE, _FAINT = (1, 2, 3), 4.5, 0.01
_FINER = 8


class ModePair(NamedTuple):
    """Two modes that make a travelling or turning structure.

    Attributes:
        first: The number of one mode, from 1.
        second: That of the other.
        frequency: The peak of their cross spectrum; None unless the record is time-resolved.
        strength: From 0 to 1: how nearly one coordinate is the other a quarter period later; or,
            without time, how nearly the two lie on a ring.

    Examples:
        >>> pair = dr.POD(4).fit(dr.transient_wake(2000)[:500]).pairs()[0]
        >>> pair.first, pair.second, round(pair.frequency, -1)
        (1, 2, 460.0)
    """

    first: int
    second: int
    frequency: float | None
    strength: float


def lagged_pairs(stretches: list[Stretch], lag: int) -> tuple[np.ndarray, np.ndarray]:
    """The kept snapshots that lie `lag` steps apart within a stretch: the earlier, the later."""
    found = []
    for stretch in stretches:
        _, later, earlier = np.intersect1d(stretch.ticks, stretch.ticks + lag, True, True)
        found.append(stretch.rows.start + np.array([earlier, later]))
    earlier, later = np.concatenate(found, axis=1)
    return earlier, later


def resolves_time(products: Products | np.ndarray, stretches: list[Stretch]) -> bool:
    """Whether snapshots say more than chance would of those one to three steps later.

    It takes their coordinates, or a function that gives their inner products. One lag is not
    enough: a wave at a quarter of the sampling rate has no correlation there.
    """
    if isinstance(products, np.ndarray):
        z = products - products.mean(axis=0)
        return resolves_time(lambda a, b: (z[a] * z[b]).sum(axis=1), stretches)
    every = np.arange(stretches[-1].rows.stop)
    energy = products(every, every).mean()
    for lag in _LAGS:
        earlier, later = lagged_pairs(stretches, lag)
        # What two far snapshots of one stretch share is its mean, and no memory.
        shuffled, random = every.copy(), np.random.default_rng(0)
        for stretch in stretches if len(stretches) > 1 else ():
            random.shuffle(shuffled[stretch.rows])
        if len(found := products(earlier, later).astype(float)) > 3:
            found -= products(earlier, shuffled[later]) * (len(stretches) > 1)
            chance = _BEYOND_CHANCE * found.std() / len(found) ** 0.5
            if abs(found.mean()) > max(chance, _FAINT * energy):
                return True
    return False


def mode_pairs(z: np.ndarray, stretches: list[Stretch], has_times: bool) -> list[ModePair]:
    """By their first mode. Each mode joins the partner that suits it best, if any does."""
    z, frequencies = z - z.mean(axis=0), None
    if max(map(len, stretches)) >= 16 and resolves_time(z, stretches):
        frequencies, lines = fourier_segments(z, stretches, _FINER)[:2]
        real, imaginary = (part.reshape(-1, z.shape[1]) for part in (lines.real, lines.imag))
        sizes = np.sqrt((real**2 + imaginary**2).sum(axis=0))
        turning = real.T @ imaginary
        strengths, least = np.abs(turning - turning.T) / np.outer(sizes, sizes), _IN_QUADRATURE
    else:  # on a ring, one square rises as the other falls
        with np.errstate(all="ignore"):
            strengths, least = -np.atleast_2d(np.corrcoef(z.T**2)), -_ON_A_RING
    strengths, pairs = np.triu(np.nan_to_num(strengths), 1), []
    while (strength := float(strengths.max())) >= least:
        both, frequency = list(map(int, divmod(strengths.argmax(), len(strengths)))), None
        if frequencies is not None and has_times:
            cross = (lines[..., both[0]] * lines[..., both[1]].conj()).imag.sum(axis=0)
            frequency = float(frequencies[np.abs(cross).argmax()])
        pairs.append(ModePair(both[0] + 1, both[1] + 1, frequency, min(strength, 1.0)))
        strengths[both] = strengths[:, both] = 0
    return sorted(pairs)


def phase_of(pair: np.ndarray, stretches: list[Stretch]) -> np.ndarray:
    """The angle of two coordinates (n, 2), scaled alike, from 0 to 2π. It rises with time."""
    point = ((pair - pair.mean(axis=0)) / pair.std(axis=0)) @ [1, 1j]
    earlier, later = lagged_pairs(stretches, 1)
    runs_backwards = (point[later] * point[earlier].conj()).imag.sum() < 0
    return np.angle(point.conj() if runs_backwards else point) % (2 * np.pi)
