"""An array whose invalid vectors, as another array flags them, are read as NaN."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpu_dr.io.containers.catalog import Entry, Layer


@dataclass
class MaskedArray(Layer):
    flags: Any
    is_invalid: Callable[[np.ndarray], np.ndarray]

    def __getitem__(self, index: tuple[slice, ...]) -> np.ndarray:
        values = self.stored[index].astype(self.dtype)
        values[self.is_invalid(self.flags[index[: len(self.flags.shape)]])] = np.nan
        return values


def masked(entry: Entry, flags: Entry | None, is_invalid: Callable[[np.ndarray], Any]) -> Entry:
    """`flags` lies on the leading axes of `entry`; if it does not, the entry stays as it is."""
    if flags is None or not (entry.is_numeric and flags.is_numeric):
        return entry
    if len(flags.shape) < 2 or entry.shape[: len(flags.shape)] != flags.shape:
        return entry
    dtype = entry.float_dtype
    return replace(
        entry, dtype=dtype, open=lambda: MaskedArray(entry.open(), dtype, flags.open(), is_invalid)
    )
