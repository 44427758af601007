"""The library as padded arrays on a device, with the runs along the first axis."""

from dataclasses import dataclass, replace

import numpy as np

from gpu_dr.backend.arrays import Array
from gpu_dr.backend.device import Device
from gpu_dr.backend.threads import spans
from gpu_dr.regimes.broadband import Broadband, covariance
from gpu_dr.regimes.library import Run, level_and_spreads
from gpu_dr.regimes.queries import Samples
from gpu_dr.regimes.replicas import Replicas
from gpu_dr.regimes.tones import Tones, energy_of
from gpu_dr.regimes.whiteness import N_SHAPES

_ONE_BLOCK, _BLOCK = 160, 64  # samples
_MODEL_ERROR = 0.03  # of the fluctuation: no flow repeats its training record exactly
_SMALLEST_ERROR = 1e-4  # of the spread
_CORRELATED_SHARE = 0.02  # a weaker broadband part counts as white noise


def block_length(m: int) -> int:
    """A long query counts as independent blocks, so that the cost stays linear."""
    return m if m <= _ONE_BLOCK else _BLOCK


@dataclass(frozen=True)
class Seen:
    """Every run as the sensors of a batch see it, `(runs, batch, m, ...)`."""

    mean: Array
    waves: Array  # (..., n_tones) complex
    variances: Array  # along the axes into which `rotate` turns the samples
    valid: Array  # of those axes
    axes: list[tuple[int, slice, Array]]  # a run, a block of samples, and its eigenvectors

    def of_run(self, run: int, rows: Array) -> "Seen":
        """Only what turns some queries' samples, with a first axis of 1 for the runs."""
        axes = [(0, block, vectors[rows]) for number, block, vectors in self.axes if number == run]
        return replace(self, axes=axes)

    def rotate(self, columns: Array, back: bool = False) -> Array:
        """Make the broadband part of `(runs, batch, m, n)` uncorrelated, in place."""
        for run, block, vectors in self.axes:
            turn = vectors if back else vectors.swapaxes(-1, -2)
            columns[run, :, block] = turn @ columns[run, :, block]
        return columns


class Templates:
    """With `free`, the tones give up their amplitudes and phases and join the broadband part."""

    def __init__(self, runs: list[Run], free: bool, device: Device) -> None:
        self.xp, self.runs = device.xp, runs
        self.level, spreads = level_and_spreads(runs)
        self.tones = [Tones.silent(len(run.modes)) if free else run.tones for run in runs]
        self.broadband: list[Broadband] = [run.whole if free else run.rest for run in runs]
        self.n_bases = max(len(tones.bases) for tones in self.tones)
        self.n_tones = max(len(tones.orders) for tones in self.tones)
        n_patterns = [part.patterns.shape[1] for part in self.broadband]
        n_points = len(runs[0].mean)
        per_point = 8 * (len(runs) * (self.n_tones + 4 + N_SHAPES) + sum(n_patterns))
        per_point += 4 * sum(len(run.modes) for run in runs)
        device.require(per_point * n_points, "The regime library", "keep fewer modes or points")

        means, white = np.empty((2, len(runs), n_points))
        waves = np.zeros((len(runs), n_points, self.n_tones), np.complex64)
        shapes = np.zeros((len(runs), n_points, N_SHAPES))
        orders = np.zeros((len(runs), self.n_tones, self.n_bases), np.float32)
        bases = np.zeros((len(runs), self.n_bases))
        self.correlated: dict[int, tuple[Array, float, Array, float]] = {}
        self.replicas: dict[int, Replicas] = {}
        self.fastest = 0.0  # the highest angular frequency at which some run holds real energy
        self.white = []  # on the host, without the broadband part
        for number, run in enumerate(runs):
            tones, part = self.tones[number], self.broadband[number]
            n_tones, n_bases = tones.orders.shape
            means[number] = np.nan_to_num(run.mean) + tones.centre @ run.modes - self.level
            waves[number, :, :n_tones] = run.modes.T @ tones.amplitudes.T.astype(np.complex64)
            shapes[number, :, : len(run.modes)] = run.modes[:N_SHAPES].T
            orders[number, :n_tones, :n_bases], bases[number, :n_bases] = tones.orders, tones.bases
            if n_tones:
                squares = (np.abs(tones.orders) @ tones.bases) ** 2
                typical = np.average(squares, weights=energy_of(tones.amplitudes)) ** 0.5
                self.fastest = max(self.fastest, typical)
            error = _MODEL_ERROR**2 * (run.variance + run.variance.mean()) / 2
            self.white.append(run.leftover + error + (_SMALLEST_ERROR * spreads[number]) ** 2)
            white[number] = self.white[-1]
            unit = float(spreads[number])  # or products of patterns could leave float32's range
            patterns = run.modes.T @ (part.patterns / unit).astype(np.complex64)
            if part.energy > _CORRELATED_SHARE * run.variance.sum():
                table = device.put(part.correlation, np.complex64)
                self.correlated[number] = device.put(patterns), unit, table, part.tick
                if len(run.history):
                    history, modes = _history(run, free), np.ascontiguousarray(run.modes.T)
                    self.replicas[number] = Replicas(device.put(history), device.put(modes), run.dt)
            else:
                white[number] += unit**2 * (np.abs(patterns) ** 2).sum(1, dtype=float)
        self.n_patterns = max((n_patterns[number] for number in self.correlated), default=0)
        self.means, self.whites, self.waves = map(device.put, (means, white, waves))
        self.steps = device.put(np.array([run.steps for run in runs]))
        self.noises = device.put(np.array([run.noise for run in runs]))
        self.noise_levels = device.put(
            [np.median(run.noise[np.isfinite(run.mean)]) for run in runs]
        )
        self.shapes = device.put(shapes)  # the leading modes
        self.patterns = device.put(np.array(list(map(_strongest_pattern, runs))), np.float32)
        self.orders, self.bases, self.spreads = map(device.put, (orders, bases, spreads))
        self.fluctuations = device.put([run.variance.mean() for run in runs])
        self.is_white = device.put([n not in self.correlated for n in range(len(runs))])

    def seen_by(self, samples: Samples) -> Seen:
        xp, sensors = self.xp, samples.sensors
        # A missing sample gets a negative variance, by which its axis is known after rotation.
        white = self.whites.take(sensors, axis=1)
        if samples.repeats is not None and self.correlated:
            # A record cannot say how alike two readings within one of its steps are.
            repeated = (samples.repeats > 0) * ~self.is_white[:, None, None]
            white += 2 * self.steps.take(sensors, axis=1) * repeated
        variances = xp.where(samples.valid, white, -white)
        axes = []
        for run, (patterns, unit, table, tick) in self.correlated.items():
            for block in spans(sensors.shape[1], block_length(sensors.shape[1])):
                local = patterns.take(sensors[:, block], axis=0) * samples.valid[:, block, None]
                matrix = unit**2 * covariance(table, tick, samples.times[:, block], local)
                matrix += variances[run, :, block, None] * xp.eye(matrix.shape[-1])
                variances[run, :, block], vectors = xp.linalg.eigh(matrix)
                axes.append((run, block, vectors))
        mean, waves = self.means.take(sensors, axis=1), self.waves.take(sensors, axis=1)
        return Seen(mean, waves, xp.abs(variances), variances > 0, axes)

    def advance(self, waves: Array, angles: Array) -> tuple[Array, Array]:
        """The tones' real and imaginary parts at `(runs, batch, m, n_bases)` angles."""
        xp = self.xp
        # Within one turn float32 is exact enough, and its sines are ten times as fast.
        within_turn = (angles - 2 * np.pi * xp.rint(angles / (2 * np.pi))).astype(np.float32)
        phases = within_turn @ self.orders.swapaxes(1, 2)[:, None]
        cos, sin = xp.cos(phases), xp.sin(phases)
        return waves.real * cos - waves.imag * sin, waves.real * sin + waves.imag * cos


def _strongest_pattern(run: Run) -> np.ndarray:
    """Its real and imaginary parts in the leading modes, at unit length."""
    patterns, found = run.whole.patterns[:N_SHAPES], np.zeros(N_SHAPES, complex)
    if patterns.any():
        lengths = np.linalg.norm(patterns, axis=0)
        found[: len(patterns)] = patterns[:, lengths.argmax()] / lengths.max()
    return np.array([found.real, found.imag])


def _history(run: Run, with_tones: bool) -> np.ndarray:
    if not with_tones:
        return run.history
    times = (np.arange(len(run.history)) - (run.n_snapshots - 1) / 2) * run.dt
    return (run.history + run.tones.at(np.outer(times, run.tones.bases))).astype(np.float32)
