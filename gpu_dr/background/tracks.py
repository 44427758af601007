"""A track gives the background of any frames of one laser, however long the recording."""

import functools
import secrets
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from gpu_dr.backend.arrays import Array
from gpu_dr.backend.threads import with_all_cores
from gpu_dr.background.estimate import Estimate
from gpu_dr.data.stack import Stack

STRETCHES_KEPT = 2  # readers run ahead of each other, so two are in use at a boundary


class Track(Protocol):
    def runs(self, frames: np.ndarray) -> Iterator[slice]:
        """Runs of these frames that `separate` can take together."""

    def separate(self, images: Array, frames: np.ndarray, out: Array, subtract: bool) -> None:
        """`Estimate.separate`, told which frames the images are."""


@dataclass(eq=False)
class Steady:
    """One estimate for every frame."""

    estimate: Estimate

    def runs(self, frames: np.ndarray) -> Iterator[slice]:
        yield slice(0, len(frames))

    def separate(self, images: Array, frames: np.ndarray, out: Array, subtract: bool) -> None:
        self.estimate.separate(images, out, subtract)


@dataclass(eq=False)
class Stretches:
    """An estimate for each of several equal stretches, fitted when its frames are first read."""

    fit: Callable[[Stack], Estimate]
    frames: Stack
    longest: int
    name: str = field(default_factory=secrets.token_hex)
    _recent: dict[int, Estimate] = field(default_factory=dict)
    _fitting: threading.Lock = field(default_factory=threading.Lock)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (self.name, self.fit, self.frames, self.longest)

    @property
    def _count(self) -> int:
        return -(-len(self.frames) // self.longest)

    def _stretch_of(self, frames: np.ndarray) -> np.ndarray:
        return frames * self._count // len(self.frames)

    def runs(self, frames: np.ndarray) -> Iterator[slice]:
        return split_where(np.diff(self._stretch_of(frames)) != 0)

    def separate(self, images: Array, frames: np.ndarray, out: Array, subtract: bool) -> None:
        number = int(self._stretch_of(frames)[0])
        estimate = self._recent.get(number) or self._fitted(number)
        estimate.separate(images, out, subtract)

    def _fitted(self, number: int) -> Estimate:
        with self._fitting:
            if number not in self._recent:
                while len(self._recent) >= STRETCHES_KEPT:
                    del self._recent[next(iter(self._recent))]
                start, stop = (
                    -(-n * len(self.frames) // self._count) for n in (number, number + 1)
                )
                fit = functools.partial(self.fit, self.frames[start:stop])
                self._recent[number] = with_all_cores(fit)
            return self._recent[number]


def _unpickled(name: str, fit: Callable[[Stack], Estimate], frames: Stack, longest: int) -> Track:
    """A worker is sent the track with every few blocks, and must not fit again each time."""
    return Stretches(fit, frames, longest, name, *_fits_of(name))


@functools.lru_cache(maxsize=2)  # one for each laser
def _fits_of(name: str) -> tuple[dict[int, Estimate], Any]:
    return {}, threading.Lock()


def split_where(breaks: np.ndarray) -> Iterator[slice]:
    edges = [0, *(np.flatnonzero(breaks) + 1).tolist(), len(breaks) + 1]
    return map(slice, edges[:-1], edges[1:])
