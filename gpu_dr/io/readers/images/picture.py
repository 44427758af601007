"""PNG, BMP and JPEG."""

import io
import os
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
from PIL import BmpImagePlugin, Image, ImageFile, JpegImagePlugin, PngImagePlugin

from gpu_dr.data.source import FillingSource
from gpu_dr.data.stack import Stack
from gpu_dr.io.damage import check_expansion, check_piece, read_whole, reading
from gpu_dr.io.output import CheckedFile
from gpu_dr.io.readers.images.pixels import to_grey
from gpu_dr.io.readers.images.stored import Layout, StoredFrames, Structure

_FORMATS: dict[bytes, tuple[Any, int]] = {  # by first bytes: the reader, and most pixels a byte
    b"\x89P": (PngImagePlugin.PngImageFile, 8256),
    b"BM": (BmpImagePlugin.BmpImageFile, 256),
    b"\xff\xd8": (JpegImagePlugin.JpegImageFile, 1024),
}
_PNG_DEPTH_AT = 24
_BMP_CHANNELS = {"L": "y", "BGR": "bgr"}


class Picture(FillingSource):
    def __init__(self, path: Path, shape: tuple[int, ...], dtype: type) -> None:
        self.path, self.shape, self.dtype = path, shape, np.dtype(dtype)

    def files(self) -> list[Path]:
        return [self.path]

    def read_into(self, out: np.ndarray, frames: np.ndarray, points: slice) -> None:
        with reading(self.path, "an image file"):
            out[...] = to_grey(np.atleast_3d(_decode(self.path))).reshape(-1)[points]


def _opened(path: Path, file: io.BufferedIOBase, size: int) -> ImageFile.ImageFile:
    """Not through `Image.open`, whose limit on pixels would take the place of ours."""
    file.seek(0)
    if (found := _FORMATS.get(file.read(2))) is None:
        raise ValueError("it has no PNG, BMP or JPEG header")
    file.seek(0)
    open_as, best_ratio = found
    image = open_as(file)
    check_expansion(path, image.width * image.height, size, best_ratio)
    check_piece(path, image.width * image.height * len(image.getbands()))
    return image


def _decode(path: Path) -> np.ndarray:
    data = read_whole(path)
    image = _opened(path, io.BytesIO(data), len(data))
    if image.format == "PNG":  # Pillow would cut 16-bit colour to 8 bits
        pixels, depth = imagecodecs.png_decode(data), data[_PNG_DEPTH_AT]
        is_stretched = depth < 8 and image.mode != "P"
        return pixels // (255 // (2**depth - 1)) if is_stretched else pixels
    return np.asarray(image if image.mode in ("1", "L", "RGB") else image.convert("RGB"))


def open_images(path: Path) -> Stack:
    with open(path, "rb") as file:
        head = file.read(_PNG_DEPTH_AT + 1)
        image = _opened(path, file, os.fstat(file.fileno()).st_size)
        codec, _, offset, details = image.tile[0]
        if codec == "raw" and isinstance(details, tuple) and details[0] in _BMP_CHANNELS:
            channels, stride, direction = _BMP_CHANNELS[details[0]], details[1], details[2]
            padding = stride - image.width * len(channels)
            layout = Layout(
                *image.size[::-1], np.dtype("u1"), None, channels, direction < 0, padding
            )
            stored = StoredFrames(path, [offset], layout)
            stored.structure = Structure(file, [(0, offset)])
            return Stack(stored)
    is_deep = image.format == "PNG" and head[_PNG_DEPTH_AT] == 16
    return Stack(Picture(path, (1, image.height, image.width), np.uint16 if is_deep else np.uint8))


def write_picture(target: Path, suffix: str, image: np.ndarray) -> None:
    image = np.ascontiguousarray(image)
    if suffix == ".png":
        target.write_bytes(imagecodecs.png_encode(image, level=1))
    else:
        with CheckedFile(target) as file:
            Image.fromarray(image).save(file, "BMP" if suffix == ".bmp" else "JPEG", quality=100)
