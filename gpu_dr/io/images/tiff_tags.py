"""Telling the tags that say where a TIFF's pixels lie from those that describe the recording."""

from typing import Any

import tifffile

from gpu_dr.io.images.structure import Structure

# Size, depth, compression, strips, tiles, samples, and pointers to other parts of the file.
_LAYOUT_TAGS = frozenset(
    {254, 255, 256, 257, 258, 259, 262, 266, 273, 277, 278, 279, 284, 317, 320, 338, 339, 347}
    | {288, 289, 322, 323, 324, 325, 330, 400, 513, 514, 529, 530, 531, 532, 32997, 32998}
    | {34665, 34853, 40965}
)


def structure_of(tiff: tifffile.TiffFile, pages: list[Any]) -> Structure:
    """The bytes that another file must share to have its pixels in the same places."""
    form = tiff.tiff
    ranges = [(0, 2 * form.offsetsize)]
    for page in pages:
        entries = page.offset + form.tagnosize
        ranges += [(page.offset, form.tagnosize)]
        ranges += [(entries + len(page.tags) * form.tagsize, form.offsetsize)]
        for tag in page.tags:
            if tag.code in _LAYOUT_TAGS:
                ranges += [(tag.offset, form.tagsize), (tag.valueoffset, tag.valuebytecount)]
            else:
                ranges += [(tag.offset, 2)]
    return Structure(tiff.filehandle, ranges)


def descriptive_tags(tiff: tifffile.TiffFile, page: Any) -> list[tuple[Any, ...]]:
    """The other tags of a page, in the form that tifffile writes."""
    return [tag.astuple() for tag in page.tags if tag.code not in _LAYOUT_TAGS]
