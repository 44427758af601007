"""The piece that holds the names, pages and TIFF tags of the files that images came from."""

import json
import os
import zlib
from pathlib import PurePosixPath, PureWindowsPath

import numpy as np

from gpu_dr.backend.threads import map_parallel
from gpu_dr.data.source import Origin, Shell
from gpu_dr.data.stack import Stack
from gpu_dr.io.formats import format_of, suffix_of
from gpu_dr.io.stored.archive.deflate import deflate, inflate, join_parts, split_parts

_MAX_BYTES = 2**30


def encode_names(stack: Stack) -> bytes:
    """Empty for a stack that comes from no image files."""
    if (origin := stack.source.origin()) is None or stack.kind not in ("images", "pairs"):
        return b""
    from gpu_dr.io.writers.tiff import tags_of

    shape, pages = origin.image_shape(stack.shape), origin.page.ravel().copy()
    used, files = np.unique(origin.file.ravel(), return_inverse=True)
    groups = np.split(np.argsort(files, kind="stable"), np.bincount(files).cumsum()[:-1])

    def tags(number: int) -> bytes:
        """Only the pages in use are kept, and they are numbered anew."""
        kept, pages[groups[number]] = np.unique(pages[groups[number]], return_inverse=True)
        is_tiff = suffix_of(origin.paths[used[number]]) in (".tif", ".btf")
        return tags_of(origin.model(used[number]), kept, shape, stack.dtype) if is_tiff else b""

    shells = map_parallel(tags, range(len(used)))
    table = {
        "names": [name.replace(os.sep, "/") for name in origin.names(used)],
        "file": files.tolist(),
        "page": pages.tolist(),
        "pairing": origin.pairing,
    }
    plain = join_parts([json.dumps(table).encode(), join_parts(shells)])
    return deflate(plain, strategy=zlib.Z_DEFAULT_STRATEGY)


def decode_names(data: bytes, shape: tuple[int, ...]) -> Origin:
    text, shells = split_parts(inflate(data, _MAX_BYTES)[0].tobytes(), 2)
    table = json.loads(text)
    names, pairing = [_checked(name) for name in table["names"]], table["pairing"]
    file, page = (np.array(table[key], np.int64).reshape(shape[0], -1) for key in ("file", "page"))
    images = 2 if len(shape) == 4 and pairing != "stacked" else 1
    fits = file.shape == page.shape == (shape[0], images) and page.max() < page.size
    if not (fits and min(file.min(), page.min()) >= 0 and file.max() < len(names)):
        raise ValueError("its file names do not match its snapshots")
    size = Origin(names, file, page, pairing).image_shape(shape)
    tags = split_parts(shells, len(names))
    return Origin(names, file, page, pairing, [Shell(each, size) for each in tags])


def _checked(name: str) -> str:
    """An archive may come from anyone, and must write nothing but images, inside its folder."""
    for path in (PurePosixPath(name), PureWindowsPath(name)):
        if path.anchor or ".." in path.parts or format_of(name).family != "images":
            raise ValueError(f"it names the file {name[:80]!r}, which is no image in a folder")
    return name.replace("/", os.sep)
