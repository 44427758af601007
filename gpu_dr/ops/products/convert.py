"""Turning a block of stored samples into centred, scaled floating-point rows."""

from typing import Any

import numpy as np

from gpu_dr.backend import twins
from gpu_dr.backend.arrays import Array, array_module, working_dtype
from gpu_dr.backend.matrix_launch import launch_over_matrix, pack_for, pitched, with_whole_rows


def convert_and_centre(
    block: Array, reference: Array | None, scale: Array | None, dtype: Any, out: Array | None = None
) -> Array:
    """`(block - reference) * scale` in `dtype`, C-contiguous. None leaves a step out.

    The arithmetic is in the wider of the reference's precision and the output's.
    """
    xp = array_module(block)
    if out is None:
        out = xp.empty(block.shape, dtype)
    if reference is None and scale is None:
        out[...] = block
        return out
    if reference is None:
        reference = xp.zeros(block.shape[1], working_dtype(block.dtype))
    wide = np.promote_types(reference.dtype, dtype)
    reference = xp.ascontiguousarray(reference, wide)
    scale = None if scale is None else xp.ascontiguousarray(scale, wide)
    if block.dtype.char in "?eg" or not block.dtype.isnative:  # no compiled loop reads these
        block = block.astype(wide)
    if xp is not np:
        types = {"sample": block.dtype, "wide": wide, "real": dtype}
        block, others = with_whole_rows(block), (reference, scale, out)
        launch_over_matrix(
            "convert", "convert", block.shape, *pitched(block), *others,
            pack=pack_for(block, *others), **types,
        )  # fmt: skip
    elif compiled := twins.twin("ops.products.convert", 2e-10 * block.size, exact=True):
        compiled.convert(block, reference, scale, out)
    else:
        work = out if out.dtype == wide else np.empty(block.shape, wide)
        if block.dtype != wide:  # two plain loops beat NumPy's buffered cast
            work[...] = block
            block = work
        if scale is None:
            np.subtract(block, reference, out=out)
        else:
            np.multiply(np.subtract(block, reference, out=work), scale, out=out)
    return out
