"""Uncompressed frames at known places in a file, as in most camera formats."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from gpu_dr.data.scratch import read_at
from gpu_dr.data.source import FillingSource
from gpu_dr.io.damage import check_claim, check_unchanged, reading, stamp_of
from gpu_dr.io.readers.images.pixels import pack_rows, to_grey, unpack_rows

_LARGEST_GAP = 4096


class Structure:
    """The bytes of a file in some `(offset, length)` ranges, kept as masked integers."""

    def __init__(self, file: Any, ranges: list[tuple[int, int]]) -> None:
        pieces: list[list[int]] = []
        for start, length in sorted(ranges):
            if not pieces or start > pieces[-1][1] + _LARGEST_GAP:
                pieces.append([start, start, 0])
            piece = pieces[-1]
            piece[1] = max(piece[1], start + length)
            piece[2] |= ((1 << 8 * length) - 1) << 8 * (start - piece[0])
        self._pieces = [(start, end - start, mask) for start, end, mask in pieces]
        self._expected = self._read(file)

    def matches(self, file: Any) -> bool:
        return self._read(file) == self._expected

    def _read(self, file: Any) -> list[int]:
        values = []
        for start, length, mask in self._pieces:
            file.seek(start)
            values.append(int.from_bytes(file.read(length), "little") & mask)
        return values


_COPY_BYTES = 2**22


@dataclass(frozen=True)
class Layout:
    """How the pixels of one frame lie in the file."""

    height: int
    width: int
    dtype: np.dtype  # with the file's byte order
    packed_bits: int | None = None
    channels: str = "y"  # or "rgb", or "bgr"
    bottom_up: bool = False
    row_padding: int = 0

    @cached_property
    def row_bytes(self) -> int:
        bits = self.packed_bits or 8 * self.dtype.itemsize
        return -(-self.width * len(self.channels) * bits // 8) + self.row_padding

    @property
    def frame_bytes(self) -> int:
        return self.height * self.row_bytes

    @cached_property
    def is_plain(self) -> bool:
        """Whether the bytes are the pixels of a NumPy array, in order."""
        return self == Layout(self.height, self.width, self.dtype)

    def decode(self, rows: np.ndarray) -> np.ndarray:
        rows = rows[:, : self.row_bytes - self.row_padding]
        if self.packed_bits:
            pixels = unpack_rows(rows, self.packed_bits, self.width * len(self.channels))
        else:
            pixels = rows.view(self.dtype)
        pixels = pixels.reshape(len(rows), self.width, len(self.channels))
        grey = to_grey(pixels[..., ::-1] if self.channels == "bgr" else pixels)
        return grey[::-1] if self.bottom_up else grey

    def encode(self, image: np.ndarray) -> np.ndarray:
        image = image[::-1] if self.bottom_up else image
        if len(self.channels) > 1:
            image = np.repeat(image, len(self.channels), axis=1)
        if self.packed_bits:
            rows = pack_rows(image, self.packed_bits)
        else:
            rows = np.ascontiguousarray(image, self.dtype).view(np.uint8)
        return np.pad(rows, ((0, 0), (0, self.row_padding))) if self.row_padding else rows


class StoredFrames(FillingSource):
    """Reads only the rows that hold the points asked for."""

    cheap_points = True
    structure: Structure | None = None  # set where other files are likely to be laid out alike

    def __init__(self, path: Path, offsets: Sequence[int], layout: Layout) -> None:
        if (
            min(layout.height, layout.width, len(offsets)) < 1
            or min(offsets[0], layout.row_padding) < 0
        ):
            raise ValueError(f"it claims {len(offsets)} frames of {layout.height} x {layout.width}")
        self._stamp = stamp_of(path)
        check_claim(path, int(offsets[-1]) + layout.frame_bytes, self._stamp.size)
        self.path, self.offsets, self.layout = path, offsets, layout
        self.shape = (len(offsets), layout.height, layout.width)
        self.dtype = layout.dtype.newbyteorder("=")

    def files(self) -> list[Path]:
        return [Path(self.path)]

    def read_into(self, out: np.ndarray, frames: np.ndarray, points: slice) -> None:
        with reading(self.path, "an image file"), open(self.path, "rb", buffering=0) as file:
            check_unchanged(self.path, self._stamp, file.fileno())
            self._read(file, out, frames, points)

    def is_alike(self, path: str) -> bool:
        """Whether another file has the structure of this one."""
        return self.read_alike(path, np.empty((0, 0), self.dtype), np.arange(0), slice(0, 0))

    def read_alike(self, path: str, out: np.ndarray, frames: np.ndarray, points: slice) -> bool:
        """Read from another file instead, if it proves to have the structure of this one."""
        if self.structure is None:
            return False
        with reading(path, "an image file"), open(path, "rb", buffering=0) as file:
            if alike := self.structure.matches(file):
                self._read(file, out, frames, points)
        return alike

    def read_first_frames(self, paths: Iterable[str], out: np.ndarray, points: slice) -> int:
        """The shortest way through many small files. Returns how many rows of `out` it filled.

        It stops at a file that differs or fails in any way, and leaves that to `read_alike`.
        """
        if self.structure is None or not (self.layout.is_plain and self.layout.dtype.isnative):
            return 0
        start, done = int(self.offsets[0]) + points.start * out.itemsize, 0
        with suppress(OSError):
            for path, row in zip(paths, out, strict=True):
                with open(path, "rb", buffering=0) as file:
                    if not self.structure.matches(file):
                        break
                    file.seek(start)
                    if file.readinto(row) != row.nbytes:
                        break
                done += 1
        return done

    def _read(self, file: BinaryIO, out: np.ndarray, frames: np.ndarray, points: slice) -> None:
        layout = self.layout
        if layout.is_plain:
            for frame, row in zip(frames, out, strict=True):
                read_at(file, int(self.offsets[frame]) + points.start * row.itemsize, row)
            if not layout.dtype.isnative:
                out[...] = out.view(layout.dtype)
            return
        first, last = points.start // layout.width, -(-points.stop // layout.width)
        skipped = layout.row_bytes * (layout.height - last if layout.bottom_up else first)
        rows = np.empty((last - first, layout.row_bytes), np.uint8)
        start = points.start - first * layout.width
        for frame, row in zip(frames, out, strict=True):
            read_at(file, int(self.offsets[frame]) + skipped, rows)
            pixels = layout.decode(rows)
            if row.size == pixels.size:
                row.reshape(pixels.shape)[...] = pixels
            else:
                row[...] = pixels.reshape(-1)[start : start + row.size]

    def write_copy(self, target: Path, images: Iterable[np.ndarray]) -> None:
        """A copy of the file with other pixels, and every other byte as it is."""
        with open(self.path, "rb") as source, open(target, "wb") as copied:
            for offset, image in zip(self.offsets, images, strict=True):
                _copy_until(int(offset), source, copied)
                copied.write(self.layout.encode(image).data)
                source.seek(copied.tell())
            _copy_until(os.fstat(source.fileno()).st_size, source, copied)


def _copy_until(end: int, source: BinaryIO, target: BinaryIO) -> None:
    for start in range(source.tell(), end, _COPY_BYTES):
        target.write(source.read(min(_COPY_BYTES, end - start)))


def in_rising_order(offsets: Sequence[int], layout: Layout) -> bool:
    """Whether frames follow one another without overlap, as `StoredFrames` expects."""
    return bool((np.diff(offsets) >= layout.frame_bytes).all())
