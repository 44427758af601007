"""Missing, flagged and packed values, by the conventions of the file.

The netCDF4 library is not used for this. It ignores a float64 marker on float32 data, and masks
all of a packed array whose range is stated in unpacked values.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpu_dr.io.readers.containers.catalog import Entry, Layer, plain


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


_ANY = -np.inf, np.inf


@dataclass
class DecodedArray(Layer):
    missing: list[float]
    scale: float
    offset: float
    valid: tuple[float, float]  # of the stored values
    unsigned: bool

    def __getitem__(self, index: tuple[slice, ...]) -> np.ndarray:
        stored = self.stored[index]
        with np.errstate(over="ignore", invalid="ignore"):  # a marker may be out of any range
            counts = stored.view(stored.dtype.str.replace("i", "u")) if self.unsigned else stored
            values = np.asarray(counts.astype(self.dtype) * self.scale + self.offset)
            if self.valid != _ANY:
                values[(counts < self.valid[0]) | (counts > self.valid[1])] = np.nan
            for marker in self.missing:
                values[stored == marker] = np.nan
        return values


def decoded(entry: Entry) -> Entry:
    """The entry with its missing and out-of-range values as NaN, and `scale_factor` applied."""
    if not entry.is_numeric:
        return entry
    markers = [np.ravel(entry.attrs.get(key, ())) for key in ("_FillValue", "missing_value")]
    missing = [
        m for ms in markers if ms.dtype.kind in "iuf" for m in ms.tolist() if not np.isnan(m)
    ]
    scale, offset = entry.attrs.get("scale_factor", 1), entry.attrs.get("add_offset", 0)
    unsigned = (
        entry.dtype.kind == "i" and str(plain(entry.attrs.get("_Unsigned"))).lower() == "true"
    )
    valid = _valid_range(entry, unsigned)
    if not (missing or unsigned) and valid == _ANY and plain(scale) == 1 and plain(offset) == 0:
        return entry
    dtype = entry.float_dtype

    def open_decoded() -> DecodedArray:
        numbers = float(plain(scale)), float(plain(offset))
        if not all(abs(number) <= float(np.finfo(dtype).max) for number in numbers):
            raise ValueError("a scale_factor or add_offset is out of range")
        return DecodedArray(entry.open(), dtype, missing, *numbers, valid, unsigned)

    return Entry(entry.shape, dtype, open_decoded, entry.dims, entry.attrs)


def _valid_range(entry: Entry, unsigned: bool) -> tuple[float, float]:
    attrs = entry.attrs
    apart = attrs.get("valid_min", _ANY[0]), attrs.get("valid_max", _ANY[1])
    ends = [np.ravel(end) for end in np.ravel(attrs.get("valid_range", ()))] or list(
        map(np.ravel, apart)
    )
    if len(ends) != 2 or not all(end.size == 1 and end.dtype.kind in "iuf" for end in ends):
        return _ANY
    # Some programs state a packed array's range in unpacked floats, which is no stored value.
    is_packed = entry.dtype.kind != "f" and "scale_factor" in attrs
    low, high = (
        whole if is_packed and end.dtype.kind == "f" else float(end[0])
        for end, whole in zip(ends, _ANY, strict=True)
    )
    return low, high + 256**entry.dtype.itemsize * (unsigned and high < 0)
