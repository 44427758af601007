"""Snapshots bit for bit: camera frames through JPEG XL, all else through Zstandard."""

import numpy as np

from gpu_dr.backend.threads import spans
from gpu_dr.io.stored.archive.deflate import (
    byte_planes,
    deflate,
    from_byte_planes,
    inflate,
    join_parts,
    split_parts,
)
from gpu_dr.io.stored.archive.layout import Layout

_EFFORT = 2  # of JPEG XL: 1 is 5% larger, and 3 no smaller on particle images
_ZSTD_LEVEL = 1


def coding_for(shape: tuple[int, ...], dtype: np.dtype) -> str:
    return "jpegxl" if len(shape) > 2 and dtype.name in ("uint8", "uint16") else "zstd"


def encode_chunk(layout: Layout, snapshots: np.ndarray) -> bytes:
    return join_parts([_encode(layout, snapshots[s]) for s in spans(len(snapshots), layout.group)])


def decode_chunk(
    layout: Layout, data: bytes, n: int, rows: np.ndarray, points: slice, out: np.ndarray
) -> None:
    """Write chosen `rows` of a chunk of `n` to `out`. Only their groups are decoded."""
    groups = spans(n, layout.group)
    parts, (numbers, within) = split_parts(data, len(groups)), np.divmod(rows, layout.group)
    for number in np.unique(numbers):
        group = _decode(layout, parts[number], groups[number].stop - groups[number].start)
        out[numbers == number] = group[within[numbers == number], points]


def _encode(layout: Layout, rows: np.ndarray) -> bytes:
    import imagecodecs

    if layout.coding == "jpegxl":
        # Cameras leave low bits empty or stretch their counts, so the values in use are numbered.
        used = np.zeros(2 ** (8 * rows.itemsize), bool)
        used[rows] = True
        picture = (used.cumsum() - 1).astype(rows.dtype).take(rows).reshape(-1, layout.shape[-1])
        coded = imagecodecs.jpegxl_encode(picture, lossless=True, effort=_EFFORT, numthreads=1)
        return join_parts([deflate(np.packbits(used)), bytes(coded)])
    # A frame for each plane, as signs and exponents have little in common with the last digits.
    planes = map(np.ascontiguousarray, byte_planes(rows))
    return join_parts([bytes(imagecodecs.zstd_encode(plane, _ZSTD_LEVEL)) for plane in planes])


def _decode(layout: Layout, data: bytes, n: int) -> np.ndarray:
    """Into buffers of the layout's size, so that no stream can claim more memory."""
    import imagecodecs

    dtype, size = np.dtype(layout.dtype), n * layout.n_points
    if layout.coding == "jpegxl":
        picture = np.empty((size // layout.shape[-1], layout.shape[-1]), dtype)
        used, coded = split_parts(data, 2)
        values = np.flatnonzero(np.unpackbits(inflate(used, 2**13)[0])).astype(dtype)
        return values.take(imagecodecs.jpegxl_decode(coded, numthreads=1, out=picture)).reshape(
            n, -1
        )
    planes = np.empty((dtype.itemsize, size), np.uint8)
    for plane, part in zip(planes, split_parts(data, len(planes)), strict=True):
        if len(imagecodecs.zstd_decode(part, out=plane.data)) != size:
            raise ValueError("a compressed stream has the wrong length")
    return from_byte_planes(planes, dtype).reshape(n, -1)
