"""PCO .b16: a short header, then 16-bit pixels."""

import struct
from pathlib import Path

import numpy as np

from gpu_dr.data.stack import Stack
from gpu_dr.io.readers.images.stored import Layout, StoredFrames, Structure

_HEADER = struct.Struct("<4s4xiii")


def open_images(path: Path) -> Stack:
    with open(path, "rb") as file:
        magic, header_bytes, width, height = _HEADER.unpack(file.read(_HEADER.size))
        if magic != b"PCO-" or header_bytes < _HEADER.size:
            raise ValueError("it has no PCO header")
        stored = StoredFrames(path, [header_bytes], Layout(height, width, np.dtype("<u2")))
        stored.structure = Structure(file, [(0, _HEADER.size)])
    return Stack(stored)
