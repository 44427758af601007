"""The netCDF conventions for missing values and for floats packed into integers."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpu_dr.io.containers.catalog import Entry, plain


@dataclass
class DecodedArray:
    stored: Any
    dtype: np.dtype
    missing: list[float]
    scale: float
    offset: float

    @property
    def shape(self) -> tuple[int, ...]:
        return self.stored.shape

    @property
    def chunks(self) -> tuple[int, ...] | None:
        return getattr(self.stored, "chunks", None)

    def __getitem__(self, index: tuple[slice, ...]) -> np.ndarray:
        stored = self.stored[index]
        values = np.asarray(stored.astype(self.dtype) * self.scale + self.offset)
        for marker in self.missing:
            values[stored == marker] = np.nan
        return values


def decoded(entry: Entry) -> Entry:
    """The entry with `_FillValue` and `missing_value` as NaN, and `scale_factor` applied."""
    if not entry.is_numeric:
        return entry
    markers = [np.ravel(entry.attrs.get(key, ())) for key in ("_FillValue", "missing_value")]
    missing = [
        m for ms in markers if ms.dtype.kind in "iuf" for m in ms.tolist() if not np.isnan(m)
    ]
    scale, offset = entry.attrs.get("scale_factor", 1), entry.attrs.get("add_offset", 0)
    if not missing and plain(scale) == 1 and plain(offset) == 0:
        return entry
    dtype = np.result_type(entry.dtype.newbyteorder("="), np.float32)

    def open_decoded() -> DecodedArray:
        return DecodedArray(entry.open(), dtype, missing, float(plain(scale)), float(plain(offset)))

    return Entry(entry.shape, dtype, open_decoded, entry.dims, entry.attrs)
