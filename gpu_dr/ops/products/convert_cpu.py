"""The twin of kernels/convert.cu."""

import numpy as np

from gpu_dr.backend.jit import compiled


@compiled()
def convert(
    block: np.ndarray, reference: np.ndarray, scale: np.ndarray | None, out: np.ndarray
) -> None:
    wide = reference.dtype.type
    for i in range(len(block)):
        row = np.ascontiguousarray(block[i])  # a view where it can be; lets the loop vectorise
        for j in range(len(row)):
            value = wide(row[j]) - reference[j]
            out[i, j] = value if scale is None else value * scale[j]
