"""Two simulated wind-tunnel rigs: pressure taps in Pa, with turbulence and tones that wander.

Each has three regimes to learn. Of the others, `buffet` and `burst` have a new tone, `loud` has a
known one at over twice its amplitude, and `midway` lies between two known regimes.
"""

from dataclasses import dataclass

import numpy as np
from scipy import signal

KNOWN = ("attached", "bubble", "stall")
DT = 1e-3


def red_noise(rng, shape, steps):
    """Of unit variance along the first axis, which it forgets in so many steps."""
    memory, settling = np.exp(-1 / steps), int(8 * steps)
    kicks = rng.normal(size=(shape[0] + settling, *shape[1:]))
    return signal.lfilter([(1 - memory**2) ** 0.5], [1, -memory], kicks, axis=0)[settling:]


@dataclass(frozen=True)
class Aerofoil:
    """Eight taps along a chord. The tone's frequency and amplitude wander by these shares."""

    jitter: float = 0.03
    modulation: float = 0.25
    taps = (1, 4, 6)
    regimes = {  # noqa: RUF012 - suction, plateau; tone in Hz and Pa; turbulence in Pa and ms
        "attached": (600, 0, 90, 3, 4, 4),
        "bubble": (560, 40, 42, 20, 8, 8),
        "stall": (300, 150, 18, 35, 25, 20),
        "buffet": (560, 40, 60, 20, 8, 8),
        "burst": (600, 0, 55, 15, 10, 6),
        "loud": (560, 40, 42, 45, 8, 8),
        "midway": (430, 95, 29, 27, 16, 13),
    }

    def record(self, regime, n, rng):
        suction, plateau, frequency, amplitude, turbulence, memory = self.regimes[regime]
        chord, period = np.linspace(0.05, 0.9, 8), 1 / (frequency * DT)
        rate = 1 + self.jitter * red_noise(rng, (n, 1), 5 * period)
        angle = 2 * np.pi * (rng.random() + rate.cumsum(0) / period) - 4 * chord
        envelope = amplitude * (1 + self.modulation * red_noise(rng, (n, 1), 4 * period))
        tone = envelope * (0.4 + chord) * (np.cos(angle) + np.cos(2 * angle + 1) / 4)
        mixing = np.linalg.cholesky(np.exp(-np.abs(np.subtract.outer(chord, chord)) / 0.3))
        eddies = turbulence * red_noise(rng, (n, 8), memory) @ mixing.T
        return rng.normal(tone + eddies - suction * np.exp(-3 * chord) - plateau, 1)


class Diffuser:
    """Six taps of unequal noise behind a coarse converter, with a saw-toothed tone whose phase
    diffuses, and gusts of turbulence that travel downstream."""

    taps = (0, 2, 5)
    regimes = {  # noqa: RUF012 - recovery, its length; tone in Hz and Pa; turbulence in Pa and Hz
        "attached": (420, 0.35, 110, 5, 5, 160),
        "bubble": (380, 0.50, 50, 22, 9, 90),
        "stall": (210, 0.90, 23, 38, 22, 45),
        "buffet": (380, 0.50, 72, 22, 9, 90),
        "burst": (420, 0.35, 64, 16, 9, 130),
        "loud": (380, 0.50, 50, 50, 9, 90),
        "midway": (295, 0.70, 35, 30, 15, 65),
    }

    def record(self, regime, n, rng):
        recovery, length, frequency, amplitude, turbulence, cutoff = self.regimes[regime]
        place, turn = np.linspace(0.1, 1, 6), 2 * np.pi * frequency * DT
        angle = rng.normal(turn, 0.08 * turn**0.5, (n, 1)).cumsum(0) + 7 * rng.random() - 3 * place
        envelope = amplitude * np.exp(0.15 * red_noise(rng, (n, 1), 20 / turn))
        tone = envelope * np.sin(0.6 + 2 * place) * np.sin(angle + 0.6 * np.sin(angle))
        shaped = signal.lfilter(*signal.butter(2, cutoff, fs=1 / DT), rng.normal(size=(7, n + 99)))
        shaped *= np.exp(0.25 * red_noise(rng, (n + 99,), 30)) / shaped.std()
        carried = np.column_stack([shaped[6, 99 - 2 * k : 99 - 2 * k + n] for k in range(6)])
        eddies = turbulence * (0.75 * carried + 0.6 * shaped[:6, 99:].T)
        mean = recovery * (1 - np.exp(-place / length)) - 500
        return np.rint(2 * rng.normal(mean + tone + eddies, [0.5, 1, 3, 1, 0.5, 2])) / 2


RIGS = {"steady aerofoil": Aerofoil(0, 0), "aerofoil": Aerofoil(), "diffuser": Diffuser()}


def training(rig, rng, n=4000):
    return {regime: rig.record(regime, n, rng) for regime in KNOWN}


def queries(rig, regime, count, m, rng, zeros=0, span=150):
    """`(count, m)` times, taps and values, with each tap's zero off by up to `zeros`."""
    series = rig.record(regime, 20_000, rng)
    rows = rng.integers(len(series) - span, size=(count, 1)) + rng.integers(span, size=(count, m))
    taps = rng.choice(rig.taps, (count, m))
    shifts = rng.uniform(-zeros, zeros, (count, series.shape[1]))
    return rows * DT, taps, series[rows, taps] + np.take_along_axis(shifts, taps, 1)
