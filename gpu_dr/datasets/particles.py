"""Particle images under moving light and reflections, with the ideal frames beside them.

The kind of sequence is that of Mendez et al. (2017): two triangles of light that sweep and
flicker, two reflection lines with flare that saturate at times, and camera noise.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpu_dr.backend.arrays import to_host, working_dtype
from gpu_dr.backend.device import select_device
from gpu_dr.data.metadata import Metadata
from gpu_dr.data.passes import Part, frame_parts, map_reduce
from gpu_dr.data.source import ComputedSource
from gpu_dr.data.stack import Stack
from gpu_dr.errors import InputError
from gpu_dr.io.arrays import as_stack

Window = tuple[slice, slice]
_Draw = Callable[[int, int], np.ndarray]  # a frame and its pulse give 8-bit levels, as floats
_POINTS_AT_ONCE = 2**23
_DARK_LEVEL = 12.0
_B_LASER = 0.75  # strength of the second pulse beside the first
_MARGIN = 10  # pixels of seeding outside the frame, so that particles also enter it


@dataclass(frozen=True)
class ParticleSequence:
    """Generated particle images under moving light. They are lazy, so they may be of any length.

    Args:
        n_frames: How many snapshots.
        size: Rows and columns.
        seed: Of everything that is random.
        density: In particles a pixel.
        diameter: In pixels, at 1/e² of the peak.
        noise: In 8-bit grey levels.
        bits: 12 or 16 scales every level, and gives uint16.
        pairs: Whether a snapshot is two frames a `displacement` apart. The second laser is weaker.
        shuffle: Whether the light changes in random order.

    Attributes:
        images: What the camera records.
        ideal: The particles alone.
        background: All other light.

    Examples:
        >>> frames = dr.ParticleSequence(20, (64, 64))
        >>> frames.images.shape, frames.images.dtype.name
        ((20, 64, 64), 'uint8')
    """

    n_frames: int = 100
    size: tuple[int, int] = (1024, 1024)
    seed: int = 0
    density: float = 0.02
    diameter: float = 3.0
    noise: float = 1.5
    bits: int = 8
    pairs: bool = False
    shuffle: bool = True

    def __post_init__(self) -> None:
        if not 1 <= self.bits <= 16:
            raise InputError(f"bits must be from 1 to 16, not {self.bits!r}.")
        if min(self.n_frames, *self.size, self.diameter) <= 0 or min(self.density, self.noise) < 0:
            raise InputError(
                "n_frames, size and diameter must be positive, and density and noise not negative."
            )

    @property
    def images(self) -> Stack:
        """What the camera records."""
        return self._stack(self._recorded, self._dtype)

    @property
    def ideal(self) -> Stack:
        """The particles alone."""
        return self._stack(self._ideal, self._dtype)

    @property
    def background(self) -> Stack:
        """All light but the particles', as floats that neither saturate nor hold noise."""
        return self._stack(self._background, np.float32)

    def displacement(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Pixels moved along columns and rows from frame A to B, by a particle midway at x, y."""
        height, width = self.size
        return 3.3 + np.sin(2 * np.pi * y / height), -1.6 + 0.7 * np.cos(2 * np.pi * x / width)

    @functools.cached_property
    def reflections(self) -> tuple[float, float]:
        """The row of the horizontal reflection and the column of the vertical one."""
        row, column = self._random(0).uniform((0.65, 0.25), (0.8, 0.4)) * self.size
        return float(row), float(column)

    @property
    def windows(self) -> dict[str, Window]:
        """Squares on one reflection (W1), far from both (W2), and where they cross (W3)."""
        row, column = self.reflections
        height, width = self.size
        half = min(32, min(self.size) // 8)
        centres = {
            "W1": (0.3 * height, column),
            "W2": (0.3 * height, 0.75 * width),
            "W3": (row, column),
        }
        return {
            name: (slice(int(y) - half, int(y) + half), slice(int(x) - half, int(x) + half))
            for name, (y, x) in centres.items()
        }

    def _stack(self, draw: _Draw, dtype: type) -> Stack:
        shape = (self.n_frames, *[2] * self.pairs, *self.size)
        source = ComputedSource(functools.partial(self._render, draw, dtype), shape, dtype)
        return Stack(source, Metadata("pairs" if self.pairs else "images"))

    @property
    def _dtype(self) -> type:
        return np.uint8 if self.bits <= 8 else np.uint16

    def _random(self, *key: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, *key])

    def _render(self, draw: _Draw, dtype: type, frames: np.ndarray) -> np.ndarray:
        block: np.ndarray = np.empty((len(frames), 1 + self.pairs, *self.size), dtype)
        top = 2**self.bits - 1
        for snapshot, frame in zip(block, frames, strict=True):
            for pulse, image in enumerate(snapshot):
                light = draw(frame, pulse)
                light *= top / 255
                if block.dtype.kind == "u":
                    np.rint(light, out=light).clip(0, top, out=light)
                image[...] = light
        return block

    def _ideal(self, frame: int, pulse: int) -> np.ndarray:
        return self._particles(frame, pulse) * _B_LASER**pulse

    def _background(self, frame: int, pulse: int) -> np.ndarray:
        return self._stray_light(frame, pulse) * _B_LASER**pulse + _DARK_LEVEL

    def _recorded(self, frame: int, pulse: int) -> np.ndarray:
        light = self._random(1, frame, pulse).standard_normal(self.size, np.float32) * self.noise
        light += self._ideal(frame, pulse)
        light += self._background(frame, pulse)
        return light

    def _particles(self, frame: int, pulse: int) -> np.ndarray:
        random = self._random(2, frame)
        height, width = (length + 2 * _MARGIN for length in self.size)
        count = round(self.density * height * width)
        y, x = (random.uniform(-_MARGIN, length + _MARGIN, count) for length in self.size)
        peak = 200 * np.exp(-2 * random.uniform(-1, 1, count) ** 2)  # across a Gaussian sheet
        if self.pairs:
            u, v = self.displacement(x, y)
            x, y = x + (pulse - 0.5) * u, y + (pulse - 0.5) * v
        reach = np.arange(-math.ceil(self.diameter * 0.8), math.ceil(self.diameter * 0.8) + 1)

        def profile(centre: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray]:
            pixels = np.rint(centre).astype(np.intp) + reach[:, None]
            share = np.exp(-8 * ((pixels - centre) / self.diameter) ** 2)
            return pixels.clip(0, length - 1), share * ((pixels >= 0) & (pixels < length))

        (rows, down), (columns, across) = profile(y, self.size[0]), profile(x, self.size[1])
        pixels = rows[:, None] * self.size[1] + columns
        light = (peak * down)[:, None] * across
        image = np.bincount(pixels.ravel(), light.ravel(), math.prod(self.size))
        return image.astype(np.float32).reshape(self.size)

    @functools.cached_property
    def _phases(self) -> np.ndarray:
        """For each frame, where each triangle is in its sweep and in its change of brightness."""
        random = self._random(3)
        time = np.arange(self.n_frames) / self.n_frames
        cycles, start = random.uniform(1, 4, 4), random.uniform(0, 1, 4)
        phases = np.sin(2 * np.pi * (time[:, None] * cycles + start))
        return random.permutation(phases) if self.shuffle else phases

    def _stray_light(self, frame: int, pulse: int) -> np.ndarray:
        height, width = self.size
        rows = np.arange(height, dtype=np.float32)[:, None]
        columns = np.arange(width, dtype=np.float32)
        depth, light = rows / height, np.zeros(self.size, np.float32)
        sweeps, glows = self._phases[frame].reshape(2, 2).tolist()
        for side, sweep, glow in zip((columns, columns[::-1]), sweeps, glows, strict=True):
            inside = np.tanh(depth * (0.55 + 0.06 * sweep) * 14 - side * (14 / width))
            inside += 1
            inside *= (20 + 10 * glow) * (1 - 0.4 * depth)
            light += inside
        flickers = self._random(4, frame, pulse).uniform(0.45, 1.25, 2).tolist()
        lines = (rows - self.reflections[0], columns), (columns - self.reflections[1], rows)
        for flicker, (off_line, along) in zip(flickers, lines, strict=True):
            section = 170 * np.exp(-((off_line / 3) ** 2)) + 35 * np.exp(-np.abs(off_line) / 12)
            light += flicker * section * (1 + 0.15 * np.sin(along / 2.3) * np.sin(along / 17))
        return light


def particle_images(
    n_frames: int = 100, size: tuple[int, int] = (1024, 1024), **settings: Any
) -> np.ndarray:
    """The frames of a `ParticleSequence` as an array; 8-bit unless `bits` says otherwise."""
    return np.asarray(ParticleSequence(n_frames, size, **settings).images)


def background_error(cleaned: Any, ideal: Any, window: Window | None = None) -> float:
    """E_B: the root mean square of cleaned less ideal frames, in grey levels.

    Args:
        cleaned: The frames less their background.
        ideal: The particles alone, in the same shape.
        window: Slices of rows and of columns; by default the whole frame.

    Returns:
        The error.

    Examples:
        >>> dr.background_error(np.full((2, 8, 8), 5), np.full((2, 8, 8), 2))
        3.0
    """
    cleaned, ideal = as_stack(cleaned), as_stack(ideal)
    if cleaned.shape != ideal.shape:
        raise InputError(f"The cleaned frames have shape {cleaned.shape}, the ideal {ideal.shape}.")
    squares: list[float] = []
    function, cpu = functools.partial(_squares, ideal, window or ()), select_device("cpu")
    parts = frame_parts(len(ideal), ideal.n_points, _POINTS_AT_ONCE // ideal.n_points)
    map_reduce("E_B", function, cleaned, parts, cpu, lambda _, each: squares.extend(each))
    return math.sqrt(sum(squares) / len(squares))


def _squares(ideal: Stack, window: Any, block: np.ndarray, part: Part) -> list[float]:
    """The mean square error of each frame."""
    frames, wanted = (
        each.reshape(-1, *ideal.shape[1:])[..., *window]
        for each in (block, to_host(ideal.read(part.frames)))
    )
    real = working_dtype(np.result_type(frames, wanted))
    differences = (np.subtract(a, b, dtype=real) for a, b in zip(frames, wanted, strict=True))
    return [float(np.square(each, out=each).mean()) for each in differences]
