"""What both kinds of netCDF leave unsaid: the value of unwritten points, and PIVview's layout."""

from dataclasses import replace
from functools import partial

import numpy as np

from gpu_dr.io.readers.containers.catalog import Catalog, Entry, Layer, plain
from gpu_dr.io.readers.containers.conventions import masked

_UNWRITTEN = {"i2": -32767, "i4": -2147483647, "u2": 65535, "u4": 4294967295}
_UNWRITTEN_FLOAT = 9.969209968386869e36
_PIVVIEW_DIMENSIONS = {"data_array_height": "y", "data_array_width": "x", "vec_dims": "component"}
_PIVVIEW_REJECTED = 2 | 4 | 8  # the bits for masked, no result and disabled


def with_conventions(catalog: Catalog) -> Catalog:
    entries = catalog.entries
    for entry in entries.values():
        fill = _UNWRITTEN_FLOAT if entry.dtype.kind == "f" else _UNWRITTEN.get(entry.dtype.str[1:])
        # Bare integers are a camera's counts, or flags, and keep their type.
        is_packed = "scale_factor" in entry.attrs or "add_offset" in entry.attrs
        if fill and (entry.dtype.kind == "f" or is_packed):
            entry.attrs = {"_FillValue": fill, **entry.attrs}
    if "piv_data" in entries or "pivview" in str(plain(catalog.attrs.get("file_content"))).lower():
        for entry in entries.values():
            entry.dims = tuple(_PIVVIEW_DIMENSIONS.get(dim, dim) for dim in entry.dims or ())
        vectors = [name for name in ("velocity", "piv_data") if name in entries]
        for name in vectors:
            entries[name] = masked(entries[name], entries.get("piv_flags"), _is_rejected)
            from_davis = "lavis" in str(plain(catalog.attrs.get("ev_team_name"))).lower()
            if from_davis and (entries[name].dims or ("",))[-1] == "component":
                entry, dtype = entries[name], entries[name].float_dtype
                entries[name] = replace(entry, dtype=dtype, open=partial(_without_zeros, entry))
        catalog.default = tuple(vectors[:1])
    return catalog


def _is_rejected(flags: np.ndarray) -> np.ndarray:
    return (flags == 0) | (flags.astype(np.uint8) & _PIVVIEW_REJECTED != 0)


class _WithoutZeros(Layer):
    """DaVis marks an invalid vector only by zeros in all components, which come last."""

    def __getitem__(self, index: tuple[slice, ...]) -> np.ndarray:
        vectors = self.stored[*index[:-1], slice(None)].astype(self.dtype)
        vectors[~vectors.any(axis=-1)] = np.nan
        return vectors[..., index[-1]]


def _without_zeros(entry: Entry) -> Layer:
    return _WithoutZeros(entry.open(), entry.float_dtype)
