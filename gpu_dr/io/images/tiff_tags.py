"""Telling the tags that say where a TIFF's pixels lie from those that describe the recording."""

import struct
from typing import Any

import tifffile

from gpu_dr.io.images.structure import Structure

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
