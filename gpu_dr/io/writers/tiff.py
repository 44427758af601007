"""Writing TIFF pages with the tags, depth and compression of the pages that they came from."""

import io
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from gpu_dr.data.source import Shell
from gpu_dr.io.output import CheckedFile
from gpu_dr.io.readers.images.pixels import pack_rows
from gpu_dr.io.readers.images.tiff import descriptive_tags, image_pages, open_tiff

_CLASSIC_TIFF_BYTES = 2**31  # of the 4 GB, leave room for tags and for LZW growing noise
_LOSSLESS = (5, 8, 32773, 32946, 34925, 50000)


def write_tiff(
    target: Path,
    images: Iterable[np.ndarray],
    n_bytes: int,
    model: str | Shell | None,
    pages: np.ndarray | None,
) -> None:
    with CheckedFile(target) as file:
        _write_pages(file, images, n_bytes, model, pages)


def tags_of(
    model: str | Shell, pages: np.ndarray, shape: tuple[int, ...], dtype: np.dtype
) -> bytes:
    """A TIFF of tiny pages, with all that images of this shape would inherit from `model`."""
    file, tiny = io.BytesIO(), np.zeros((1, 8), dtype)
    _write_pages(file, [tiny] * len(pages), 0, model, pages, shape)
    return file.getvalue()


def _write_pages(
    file: Any,
    images: Iterable[np.ndarray],
    n_bytes: int,
    model: str | Shell | None,
    pages: np.ndarray | None,
    shape: tuple[int, ...] | None = None,
) -> None:
    with ExitStack() as files:
        source = io.BytesIO(model.tags) if isinstance(model, Shell) else model and Path(model)
        tiff = files.enter_context(open_tiff(source)) if source else None
        originals = image_pages(tiff) if tiff else []
        writer = files.enter_context(
            tifffile.TiffWriter(
                file,
                bigtiff=n_bytes > _CLASSIC_TIFF_BYTES or bool(tiff and tiff.is_bigtiff),
                byteorder=tiff.byteorder if tiff else "<",
                ome=False,
            )
        )
        for number, image in enumerate(images):
            image = image.view(np.uint8) if image.dtype == bool else image
            if tiff is None or pages is None:
                writer.write(image, photometric="minisblack", metadata=None, software=False)
                continue
            page = originals[min(pages[number], len(originals) - 1)]
            before = model.image_shape if isinstance(model, Shell) else page.shape
            is_whole = len(pages) == len(originals) and (shape or image.shape) == before
            _write_like(writer, image, page, is_whole)


def _write_like(writer: Any, image: np.ndarray, page: Any, is_whole: bool) -> None:
    tiff = page.parent
    tags = {tag[0]: tag for tag in descriptive_tags(tiff, page)}
    if not is_whole and (page.is_imagej or page.is_ome or page.is_shaped):
        del tags[270]  # it states the number and size of the pages, which have changed
    for code in (282, 283, 296):
        tags.pop(code, None)
    texts = {code: tags.pop(code)[3].rstrip(b"\0") for code in (270, 305) if code in tags}
    settings = {
        "photometric": "miniswhite" if page.photometric == 0 else "minisblack",
        "description": texts.get(270),
        "software": texts.get(305, False),
        "extratags": list(tags.values()),
        "metadata": None,
        "maxworkers": 1,
    }
    if all(0 not in page.tags.valueof(code, (0,)) for code in (282, 283)):
        resolution = page.tags[282].value, page.tags[283].value
        settings |= {"resolution": resolution, "resolutionunit": page.resolutionunit}
    same_type = image.dtype == page.dtype
    if same_type and image.dtype.kind == "u" and page.bitspersample != 8 * image.itemsize:
        strips = iter([pack_rows(image, page.bitspersample).tobytes()])
        layout = {"shape": image.shape, "dtype": image.dtype, "rowsperstrip": len(image)}
        writer.write(strips, bitspersample=page.bitspersample, **layout, **settings)
        return
    if page.compression in _LOSSLESS:
        predictor = page.predictor if same_type else None
        settings |= {"compression": page.compression, "predictor": predictor}
    writer.write(image, **settings)
