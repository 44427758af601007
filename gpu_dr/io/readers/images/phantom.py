"""Phantom .cine: a header, a bitmap header, the camera's setup, and a table of frames."""

import math
import os
import struct
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from gpu_dr.data.metadata import Metadata, usable_step
from gpu_dr.data.source import Source, WrappingSource
from gpu_dr.data.stack import Stack
from gpu_dr.errors import InputError, warn
from gpu_dr.io.damage import check_claim
from gpu_dr.io.readers.images.stored import Layout, StoredFrames, in_rising_order

_JPEG, _RAW_COLOUR = 1, 2
_TIME_BLOCK, _AGREES = 1002, 0.005
_PACKED_BITS = {0: None, 256: 10, 1024: 12}
_SETUP_LENGTH, _FRAME_RATE, _DECIMATION, _EXACT_FRAME_RATE = 142, 768, 10388, 10400


def open_images(path: Path) -> Stack:
    with open(path, "rb", buffering=0) as file:
        magic, compression, version, count, bitmap, setup, table = _at(file, 0, "2s2xHH12x4I")
        if magic != b"CI":
            raise ValueError("it has no cine header")
        if compression == _JPEG:
            raise InputError(f"{path} is a JPEG-compressed cine. Save it as a raw cine in PCC.")
        layout = _layout(*_at(file, bitmap, "4xii2xHII"))
        entry = np.dtype("<i8" if version else "<u4")
        size = os.fstat(file.fileno()).st_size
        check_claim(path, table + count * entry.itemsize, size)
        file.seek(table)
        starts = np.frombuffer(file.read(count * entry.itemsize), entry).tolist()
        check_claim(path, max(starts, default=0) + layout.frame_bytes, size)
        offsets = [start + _at(file, start, "I")[0] for start in starts]  # past each annotation
        if not in_rising_order(offsets, layout):
            raise ValueError("its frames overlap")
        dt = _checked_step(_time_step(file, setup), _stamps(file, setup, table, count), path)
    if layout.packed_bits == 10:
        warn(
            "10-bit packed cines hold gamma-coded counts, which are read as stored. "
            "For counts that are linear in light, save the cine unpacked in PCC."
        )
    frames = StoredFrames(path, offsets, layout)
    is_mosaic = compression == _RAW_COLOUR and layout.channels == "y"
    return Stack(_GreyOfMosaic(frames) if is_mosaic else frames, Metadata("images", dt=dt))


class _GreyOfMosaic(WrappingSource):
    """Weights of 1, 2, 1 each way give (R + 2 G + B) / 4 at every pixel of a Bayer filter."""

    def __init__(self, inner: Source) -> None:
        super().__init__(inner)
        self.cheap_points = False

    def read(self, frames: np.ndarray, points: slice) -> np.ndarray:
        out = np.empty((len(frames), points.stop - points.start), self.dtype)
        for row, frame in zip(out, frames, strict=True):
            mosaic = self.inner.read(frame[None], slice(0, self.n_points)).reshape(self.shape[1:])
            wide = np.pad(mosaic, 1, "reflect").astype(np.int32)
            wide = wide[:-2] + 2 * wide[1:-1] + wide[2:]
            row[:] = ((wide[:, :-2] + 2 * wide[:, 1:-1] + wide[:, 2:] + 8) >> 4).ravel()[points]
        return out


def _stamps(file: BinaryIO, setup: int, table: int, count: int) -> np.ndarray:
    """Each frame's seconds from the first, if one of the blocks behind the setup has them."""
    at = setup + _at(file, setup + _SETUP_LENGTH, "H")[0]
    while at + 8 <= table:
        length, kind = _at(file, at, "IH2x")
        if kind == _TIME_BLOCK and length == 8 + 8 * count and at + length <= table:
            # The lowest two bits are flags.
            ticks = (np.frombuffer(file.read(8 * count), "<u8") >> 2).astype(np.int64)
            return (ticks - ticks[:1]) / 2**30
        at += length if length >= 8 else table
    return np.empty(0)


def _checked_step(stated: float | None, stamps: np.ndarray, path: Path) -> float | None:
    """An outside clock overrules the rate that was set. It may give frames in pairs."""
    if len(stamps) < 3 or not (steps := (stamps[2:] - stamps[:-2]) / 2).min() > 0:
        return stated
    if np.ptp(steps) > 0.25 * (step := float(steps.mean())) + 1e-6:
        warn(f"The frames of {path} are not evenly spaced in time, so it gives no dt.")
        return None
    return stated if stated and abs(step - stated) < _AGREES * stated + 1e-6 / len(steps) else step


def _at(file: BinaryIO, offset: int, fields: str) -> tuple[Any, ...]:
    file.seek(offset)
    return struct.unpack(f"<{fields}", file.read(struct.calcsize(f"<{fields}")))


def _layout(width: int, height: int, bits: int, packing: int, frame_bytes: int) -> Layout:
    if bits not in (8, 16, 24, 48) or packing not in _PACKED_BITS or min(width, height) < 1:
        raise ValueError(f"it claims {height} x {width} pixels of {bits} bits, packing {packing}")
    if packed_bits := _PACKED_BITS[packing]:  # packed frames, unlike the others, are top-down
        return Layout(height, width, np.dtype("<u2"), packed_bits)
    dtype = np.dtype("<u2" if bits % 16 == 0 else "u1")
    row_bytes = width * bits // 8
    padding = -row_bytes % 4 if frame_bytes != height * row_bytes else 0
    channels = "bgr" if bits in (24, 48) else "y"
    return Layout(height, width, dtype, None, channels, bottom_up=True, row_padding=padding)


def _time_step(file: BinaryIO, setup: int) -> float | None:
    """Later versions of the setup add a fractional rate, and the frames skipped on saving."""
    (length,) = _at(file, setup + _SETUP_LENGTH, "H")

    def setting(offset: int, field: str) -> float:
        is_there = offset + struct.calcsize(field) <= length
        value = _at(file, setup + offset, field)[0] if is_there else 0
        return float(value) if 0 < value < math.inf else 0.0

    rate = setting(_EXACT_FRAME_RATE, "d") or _at(file, setup + _FRAME_RATE, "I")[0]
    return usable_step((setting(_DECIMATION, "f") or 1) / rate) if rate else None
