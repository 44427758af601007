"""Turning a block of stored samples into centred, scaled floating-point rows."""

from typing import Any

import numpy as np

from gpu_dr.backend.arrays import Array, array_module


def convert_and_centre(
    block: Array, reference: Array | None, scale: Array | None, dtype: Any, out: Array | None = None
) -> Array:
    """`(block - reference) * scale` in `dtype`, C-contiguous. None leaves a step out."""
    xp = array_module(block)
    if out is None:
        out = xp.empty(block.shape, dtype)
    if reference is None:
        out[...] = block
    else:
        wide = np.promote_types(reference.dtype, dtype)
        xp.subtract(block, reference, out=out, dtype=wide, casting="unsafe")
    if scale is not None:
        out *= scale
    return out
