"""An archive as a lazy stack."""

import functools
import os
from pathlib import Path

import numpy as np

from gpu_dr.backend.device import select_device
from gpu_dr.data.source import FillingSource, Origin, as_slice
from gpu_dr.data.stack import Stack
from gpu_dr.io.damage import reading
from gpu_dr.io.stored.archive import lossless
from gpu_dr.io.stored.archive.basis import decode_basis
from gpu_dr.io.stored.archive.chunks import decode_chunk
from gpu_dr.io.stored.archive.container import Pieces, open_pieces
from gpu_dr.io.stored.archive.header import Header, decode_header
from gpu_dr.io.stored.archive.layout import Layout

_WHAT = "a gpu_dr archive"
_DECODING_BYTES_PER_POINT = 64


class ArchiveSource(FillingSource):
    """Holds the base and the modes; everything else stays in the file until it is read."""

    def __init__(self, pieces: Pieces, layout: Layout, has_names: bool = False) -> None:
        self.pieces, self.layout, self._has_names = pieces, layout, has_names
        self.shape, self.dtype = layout.shape, np.dtype(layout.dtype)
        with reading(pieces.path, _WHAT), np.errstate(all="ignore"):
            coded = pieces.read(0, "its base and modes")
            self._decode = (
                functools.partial(lossless.decode_chunk, layout)
                if layout.is_lossless
                else functools.partial(decode_chunk, layout, decode_basis(layout, coded))
            )

    def origin(self) -> Origin | None:
        return self._origin if self._has_names else None

    @functools.cached_property
    def _origin(self) -> Origin:
        from gpu_dr.io.stored.archive.names import decode_names

        with reading(self.pieces.path, _WHAT):
            return decode_names(self.pieces.read(len(self.pieces) - 2, "its names"), self.shape)

    def files(self) -> list[Path]:
        return [self.pieces.path]

    def read_into(self, out: np.ndarray, frames: np.ndarray, points: slice) -> None:
        numbers, within = np.divmod(frames, self.layout.chunk)
        for number in np.unique(numbers).tolist():
            places = np.flatnonzero(numbers == number)
            run = as_slice(places)
            block = out[run] if run else out[places]
            with reading(self.pieces.path, _WHAT), np.errstate(all="ignore"):
                data, n = self._chunk(number)
                self._decode(data, n, within[places], points, block)
            if not run:
                out[places] = block

    def check(self) -> None:
        """Raise if any byte of the snapshots is damaged. Decodes nothing."""
        for number in range(self.layout.n_chunks):
            self._chunk(number)
        self.origin()

    def _chunk(self, number: int) -> tuple[bytes, int]:
        first = number * self.layout.chunk
        n = min(self.layout.chunk, self.shape[0] - first)
        return self.pieces.read(1 + number, f"snapshots {first} to {first + n - 1}"), n


def open_archive(path: str | os.PathLike[str]) -> Stack:
    """The snapshots of an archive, with their grid, units, `dt` and gaps."""
    source, header = _open(path)
    return Stack(source, header.metadata)


def check_archive(path: str | os.PathLike[str]) -> Header:
    """The header of an archive, once every checksum in it has been found right."""
    source, header = _open(path)
    source.check()
    return header


def _open(path: str | os.PathLike[str]) -> tuple[ArchiveSource, Header]:
    pieces = open_pieces(path)
    with reading(path, _WHAT):
        header = decode_header(pieces.read(len(pieces) - 1, "its header"))
        layout = header.layout
        if len(pieces) != layout.n_chunks + 2 + header.has_names:
            raise ValueError("its header does not match its index")
    per_point = layout.rank * layout.real.itemsize + _DECODING_BYTES_PER_POINT
    select_device("cpu").require(
        per_point * layout.n_points, f"Decoding {path}", "free some memory"
    )
    return ArchiveSource(pieces, layout, header.has_names), header
