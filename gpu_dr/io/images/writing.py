"""Writing one image file, as like the file that its frames came from as it can be."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from gpu_dr.errors import OutputError
from gpu_dr.io.images import open_images
from gpu_dr.io.images.stored import StoredFrames

_DTYPES = {
    ".png": ("uint8", "uint16"),
    ".bmp": ("uint8",),
    ".jpg": ("uint8",),
    ".b16": ("uint16",),
    ".im7": ("uint16", "float32"),
}


def can_hold(suffix: str, dtype: np.dtype) -> bool:
    return suffix in (".tif", ".btf") or dtype.name in _DTYPES.get(suffix, ())


def write_images(
    partial: Path,
    target: Path,
    images: Iterable[np.ndarray],
    shape: tuple[int, ...],
    dtype: np.dtype,
    model: str | None,
    pages: np.ndarray | None,
) -> None:
    """Write to `partial` the file that is to become `target`. `pages` count through `model`."""
    suffix = target.suffix.lower()
    if suffix in (".png", ".bmp", ".jpg", ".jpeg"):
        from gpu_dr.io.images.picture import write_picture

        return write_picture(partial, suffix, next(iter(images)))
    original = open_images(model).source if model else None
    same_format = model is not None and Path(model).suffix.lower()[:4] == suffix[:4]
    try:
        if (
            isinstance(original, StoredFrames)
            and same_format
            and (original.shape, original.dtype) == (shape, dtype)
            and np.array_equal(pages, range(shape[0]))  # type: ignore[arg-type]
        ):
            return original.write_copy(partial, images)
        from gpu_dr.io.images.tiff_writing import write_tiff

        n_bytes = int(np.prod(shape)) * dtype.itemsize
        return write_tiff(partial, images, n_bytes, model if same_format else None, pages)
    except OverflowError as error:
        raise OutputError(
            f"{target.name} cannot be written like its original: {error}. Save to .h5 or .npy."
        ) from error
