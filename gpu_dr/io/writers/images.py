"""Writing one image file, as like the file that its frames came from as it can be."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from gpu_dr.data.source import Shell, Source
from gpu_dr.errors import OutputError
from gpu_dr.io.formats import open_file
from gpu_dr.io.readers.images.stored import StoredFrames

_DTYPES = {
    ".png": ("uint8", "uint16"),
    ".bmp": ("uint8",),
    ".jpg": ("uint8",),
}


def can_hold(suffix: str, dtype: np.dtype) -> bool:
    return suffix in (".tif", ".btf") or dtype.name in _DTYPES.get(suffix, ())


def is_copy_of(
    original: Source, shape: tuple[int, ...], dtype: np.dtype, pages: np.ndarray
) -> bool:
    """Whether the images can take the places of an uncompressed file's own, one for one."""
    return (
        isinstance(original, StoredFrames)
        and (original.shape, original.dtype) == (shape, dtype)
        and np.array_equal(pages, np.arange(shape[0]))
    )


def write_images(
    partial: Path,
    target: Path,
    images: Iterable[np.ndarray],
    shape: tuple[int, ...],
    dtype: np.dtype,
    model: str | Shell | None,
    pages: np.ndarray | None,
) -> None:
    """Write to `partial` the file that is to become `target`. `pages` count through `model`."""
    suffix = target.suffix.lower()
    if isinstance(model, Shell):
        model = model if model.tags else None
    elif model and Path(model).suffix.lower()[:4] != suffix[:4]:  # .tif and .tiff are one format
        model = None
    try:
        if isinstance(model, str) and pages is not None:
            original: Any = open_file(model).source
            if is_copy_of(original, shape, dtype, pages):
                return original.write_copy(partial, images)
            if suffix == ".im7":
                from gpu_dr.io.readers.images.im7 import write_im7

                return write_im7(partial, images, model, pages)
        if suffix in (".png", ".bmp", ".jpg", ".jpeg"):
            from gpu_dr.io.readers.images.picture import write_picture

            return write_picture(partial, suffix, next(iter(images)))
        from gpu_dr.io.writers.tiff import write_tiff

        return write_tiff(partial, images, math.prod(shape) * dtype.itemsize, model, pages)
    except OverflowError as error:
        raise OutputError(
            f"{target.name} cannot be written like its original: {error}. Save to .h5 or .npy."
        ) from error
