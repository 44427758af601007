"""Images less a sum of modes on the GPU, in one sweep."""

import numpy as np

from gpu_dr.backend.arrays import Array
from gpu_dr.ops.gpu.matrix_launch import launch_over_matrix, pack_for


def store_less_modes(
    out: Array,
    images: Array | None,
    strengths: Array,
    modes: Array,
    bounds: np.ndarray,
    limits: np.ndarray | None,
) -> None:
    """As its twin: on contiguous arrays, in the precision of `bounds`, which stay on the host."""
    low, high = (0, 0) if limits is None else limits
    launch_over_matrix(
        "mode_sums", "store_less_modes", out.shape,
        out, images, strengths, modes, len(modes), *bounds, low, high,
        pack=pack_for(out, images, modes),
        sample=(out if images is None else images).dtype,
        real=modes.dtype, wide=bounds.dtype, stored=out.dtype,
    )  # fmt: skip
