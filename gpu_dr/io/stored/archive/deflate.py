"""Raw Deflate streams (RFC 1951), the only entropy coder of the format."""

import zlib
from collections.abc import Sequence

import numpy as np

_RAW = -15
_OWN_TABLE_BYTES = 160  # a shorter section does not earn back a Huffman table


def deflate(*sections: bytes | np.ndarray, strategy: int = zlib.Z_RLE) -> bytes:
    """One stream. Quantised values hold no repeats but runs, so no others are looked for."""
    coder = zlib.compressobj(6, zlib.DEFLATED, _RAW, 7, strategy)
    coded = []
    for number, section in enumerate(sections):
        data = section.tobytes() if isinstance(section, np.ndarray) else section
        coded.append(coder.compress(data))
        if len(data) >= _OWN_TABLE_BYTES and number < len(sections) - 1:
            coded.append(coder.flush(zlib.Z_BLOCK))
    return b"".join([*coded, coder.flush()])


def inflate(data: bytes, at_most: int) -> tuple[np.ndarray, bytes]:
    """The bytes of the stream that `data` starts with, and what follows it."""
    decoder = zlib.decompressobj(_RAW)
    plain = decoder.decompress(data, at_most + 1)
    if len(plain) > at_most or not decoder.eof:
        raise ValueError("a compressed stream has the wrong length")
    return np.frombuffer(plain, np.uint8), decoder.unused_data


def byte_planes(values: np.ndarray, width: int | None = None) -> np.ndarray:
    """`(width, n)`: the lowest byte of every value, then the next, which Deflate codes best."""
    little = np.ascontiguousarray(values, values.dtype.newbyteorder("<")).reshape(-1)
    return little.view(np.uint8).reshape(-1, values.itemsize).T[:width]


def from_byte_planes(planes: np.ndarray, dtype: np.dtype | str) -> np.ndarray:
    little = np.dtype(dtype).newbyteorder("<")
    padded = np.zeros((planes.shape[1], little.itemsize), np.uint8)
    padded[:, : len(planes)] = planes.T
    return padded.view(little).reshape(-1)


def join_parts(parts: Sequence[bytes]) -> bytes:
    lengths = np.array([len(part) for part in parts], np.uint32)
    return b"".join([deflate(byte_planes(lengths)), *parts])


def split_parts(data: bytes, count: int) -> list[bytes]:
    table, rest = inflate(data, 4 * count)
    ends = np.cumsum(from_byte_planes(table.reshape(4, count), "u4"), dtype=np.int64).tolist()
    if ends[-1] != len(rest):
        raise ValueError("the parts of a piece do not add up")
    return [rest[start:end] for start, end in zip([0, *ends], ends, strict=False)]
