"""A generated cylinder wake whose free stream slows down, as in Mendez (2023)."""

import numpy as np
from scipy.ndimage import gaussian_filter, gaussian_filter1d

from gpu_dr.backend.threads import spans
from gpu_dr.data.metadata import Metadata
from gpu_dr.data.source import ArraySource
from gpu_dr.data.stack import Stack

DIAMETER = 0.005  # m
STROUHAL = 0.19
SPEEDS = (12.0, 8.0)  # m/s, at the start and at the end
_RATE = 3000.0  # Hz
_GRID = (30, 71)
_EDDIES = 48


def free_stream(n_snapshots: int) -> np.ndarray:
    """The speed of `transient_wake`'s stream: steady, falling smoothly, then steady again.

    Args:
        n_snapshots: The length of the record.

    Returns:
        A speed in m/s for each snapshot.

    Examples:
        >>> dr.free_stream(100)[[0, -1]].round().tolist()
        [12.0, 8.0]
    """
    ramp = np.clip((np.linspace(0, 1, n_snapshots) - 0.25) / 0.5, 0, 1)
    return SPEEDS[0] + (SPEEDS[1] - SPEEDS[0]) * ramp**2 * (3 - 2 * ramp)


def transient_wake(
    n_snapshots: int = 13_200, *, noise: float = 0.15, turbulence: float = 0.03, seed: int = 0
) -> Stack:
    """Fields (n_snapshots, 2, 30, 71) in m/s: a vortex street, random eddies and white noise.

    Args:
        n_snapshots: The length of the record, at 3 kHz.
        noise: The measurement noise in m/s.
        turbulence: The eddies' velocity as a share of the free stream.
        seed: Of the eddies and the noise.

    Returns:
        A lazy `Stack`, with its grid and `dt`.

    Examples:
        >>> dr.transient_wake(100).shape
        (100, 2, 30, 71)
    """
    random = np.random.default_rng(seed)
    y, x = np.linspace(-3, 3, _GRID[0]), np.linspace(0.5, 14.5, _GRID[1])
    speed = free_stream(n_snapshots)
    phase = 2 * np.pi * np.cumsum(STROUHAL * speed / DIAMETER) / _RATE
    patterns, signals = [_mean_flow(x, y)], [np.ones(n_snapshots)]
    for harmonic, strength in enumerate((0.45, 0.08, 0.025), start=1):
        wave = strength * _street(x, y, harmonic)
        patterns += [_velocity(wave.real, x, y), _velocity(wave.imag, x, y)]
        signals += [np.cos(harmonic * phase), np.sin(harmonic * phase)]
    shares = 1 / np.sqrt(np.arange(1, _EDDIES + 1))
    for share in turbulence * shares / np.linalg.norm(shares):
        eddy = _velocity(gaussian_filter(random.standard_normal(_GRID), 3) * _envelope(x, y), x, y)
        signal = gaussian_filter1d(random.standard_normal(n_snapshots), 3)
        patterns.append(eddy / eddy.std())
        signals.append(share * signal / np.sqrt(np.mean(signal**2)))
    basis = np.array(patterns, np.float32).reshape(len(patterns), -1)
    fields = (np.array(signals) * speed).T.astype(np.float32) @ basis
    for frames in spans(n_snapshots, 256):
        fields[frames] += noise * random.standard_normal(fields[frames].shape, np.float32)
    metadata = Metadata(
        "fields", x * DIAMETER, y * DIAMETER, 1 / _RATE, ("u", "v"), units="m/s", length_units="m"
    )
    return Stack(ArraySource(fields.reshape(n_snapshots, 2, *_GRID)), metadata)


def _envelope(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The wake widens and fades downstream. Lengths are in diameters."""
    width = 0.7 + 0.07 * x
    return (1 - np.exp(-(x**2) / 3)) * np.exp(-x / 20 - (y[:, None] / width) ** 2 / 2)


def _street(x: np.ndarray, y: np.ndarray, harmonic: int) -> np.ndarray:
    """A travelling stream function: even about the axis for odd harmonics, and odd for even."""
    wavenumber = 2 * np.pi * STROUHAL / 0.85
    parity = 1.0 if harmonic % 2 else y[:, None]
    return parity * _envelope(x, y) * np.exp(1j * harmonic * wavenumber * x)


def _mean_flow(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    u = 1 - 1.2 / np.sqrt(1 + x) * np.exp(-((y[:, None] / (0.6 + 0.06 * x)) ** 2))
    return np.stack([u, np.zeros_like(u)])


def _velocity(stream: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    along_y, along_x = np.gradient(stream, y, x)
    return np.stack([along_y, -along_x])
