"""How a record is cut into pieces, and the numbers that turn levels back into values."""

import math
from dataclasses import dataclass

import numpy as np

from gpu_dr.io.stored.archive.transform import Tiling
from gpu_dr.io.stored.own_file import DTYPES

MAX_POINTS = 2**28
MAX_CHUNK = 256
MAX_CHUNK_VALUES = 2**22
MAX_RANK = 512
MAX_TILE = 64
REGION = 16  # points a side
_MAX_MODE_VALUES = 2**25


def longest_chunk(n_points: int) -> int:
    return max(1, min(MAX_CHUNK, MAX_CHUNK_VALUES // n_points))


def highest_rank(n_points: int) -> int:
    return min(MAX_RANK, max(4, _MAX_MODE_VALUES // n_points))


@dataclass(frozen=True)
class Layout:
    """snapshot = clip(base + scale * relief * (coefficients @ modes + residual), low, high).

    A lossless `coding` needs only the shape, the type, `chunk` and `group`.
    """

    shape: tuple[int, ...]
    dtype: str
    chunk: int  # snapshots that share a piece, and a block of coefficients
    group: int  # snapshots that share a block of residual
    coding: str = "cosines"
    precision: str = "float32"  # of the arithmetic
    tile: int = 1
    rank: int = 0
    step: float = 0.0
    scale: float = 1.0
    low: float = 0.0
    high: float = 0.0
    relief: float = 0.0  # that of the faintest region, if the regions have their own
    correction: float = 0.0  # the step of what is added to single values, to bound their error

    def check(self) -> None:
        """Refuse what the writer cannot have made, before anything is allocated for it."""
        sizes = (*self.shape, self.chunk, self.group, self.tile, self.rank)
        reals = (self.step, self.scale, self.low, self.high, self.relief, self.correction)
        valid = (
            all(type(size) is int for size in sizes)
            and all(type(real) is float and math.isfinite(real) for real in reals)
            and 2 <= len(self.shape) <= 16
            and min(self.shape) > 0
            and self.n_points <= MAX_POINTS
            and self.dtype in DTYPES
            and self.coding in ("cosines", "jpegxl", "zstd")
            and self.precision in ("float32", "float64")
            and 0 < self.group <= self.chunk <= longest_chunk(self.n_points)
            and self.chunk % self.group == 0
            and 0 < self.tile <= MAX_TILE
            and 0 <= self.rank <= highest_rank(self.n_points)
        )
        if not valid:
            raise ValueError("its header is not valid")

    @property
    def n_points(self) -> int:
        return math.prod(self.shape[1:])

    @property
    def n_chunks(self) -> int:
        return -(-self.shape[0] // self.chunk)

    @property
    def real(self) -> np.dtype:
        return np.dtype(self.precision)

    @property
    def tiling(self) -> Tiling:
        return Tiling.of(self.shape[1:], self.tile)

    @property
    def regions(self) -> Tiling:
        return Tiling.of(self.shape[1:], REGION)

    @property
    def is_lossless(self) -> bool:
        return self.coding != "cosines"

    @property
    def coefficient_tiling(self) -> Tiling:
        return Tiling.of((self.rank,), 1)

    @property
    def base_step(self) -> float:
        """An error in the base returns in every snapshot, so its step is finer."""
        return self.step * self.scale * (self.relief or 1) / math.sqrt(self.shape[0])
