"""What both kinds of netCDF leave unsaid: the value of unwritten points, and PIVview's layout."""

import numpy as np

from gpu_dr.io.containers.catalog import Catalog, plain
from gpu_dr.io.containers.masked import masked

_UNWRITTEN = 9.969209968386869e36
_PIVVIEW_DIMENSIONS = {"data_array_height": "y", "data_array_width": "x", "vec_dims": "component"}
_PIVVIEW_REJECTED = 2 | 4 | 8  # the bits for masked, no result and disabled


def with_conventions(catalog: Catalog) -> Catalog:
    entries = catalog.entries
    for entry in entries.values():
        if entry.dtype.kind == "f":
            entry.attrs = {"_FillValue": _UNWRITTEN, **entry.attrs}
    if "piv_data" in entries or "pivview" in str(plain(catalog.attrs.get("file_content"))).lower():
        for entry in entries.values():
            entry.dims = tuple(_PIVVIEW_DIMENSIONS.get(dim, dim) for dim in entry.dims or ())
        vectors = [name for name in ("velocity", "piv_data") if name in entries]
        for name in vectors:
            entries[name] = masked(entries[name], entries.get("piv_flags"), _is_rejected)
        catalog.default = tuple(vectors[:1])
    return catalog


def _is_rejected(flags: np.ndarray) -> np.ndarray:
    return (flags == 0) | (flags.astype(np.uint8) & _PIVVIEW_REJECTED != 0)
