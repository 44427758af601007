"""The loops behind `ops.fitting.mode_sums`. A piece of each mode stays in the cache."""

import numpy as np

from gpu_dr.backend.jit import REORDER_SUMS, compiled

_WIDTH = 2048  # pixels


@compiled(fastmath=REORDER_SUMS)
def mode_strengths(images: np.ndarray, modes: np.ndarray) -> np.ndarray:
    real, last = modes.dtype.type, len(modes) - 1
    strengths = np.zeros((len(images), last + 4))
    for start in range(0, modes.shape[1], _WIDTH):
        piece = slice(start, start + _WIDTH)
        for i in range(len(images)):
            image = images[i, piece]
            for k in range(0, len(modes), 4):  # four at once, to convert each sample less often
                a, b = modes[k, piece], modes[min(k + 1, last), piece]
                c, d = modes[min(k + 2, last), piece], modes[min(k + 3, last), piece]
                on_a = on_b = on_c = on_d = real(0)
                for x in range(len(image)):
                    sample = real(image[x])
                    on_a += sample * a[x]
                    on_b += sample * b[x]
                    on_c += sample * c[x]
                    on_d += sample * d[x]
                for offset, total in enumerate((on_a, on_b, on_c, on_d)):
                    strengths[i, k + offset] += total
    return strengths[:, : len(modes)]


@compiled(fastmath={"contract"})
def _sum_modes(light: np.ndarray, strengths: np.ndarray, modes: np.ndarray, piece: slice) -> None:
    light[:] = 0
    for k in range(0, len(modes) - 3, 4):
        a, b, c, d = modes[k, piece], modes[k + 1, piece], modes[k + 2, piece], modes[k + 3, piece]
        of_a, of_b, of_c, of_d = strengths[k], strengths[k + 1], strengths[k + 2], strengths[k + 3]
        for x in range(len(a)):
            light[x] = light[x] + of_a * a[x] + of_b * b[x] + of_c * c[x] + of_d * d[x]
    for k in range(len(modes) - len(modes) % 4, len(modes)):
        a, of_a = modes[k, piece], strengths[k]
        for x in range(len(a)):
            light[x] += of_a * a[x]


@compiled()
def store_less_modes(
    out: np.ndarray,
    images: np.ndarray | None,
    strengths: np.ndarray,
    modes: np.ndarray,
    bounds: np.ndarray,
    limits: np.ndarray | None,
) -> None:
    wide, (floor, ceiling) = bounds.dtype.type, bounds
    light = np.empty(_WIDTH, modes.dtype)
    for start in range(0, out.shape[1], _WIDTH):
        piece = slice(start, start + _WIDTH)
        for i in range(len(out)):
            _sum_modes(light, strengths[i], modes, piece)
            target = out[i, piece]
            if images is not None:
                image = images[i, piece]
            if limits is not None:
                low, high = limits[0], limits[1]
            for x in range(len(target)):
                value = wide(light[x])
                value = floor if value < floor else value
                value = ceiling if value > ceiling else value
                if images is not None:
                    value = wide(image[x]) - value
                if limits is not None:
                    value = value if value == value else wide(0)
                    value = value if value > low else low
                    value = np.rint(value if value < high else high)
                target[x] = value
