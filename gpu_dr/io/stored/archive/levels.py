"""Real numbers to sparse whole levels, and those to bytes."""

import struct
from typing import NamedTuple

import numpy as np

from gpu_dr.io.stored.archive.deflate import byte_planes, deflate, from_byte_planes, inflate

# A level of 1 is kept only where the error it removes is worth its bits, and it costs more of
# them the farther it lies from its neighbours.
_DEAD_ZONE = 0.57
_WIDENING_PER_BIT = 0.06
_ESCAPE = 15
_COUNTS = struct.Struct("<IBB")


class Levels(NamedTuple):
    """The entries of a sequence that are not zero, in multiples of a step."""

    positions: np.ndarray
    values: np.ndarray

    def dense(self, size: int, step: float, dtype: np.dtype) -> np.ndarray:
        sequence = np.zeros(size, dtype)
        sequence[self.positions] = self.values * step
        return sequence


def quantise(sequence: np.ndarray, step: float) -> Levels:
    positions = np.flatnonzero(np.abs(sequence) >= _DEAD_ZONE * step)
    scaled = sequence[positions] / sequence.dtype.type(step)
    size = np.abs(scaled)
    fenced = np.concatenate([[-1], positions, [len(sequence)]])
    spacing = (fenced[2:] - fenced[:-2]).astype(np.float32) / 2
    kept = np.flatnonzero(
        size >= np.minimum(_DEAD_ZONE + _WIDENING_PER_BIT * np.log2(spacing), 1.2)
    )
    rounded = np.maximum(np.floor(size[kept] + 0.45), 1)
    return Levels(positions[kept], np.copysign(rounded, scaled[kept]))


def encode_levels(levels: Levels) -> bytes:
    """A byte for each level, of the zeros before it and its size; then signs and overflows."""
    runs = np.diff(levels.positions, prepend=-1) - 1
    sizes = np.abs(levels.values).astype(np.int64) - 1
    tokens = (np.minimum(runs, _ESCAPE) << 4 | np.minimum(sizes, _ESCAPE)).astype(np.uint8)
    overflows = [_overflow_planes(numbers) for numbers in (runs, sizes)]
    counts = _COUNTS.pack(len(tokens), *map(len, overflows))
    return counts + deflate(tokens, np.packbits(levels.values < 0), *overflows[0], *overflows[1])


def decode_levels(data: bytes, size: int) -> Levels:
    count, *widths = _COUNTS.unpack_from(data)
    if count > size or max(widths) > 8:
        raise ValueError("a block holds more than its shape allows")
    plain, _ = inflate(data[_COUNTS.size :], count * (2 + sum(widths)))
    tokens, signs, rest = np.split(plain, [count, count + -(-count // 8)])
    runs, sizes = (tokens >> 4).astype(np.int64), (tokens & 15).astype(np.int64)
    for numbers, width in zip((runs, sizes), widths, strict=True):
        escaped = np.flatnonzero(numbers == _ESCAPE)
        planes, rest = np.split(rest, [width * len(escaped)])
        numbers[escaped] += from_byte_planes(planes.reshape(width, len(escaped)), "i8")
    positions = np.cumsum(runs + 1) - 1
    if len(rest) or (count and not (runs.min() >= 0 and max(runs.max(), positions[-1]) < size)):
        raise ValueError("a block does not fit its shape")
    return Levels(positions, (sizes + 1.0) * (1 - 2 * np.unpackbits(signs)[:count].view(np.int8)))


def _overflow_planes(numbers: np.ndarray) -> np.ndarray:
    overflow = numbers[numbers >= _ESCAPE] - _ESCAPE
    return byte_planes(overflow, -(-int(overflow.max(initial=0)).bit_length() // 8))
