"""What DaVis's images, vectors and sets share: header, packings, scales and cameras."""

import re
import struct
import threading
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from gpu_dr.data.metadata import are_usable
from gpu_dr.errors import InputError, library
from gpu_dr.io.damage import GREATEST_COMPRESSION, check_claim, check_piece

HEADER_BYTES = 256
PLAIN, IMX, ZLIB, PACKED_12_BITS, LZ4 = 0, 1, 2, 3, 20
_HEADER = struct.Struct("<4h4i3h")
_ITEM = struct.Struct("<2i")
_END, _ATTRIBUTE = 0, 6
_SCALE_ITEMS = {1: "x", 2: "y", 4: "intensity"}
_SCALE = re.compile(r"\s*(\S+)\s+([^\s\0]+)[\s\0]?([^\0\n]*)")


class Header(NamedTuple):
    version: int
    packing: int
    format: int  # above 0 for vectors
    sparse: int
    nx: int
    ny: int
    nz: int
    frames: int
    scalars: int
    grid: int
    extras: int  # bit flags for what follows the items


class Scale(NamedTuple):
    slope: float
    offset: float
    unit: str | None


@dataclass
class Items:
    end: int
    x: Scale | None = None
    y: Scale | None = None
    intensity: Scale | None = None
    attributes: dict[str, str] = field(default_factory=dict)

    def scales(self, frame: int) -> list[Scale | None]:
        """Of x, y and the values. A frame's own replace the file's, as for a second camera."""
        own = (self.attributes.get(f"FrameScale{letter}{frame}") for letter in "XYI")
        shared = self.x, self.y, self.intensity
        return [
            parse_scale(text) if text else scale for text, scale in zip(own, shared, strict=True)
        ]


def read_header(data: bytes, path: Path) -> Header:
    check_claim(path, HEADER_BYTES, len(data))
    header = Header(*_HEADER.unpack_from(data))
    if min(header.nx, header.ny, header.nz, header.frames) < 1 or header.version >= 18:
        raise InputError(f"{path} is damaged or is not a file of DaVis 7 or later.")
    if header.sparse:
        raise InputError(f"{path} is a sparse DaVis buffer. Save it from DaVis as a full one.")
    return header


def unpack_planes(data: bytes, header: Header, n_bytes: int, path: Path) -> tuple[bytes, int]:
    """The `n_bytes` that follow the header, and the offset of the items behind them."""
    return unpack(data, HEADER_BYTES, header.packing, n_bytes, path)


def unpack(data: bytes, start: int, packing: int, n_bytes: int, path: Path) -> tuple[bytes, int]:
    if packing == PLAIN:
        check_claim(path, start + n_bytes, len(data))
        return data[start : start + n_bytes], start + n_bytes
    if packing not in (ZLIB, LZ4):
        raise InputError(
            f"{path} is damaged, or uses DaVis's packing {packing}, which cannot be read. "
            "Save it from DaVis without compression."
        )
    width = 4 if packing == ZLIB else 8
    length, start = int.from_bytes(data[start : start + width], "little"), start + width
    check_claim(path, start + length, len(data))
    check_claim(path, n_bytes, length * GREATEST_COMPRESSION)
    check_piece(path, n_bytes)
    packed = data[start : start + length]
    if packing == ZLIB:
        content = zlib.decompressobj().decompress(packed, n_bytes + 1)
    else:
        import imagecodecs

        content = bytes(imagecodecs.lz4_decode(packed, out=n_bytes))
    if len(content) != n_bytes:
        raise InputError(f"{path} is damaged: it does not unpack to the size in its header.")
    return content, start + length


def read_items(data: bytes, offset: int) -> Items:
    """Scales and attributes. Raises ValueError if they are cut short, as the scales may be lost."""
    items = Items(offset)
    while True:
        if items.end + _ITEM.size > len(data):
            raise ValueError("it is truncated before the end of its scales and attributes")
        kind, length = _ITEM.unpack_from(data, items.end)
        if length < 0:
            raise ValueError("an attribute has a negative length")
        start, items.end = items.end + _ITEM.size, items.end + _ITEM.size + length
        if kind == _END:
            return items
        text = data[start : items.end].decode("cp1252", errors="replace")
        if kind in _SCALE_ITEMS:
            setattr(items, _SCALE_ITEMS[kind], parse_scale(text))
        elif kind == _ATTRIBUTE:
            name, _, value = text.partition("=")
            items.attributes[name] = value


def parse_scale(text: str) -> Scale:
    """Slope, offset and unit, as an item or a `FrameScale` attribute gives them."""
    if not (match := _SCALE.match(text)):
        raise ValueError("a scale is unreadable")
    slope, offset = (float(number.replace(",", ".")) for number in match.group(1, 2))
    if not are_usable([slope, offset]):
        raise ValueError("a scale is not finite")
    return Scale(slope, offset, match[3].strip("[] ") or None)


_one_at_a_time = threading.RLock()  # the library makes no promise about threads


@contextmanager
def lavision(job: str) -> Iterator[Any]:
    module = library("lvpyio", job)
    with _one_at_a_time:
        yield module


def frames_of_camera(
    names: Sequence[str | None], camera: int | None, paired: bool, path: object
) -> list[int]:
    """DaVis names the two frames of its first camera "1A: ..." and "1B: ...", or both "1: ..."."""
    numbers = [re.match(r"\s*(\d+)[A-Za-z]?\s*:", str(name)) for name in names]
    if all(numbers):
        labels: list[Any] = [number and number[1] for number in numbers]
    else:
        each = 2 if paired or (camera is None and len(names) == 2) else 1
        labels = [frame // each for frame in range(len(names))]
    cameras = list(dict.fromkeys(labels))
    if camera is None and len(cameras) == 1:
        camera = 0
    if camera is None or camera not in range(len(cameras)):
        raise InputError(
            f"{path} holds {len(names)} frames an instant, from {len(cameras)} camera(s). "
            f"Give camera, from 0 to {len(cameras) - 1}."
        )
    return [frame for frame, label in enumerate(labels) if label == cameras[camera]]
