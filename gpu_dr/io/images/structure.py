"""Recognising a file that is laid out like a known one, far faster than parsing it."""

from typing import Any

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
