"""DaVis .im7: the frames of one instant, from one camera or several."""

import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from gpu_dr.data.metadata import Metadata
from gpu_dr.data.source import FillingSource
from gpu_dr.data.stack import Stack
from gpu_dr.errors import InputError
from gpu_dr.io.damage import GREATEST_COMPRESSION, check_claim, check_expansion, read_whole, reading
from gpu_dr.io.readers import davis
from gpu_dr.io.readers.davis import lavision
from gpu_dr.io.readers.images.stored import Layout, StoredFrames

_DTYPES = {0: "<u2", -2: "<u2", -3: "<f4", -4: "<u2", -5: "<f8"}
_BYTE_PIXELS = -2


class PackedFrames(FillingSource):
    """All frames of a file are packed as one stream, so they are unpacked together."""

    def __init__(self, path: Path, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self.path, self.shape, self.dtype = path, shape, dtype

    def files(self) -> list[Path]:
        return [self.path]

    def read_into(self, out: np.ndarray, frames: np.ndarray, points: slice) -> None:
        with reading(self.path, "a DaVis image"):
            pixels = _unpack(read_whole(self.path), self.path)[0].reshape(-1, self.n_points)
            for frame, row in zip(frames, out, strict=True):
                row[...] = pixels[frame, points]


def open_images(path: Path) -> Stack:
    with open(path, "rb") as file:
        header = davis.read_header(file.read(davis.HEADER_BYTES), path)
    dtype = _pixel_type(header, path, path.stat().st_size)
    if header.packing != davis.PLAIN:
        return Stack(PackedFrames(path, (header.frames, header.ny, header.nx), dtype))
    layout = Layout(header.ny, header.nx, dtype)
    end = davis.HEADER_BYTES + header.frames * layout.frame_bytes
    return Stack(StoredFrames(path, range(davis.HEADER_BYTES, end, layout.frame_bytes), layout))


def describe(path: Path) -> tuple[list[Metadata], list[str | None]]:
    """Each frame's scales, and the name of its camera. Both follow the pixels in the file."""
    with reading(path, "a DaVis image"):
        data = read_whole(path)
        pixels, end = _unpack(data, path)
        items = davis.read_items(data, end)
        count, height, width = pixels.shape
        metadata = []
        for across, down, _ in map(items.scales, range(count)):
            x, y = (
                scale and scale.offset + scale.slope * np.arange(length)
                for scale, length in ((across, width), (down, height))
            )
            metadata.append(Metadata("images", x, y, length_units=across.unit if across else None))
        return metadata, [items.attributes.get(f"CameraName{frame}") for frame in range(count)]


def _pixel_type(header: davis.Header, path: Path, size: int) -> np.dtype:
    if header.format not in _DTYPES or header.nz != 1:
        raise InputError(
            f"{path} holds no plain grey images (DaVis buffer format {header.format}, "
            f"{header.nz} planes). Export its frames as TIFF; vector fields end in .vc7."
        )
    is_bytes = header.format == _BYTE_PIXELS and header.packing == davis.PLAIN
    dtype = np.dtype("u1" if is_bytes else _DTYPES[header.format])
    if header.packing in (davis.IMX, davis.PACKED_12_BITS) and dtype != "<u2":
        raise ValueError("its packing is for whole counts, but its pixels are not")
    n_pixels = header.frames * header.ny * header.nx
    ratio = 4 if header.packing == davis.IMX else GREATEST_COMPRESSION
    check_expansion(path, n_pixels * dtype.itemsize, size, ratio)
    return dtype


def _unpack(data: bytes, path: Path) -> tuple[np.ndarray, int]:
    """The frames, and the offset of what follows them."""
    header = davis.read_header(data, path)
    dtype, shape = _pixel_type(header, path, len(data)), (header.frames, header.ny, header.nx)
    if header.packing == davis.IMX:
        from gpu_dr.io.readers.images.imx import unpack_imx

        preview_width, preview_height = data[davis.HEADER_BYTES : davis.HEADER_BYTES + 2]
        start = davis.HEADER_BYTES + 2 + preview_width * preview_height
        pixels = np.empty(shape, dtype)
        if (end := unpack_imx(np.frombuffer(data, np.uint8), start, pixels.reshape(-1))) < 0:
            raise ValueError("it is truncated: it ends before its last pixel")
        return pixels, end
    if header.packing == davis.PACKED_12_BITS:
        return _unpack_twelve_bits(data, shape, path)
    n_bytes = header.frames * header.ny * header.nx * dtype.itemsize
    planes, end = davis.unpack_planes(data, header, n_bytes, path)
    return np.frombuffer(planes, dtype).reshape(shape), end


def _unpack_twelve_bits(data: bytes, shape: tuple[int, ...], path: Path) -> tuple[np.ndarray, int]:
    """Four pixels in three words, low bits first. The rest of a row is in whole words."""
    n_rows, (fours, rest) = shape[0] * shape[1], divmod(shape[2], 4)
    n_words = n_rows * (3 * fours + rest)
    check_claim(path, end := davis.HEADER_BYTES + 2 * n_words, len(data))
    words = np.frombuffer(data, "<u2", n_words, davis.HEADER_BYTES).reshape(n_rows, -1)
    a, b, c = (words[:, word : 3 * fours : 3] for word in range(3))
    packed = np.stack([a, a >> 12 | b << 4, b >> 8 | c << 8, c >> 4], axis=-1) & 0xFFF
    return np.hstack([packed.reshape(n_rows, -1), words[:, 3 * fours :]]).reshape(shape), end


def write_im7(target: Path, images: Iterable[np.ndarray], model: str, pages: np.ndarray) -> None:
    """With the scales, masks and attributes of those frames of `model`."""
    with lavision("Writing .im7") as lvpyio, reading(model, "a DaVis image"):
        buffer = lvpyio.read_buffer(model)
    buffer.frames = [buffer.frames[page] for page in pages]
    for frame, image in zip(buffer.frames, images, strict=True):
        frame.components["PIXEL"].planes = [np.array(image)]
    with tempfile.TemporaryDirectory(prefix=".gpu-dr-", dir=target.parent) as scratch:
        named = Path(scratch, "frames.im7")  # the library takes the format from the suffix
        with lavision("Writing .im7") as lvpyio:
            lvpyio.write_buffer(buffer, str(named))
        shutil.move(named, target)
