"""Images less a sum of modes, stored in any type without wrapping around.

On the CPU a row is rounded the same whatever rows come with it.
"""

import functools
from typing import Any

import numpy as np

from gpu_dr.backend import tuning
from gpu_dr.backend.arrays import Array, array_module, is_on_gpu, working_dtype
from gpu_dr.backend.matrix_launch import launch_over_matrix, pack_for
from gpu_dr.backend.threads import spans

# By the size of one image, so that the rounding depends on neither the block nor earlier calls.
_PIXELS_WORTH_COMPILING = 2**17


def mode_strengths(images: Array, modes: Array) -> Array:
    """`images @ modes.T`, summed in float64."""
    if not is_on_gpu(images) and _is_compiled(images, modes):
        return _twin().mode_strengths(np.ascontiguousarray(images), np.ascontiguousarray(modes))
    total = array_module(images).zeros((len(images), len(modes)))
    with np.errstate(invalid="ignore"):  # an infinite sample gives NaN, for the caller to find
        for pixels in pixel_tiles(images):
            total += _row_by_row(images[:, pixels].astype(modes.dtype), modes[:, pixels].T)
    return total


def store_less_modes(
    out: Array, images: Array | None, strengths: Array, modes: Array, bounds: tuple[float, float]
) -> None:
    """`store_less` of the light `strengths @ modes`, which is first clipped to `bounds`."""
    xp, strengths = array_module(out), strengths.astype(modes.dtype)
    if _is_compiled(out, modes, out if images is None else images):
        wide = np.promote_types(modes.dtype, working_dtype(getattr(images, "dtype", modes.dtype)))
        limits = None if out.dtype.kind == "f" else np.array(_limits(out.dtype, wide), wide)
        whole = out if out.flags.c_contiguous else xp.empty(out.shape, out.dtype)
        rows = None if images is None else xp.ascontiguousarray(images)
        arrays = map(xp.ascontiguousarray, (strengths, modes))
        store: Any = store_on_gpu if is_on_gpu(out) else _twin().store_less_modes
        store(whole, rows, *arrays, np.array(bounds, wide), limits)
        if whole is not out:
            out[...] = whole
        return
    for pixels in pixel_tiles(out):
        light = _row_by_row(strengths, modes[:, pixels])
        light.clip(*bounds, out=light)
        store_less(out[:, pixels], None if images is None else images[:, pixels], light)


def store_less(out: Array, images: Array | None, light: Array) -> None:
    """Write `images - light` to `out`, or the light itself where there are no images.

    Integers are rounded and stop at the ends of their range; NaN becomes 0.
    """
    xp = array_module(light)
    values = light if images is None else images - light
    if out.dtype.kind != "f":
        values = xp.rint(values.clip(*_limits(out.dtype, values.dtype)))
        values = xp.where(xp.isnan(values), 0, values)
    out[...] = values


def pixel_tiles(images: Array) -> list[slice]:
    """Ranges of pixels that stay in the cache, the same for any number of images."""
    return spans(
        images.shape[1], (tuning.ON_GPU if is_on_gpu(images) else tuning.ON_CPU).image_pixels
    )


def _row_by_row(rows: Array, matrix: Array) -> Array:
    if len(matrix) == 1:
        return rows * matrix
    return rows @ matrix if is_on_gpu(rows) else np.matmul(rows[:, None], matrix)[:, 0]


def store_on_gpu(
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


def _is_compiled(images: Array, *others: Array) -> bool:
    if any(array.dtype.char in "eg" for array in (images, *others)):  # no compiled loop reads these
        return False
    return is_on_gpu(images) or images.shape[1] >= _PIXELS_WORTH_COMPILING


def _twin() -> Any:
    from gpu_dr.background import mode_sums_cpu

    return mode_sums_cpu


@functools.cache
def _limits(integer: np.dtype, real: np.dtype) -> tuple[float, float]:
    """The range of `integer`, narrowed where its top would round up in `real` and wrap."""
    low, high = np.iinfo(integer).min, np.iinfo(integer).max
    top = real.type(high)
    return float(low), float(top if int(top) <= high else np.nextafter(top, real.type(0)))
