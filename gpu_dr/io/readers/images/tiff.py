"""TIFF and BigTIFF, read by tifffile. Uncompressed pages are then read without it."""

import io
import json
import math
import re
import struct
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from gpu_dr.data.source import FillingSource, Source
from gpu_dr.data.stack import Stack
from gpu_dr.errors import InputError
from gpu_dr.io.damage import check_claim, check_expansion, reading
from gpu_dr.io.readers.images.pixels import to_grey
from gpu_dr.io.readers.images.stored import Layout, StoredFrames, Structure, in_rising_order

# Size, depth, compression, strips, tiles and samples.
_PIXEL_TAGS = frozenset({256, 257, 258, 259, 266, 273, 277, 279, 284, 317, 322, 323, 324, 325, 339})
# With those: the kind of page, its colours, and pointers to other parts of the file.
_LAYOUT_TAGS = (
    _PIXEL_TAGS
    | {254, 255, 262, 278, 288, 289, 320, 330, 338, 347, 400, 513, 514, 529, 530, 531, 532}
    | {32997, 32998, 34665, 34853, 40965}
)


def next_page_at(tiff: tifffile.TiffFile, page: Any) -> int:
    """Where the offset of the next page is stored, behind the last of this one's tags.

    tifffile only logs a tag that it cannot read. Without a layout tag, it would misread the pixels.
    """
    form, file = tiff.tiff, tiff.filehandle
    file.seek(page.offset)
    (n_tags,) = struct.unpack(form.tagnoformat, file.read(form.tagnosize))
    entry = f"{tiff.byteorder}H{form.tagsize - 2}x"
    for (code,) in struct.iter_unpack(entry, file.read(n_tags * form.tagsize)):
        if code in _PIXEL_TAGS and code not in page.tags:
            raise ValueError(f"its tag {code}, which says how the pixels are stored, is unreadable")
    return file.tell()


def structure_of(tiff: tifffile.TiffFile, pages: list[Any]) -> Structure:
    """The bytes that another file must share to have its pixels in the same places."""
    form = tiff.tiff
    ranges = [(0, 2 * form.offsetsize)]
    for page in pages:
        ranges += [(page.offset, form.tagnosize), (next_page_at(tiff, page), form.offsetsize)]
        for tag in page.tags:
            if tag.code in _LAYOUT_TAGS:
                ranges += [(tag.offset, form.tagsize), (tag.valueoffset, tag.valuebytecount)]
            else:
                ranges += [(tag.offset, 2)]
    return Structure(tiff.filehandle, ranges)


def descriptive_tags(tiff: tifffile.TiffFile, page: Any) -> list[tuple[Any, ...]]:
    """The other tags of a page, in the form that tifffile writes."""
    return [tag.astuple() for tag in page.tags if tag.code not in _LAYOUT_TAGS]


_BEST_RATIOS = {1: 8, 5: 4096, 8: 8256, 32946: 8256, 32773: 512}  # none, LZW, zlib, PackBits
_BEST_RATIO_OTHERWISE = 2**16
_RGB, _YCBCR, _JPEG = 2, 6, (6, 7)


class DecodedPages(FillingSource):
    """Pages that need a decoder. Their places are kept, so none is searched for twice."""

    def __init__(self, path: Path, pages: Sequence[Any]) -> None:
        self.path, self.page_offsets = path, [page.offset for page in pages]
        self.shape = (len(pages), pages[0].imagelength, pages[0].imagewidth)
        self.dtype = np.dtype(np.uint8 if pages[0].dtype == bool else pages[0].dtype)

    def files(self) -> list[Path]:
        return [self.path]

    def read_into(self, out: np.ndarray, frames: np.ndarray, points: slice) -> None:
        with reading(self.path, "an image file"), open_tiff(self.path) as tiff:
            for frame, row in zip(frames, out, strict=True):
                page = page_at(tiff, self.page_offsets[frame])
                _check_page(self.path, page, tiff.filehandle.size)
                planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]
                pixels = planes[0] if len(planes) == 1 else np.moveaxis(planes[..., 0], 0, -1)
                row[...] = to_grey(pixels).reshape(-1)[points]


def open_tiff(path: Path | io.BytesIO) -> tifffile.TiffFile:
    """With the dialects off that make tifffile index a whole file, or guess its pages."""
    return tifffile.TiffFile(path, is_lsm=False, is_ndpi=False, is_scanimage=False)


def page_at(tiff: tifffile.TiffFile, offset: int) -> Any:
    if offset == tiff.pages.first.offset:
        return tiff.pages.first
    tiff.filehandle.seek(offset)
    return tifffile.TiffPage(tiff, index=1)


def image_pages(tiff: tifffile.TiffFile) -> list[Any]:
    """Every page but thumbnails. Unlike tifffile, this takes a broken chain for an error."""
    pages: dict[int, Any] = {}
    form, file = tiff.tiff, tiff.filehandle
    offset = tiff.pages.first.offset
    while offset:
        check_claim(file.path, offset + form.tagnosize, file.size)
        if offset in pages:
            raise ValueError("its pages form a loop")
        pages[offset] = page_at(tiff, offset)
        file.seek(next_page_at(tiff, pages[offset]))
        (offset,) = struct.unpack(form.offsetformat, file.read(form.offsetsize))
    return [page for page in pages.values() if not page.is_reduced] or list(pages.values())


def open_images(path: Path) -> Stack:
    with open_tiff(path) as tiff:
        pages = image_pages(tiff)
        first = pages[0]
        for number, page in enumerate(pages):
            _check_page(path, page, tiff.filehandle.size)
            if _describe(page) != _describe(first):
                raise InputError(
                    f"Page {number} of {path} is {_describe(page)}, but page 0 is "
                    f"{_describe(first)}. Save the frames alone, in one size and type."
                )
        source: Any = _stored_pages(path, tiff, pages) or DecodedPages(path, pages)
        # A plain series is often saved as channels too, but then has no other axis.
        if 1 < (channels := _channels(tiff, first)) < source.shape[0]:
            source.channels = channels
        return Stack(source)


def _channels(tiff: tifffile.TiffFile, page: Any) -> int:
    """How many pages in a row belong to one instant."""
    if page.samplesperpixel > 1:
        return 1
    if tiff.is_imagej:
        return int((tiff.imagej_metadata or {}).get("channels", 1))
    stated = page.is_ome and re.search(r'SizeC="(\d+)"', page.description)
    return int(stated[1]) if stated else 1


def _describe(page: Any) -> str:
    return f"{page.imagelength} x {page.imagewidth} {page.dtype.name}"


def _check_page(path: Path, page: Any, size: int) -> None:
    if page.dtype is None or page.dtype.kind not in "biuf" or page.imagedepth != 1:
        raise ValueError("its pixels are not real numbers on a plane")
    as_rgb = page.photometric == _RGB or (page.photometric == _YCBCR and page.compression in _JPEG)
    has_alpha = page.samplesperpixel == 2 and any(page.extrasamples)
    if page.samplesperpixel > 1 and not (as_rgb or has_alpha):
        raise InputError(
            f"{path} has {page.samplesperpixel} channels that are neither RGB nor grey with alpha. "
            "Save it as grey or RGB, with one frame a page."
        )
    offsets, counts = page.dataoffsets, page.databytecounts
    sizes = (*page.shaped, *page.chunks, page.rowsperstrip, *offsets, *counts)
    if not all(isinstance(number, int) and number >= 0 for number in sizes):
        raise ValueError("a size or an offset is not a whole number")  # a tag may have any type
    if len(offsets) != math.prod(page.chunked) or not (all(offsets) and all(counts)):
        raise ValueError("a part of an image is missing")
    check_claim(path, max(map(sum, zip(offsets, counts, strict=True))), size)
    ratio = _BEST_RATIOS.get(page.compression, _BEST_RATIO_OTHERWISE)
    for shape in (page.shape, page.chunks):
        n_bytes = math.prod(shape) * page.dtype.itemsize
        check_expansion(path, n_bytes, min(size, sum(counts)), ratio)


def _stored_pages(path: Path, tiff: tifffile.TiffFile, pages: list[Any]) -> Source | None:
    layouts = {_layout(page, tiff.byteorder) for page in pages}
    if len(layouts) > 1 or (layout := layouts.pop()) is None:
        return None
    offsets: Sequence[int] = [page.dataoffsets[0] for page in pages]
    if len(pages) == 1 and (count := _frames_behind(tiff, pages[0])) > 1:
        offsets = range(offsets[0], offsets[0] + count * layout.frame_bytes, layout.frame_bytes)
    elif not in_rising_order(offsets, layout):
        return None
    stored = StoredFrames(path, offsets, layout)
    if len(offsets) == len(pages) <= 2 and not tiff.is_imagej:
        stored.structure = structure_of(tiff, pages)
    return stored


def _frames_behind(tiff: tifffile.TiffFile, page: Any) -> int:
    """ImageJ beyond 4 GB, MetaMorph and tifffile may describe only the first of their frames."""
    if tiff.is_imagej:
        return int((tiff.imagej_metadata or {}).get("images", 1))
    if page.is_stk:
        return page.tags["UIC2tag"].count if "UIC2tag" in page.tags else 1
    if '"truncated": true' in (page.shaped_description or ""):
        return math.prod(json.loads(page.shaped_description)["shape"]) // page.size
    return 1


def _layout(page: Any, byte_order: str) -> Layout | None:
    bits, offsets, counts = page.bitspersample, page.dataoffsets, page.databytecounts
    packed = bits != 8 * page.dtype.itemsize
    plain = (page.compression, page.predictor, page.fillorder, page.samplesperpixel) == (1, 1, 1, 1)
    if not plain or page.is_tiled or (packed and (page.dtype.kind != "u" or bits > 16)):
        return None
    dtype = page.dtype.newbyteorder(byte_order)
    layout = Layout(page.imagelength, page.imagewidth, dtype, bits if packed else None)
    strip = page.rowsperstrip * layout.row_bytes
    in_one_piece = offsets == tuple(range(offsets[0], offsets[0] + len(offsets) * strip, strip))
    return layout if in_one_piece and sum(counts) >= layout.frame_bytes else None
