"""The netCDF conventions for missing values and for floats packed into integers."""

from dataclasses import dataclass

import numpy as np

from gpu_dr.io.containers.catalog import Entry, Layer, plain


@dataclass
class DecodedArray(Layer):
    missing: list[float]
    scale: float
    offset: float

    def __getitem__(self, index: tuple[slice, ...]) -> np.ndarray:
        stored = self.stored[index]
        with np.errstate(over="ignore", invalid="ignore"):  # a marker may be out of any range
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
    dtype = entry.float_dtype

    def open_decoded() -> DecodedArray:
        numbers = float(plain(scale)), float(plain(offset))
        if not all(abs(number) <= float(np.finfo(dtype).max) for number in numbers):
            raise ValueError("a scale_factor or add_offset is out of range")
        return DecodedArray(entry.open(), dtype, missing, *numbers)

    return Entry(entry.shape, dtype, open_decoded, entry.dims, entry.attrs)
