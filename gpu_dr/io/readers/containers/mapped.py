"""An uncompressed array inside a file, in any memory order."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gpu_dr.io.damage import check_claim, check_unchanged, stamp_of


@dataclass
class MappedArray:
    """Mapped anew for each read, so no file stays open."""

    path: Path
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype
    fortran: bool = False
    strides: tuple[int, ...] | None = None

    def __post_init__(self) -> None:
        if min((self.offset, *self.shape)) < 0:
            raise ValueError("a size is negative")
        extent = math.prod(self.shape) * self.dtype.itemsize
        if self.strides and extent:
            last = sum((n - 1) * step for n, step in zip(self.shape, self.strides, strict=True))
            extent = last + self.dtype.itemsize
        self._stamp = stamp_of(self.path)
        check_claim(self.path, self.offset + extent, self._stamp.size)

    def __getitem__(self, index: tuple[slice, ...]) -> np.ndarray:
        check_unchanged(self.path, self._stamp)
        mapped = np.memmap(self.path, np.uint8, "r")
        order = "F" if self.fortran else "C"
        whole = np.ndarray(self.shape, self.dtype, mapped, self.offset, self.strides, order)  # type: ignore[arg-type]
        return np.array(whole[index])
