"""Cosine transforms over tiles of space and over time, with coefficients from slow to fast."""

import functools
import math
from dataclasses import dataclass

import numpy as np


@functools.lru_cache(maxsize=64)
def cosines(size: int, dtype: np.dtype) -> np.ndarray:
    """The orthonormal DCT-II as a matrix. At these sizes a product beats an FFT."""
    frequency, position = np.ogrid[:size, :size]
    matrix = np.cos(np.pi * frequency * (position + 0.5) / size) * math.sqrt(2 / size)
    matrix[0] /= math.sqrt(2)
    return matrix.astype(dtype)


@dataclass(frozen=True)
class Tiling:
    """Each plane of a snapshot cut into `down` x `across` tiles of `height` x `width`."""

    planes: int
    ny: int
    nx: int
    down: int
    height: int
    across: int
    width: int

    @classmethod
    def of(cls, snapshot_shape: tuple[int, ...], tile: int) -> "Tiling":
        """Equal tiles of at most `tile` a side, which overhang the edge as little as they can."""
        *planes, ny, nx = (1, *snapshot_shape)
        down, across = -(-ny // tile), -(-nx // tile)
        return cls(math.prod(planes), ny, nx, down, -(-ny // down), across, -(-nx // across))

    @property
    def n_points(self) -> int:
        return self.planes * self.ny * self.nx

    @property
    def n_tiles(self) -> int:
        return self.planes * self.down * self.across

    @property
    def size(self) -> int:
        """Coefficients of one snapshot."""
        return self.n_tiles * self.height * self.width

    def forward(self, rows: np.ndarray) -> np.ndarray:
        """Flat snapshots to `(snapshot, frequency in the tile, tile)`."""
        n, height, width = len(rows), self.height, self.width
        planes = rows.reshape(-1, self.ny, self.nx)
        if self.size != rows.shape[1]:
            below, right = self.down * height - self.ny, self.across * width - self.nx
            planes = np.pad(planes, ((0, 0), (0, below), (0, right)), "edge")
        tiles = planes.reshape(n, -1, height, self.across, width).transpose(0, 2, 1, 3, 4)
        tiles = _along_second_axis(tiles.reshape(n, height, -1), inverse=False)
        tiles = tiles.reshape(n * height, self.n_tiles, width).transpose(0, 2, 1)
        return _along_second_axis(tiles, inverse=False).reshape(n, height * width, self.n_tiles)

    def inverse(self, spectra: np.ndarray) -> np.ndarray:
        n, height, width = len(spectra), self.height, self.width
        tiles = spectra.reshape(n * height, width, self.n_tiles).transpose(0, 2, 1)
        if width > 1:
            tiles = tiles @ cosines(width, tiles.dtype)
        tiles = _along_second_axis(tiles.reshape(n, height, -1), inverse=True)
        strips = tiles.reshape(n, height, -1, self.across * width).transpose(0, 2, 1, 3)
        planes = strips.reshape(-1, self.down * height, self.across * width)
        return planes[:, : self.ny, : self.nx].reshape(n, -1)

    def sums(self, snapshot: np.ndarray) -> np.ndarray:
        """Over each tile, `(planes, down, across)`."""
        planes = snapshot.reshape(-1, self.ny, self.nx)
        strips = np.add.reduceat(planes, np.arange(self.down) * self.height, axis=1)
        return np.add.reduceat(strips, np.arange(self.across) * self.width, axis=2, dtype=float)

    def spread(self, tiles: np.ndarray) -> np.ndarray:
        """The flat snapshot in which each point has its tile's value."""
        planes = tiles.reshape(-1, self.down, self.across).repeat(self.height, 1)
        return planes.repeat(self.width, 2)[:, : self.ny, : self.nx].reshape(-1)

    def place(self, number: int) -> tuple[slice, slice]:
        """The rows and columns of a tile of one plane."""
        top, left = number // self.across * self.height, number % self.across * self.width
        bottom, right = min(top + self.height, self.ny), min(left + self.width, self.nx)
        return slice(top, bottom), slice(left, right)

    def scan_order(self, n: int, in_time: bool) -> np.ndarray:
        """The (snapshot, frequency) rows in the order in which they are stored."""
        return _scan_order(n, self.height, self.width, in_time)


def over_time(spectra: np.ndarray, *, inverse: bool = False) -> np.ndarray:
    flat = spectra.reshape(1, len(spectra), -1)
    return _along_second_axis(flat, inverse=inverse).reshape(spectra.shape)


def _along_second_axis(array: np.ndarray, *, inverse: bool) -> np.ndarray:
    if array.shape[1] == 1:
        return array
    matrix = cosines(array.shape[1], array.dtype)
    return (matrix.T if inverse else matrix) @ array


@functools.lru_cache(maxsize=64)
def _scan_order(n: int, height: int, width: int, in_time: bool) -> np.ndarray:
    time, down, across = np.ogrid[:n, :height, :width]
    return np.argsort((time * in_time + down + across).reshape(-1), kind="stable")
