"""Writing the record at one step after another, and decoding what was written."""

import functools
import math
from dataclasses import replace

import numpy as np

from gpu_dr.compression.forecast import Settings
from gpu_dr.compression.measure import Squares, squared_errors
from gpu_dr.compression.modes import Modes
from gpu_dr.compression.record import Record
from gpu_dr.compression.survey import Screen, Survey
from gpu_dr.data.passes import Part
from gpu_dr.io.stored.archive.basis import decode_basis, encode_basis
from gpu_dr.io.stored.archive.chunks import ChunkEncoder
from gpu_dr.io.stored.archive.container import Draft
from gpu_dr.io.stored.archive.header import Header, encode_header
from gpu_dr.io.stored.archive.layout import Layout
from gpu_dr.io.stored.archive.reader import ArchiveSource

_HEADER_ALLOWANCE = 96  # rows of the index, and the digits of the errors


class Trials:
    """The draft holds the last step that was asked for, and is rewritten only for another."""

    def __init__(
        self,
        record: Record,
        survey: Survey,
        modes: Modes,
        settings: Settings,
        layout: Layout,
        levels: np.ndarray | None,
        draft: Draft,
    ) -> None:
        """`levels` are those of the regions' relief, if `layout` has one."""
        self._record, self._survey, self._levels, self._draft = record, survey, levels, draft
        self._modes = modes.shapes[: settings.rank] * modes.weights[: settings.rank, None]
        self._offset = modes.offsets[settings.offset]
        self._in_time = settings.residual_in_time
        self._errors: Squares | None = None
        self.layout = replace(layout, tile=settings.tile, rank=settings.rank, step=math.nan)

    def size(self, step: float) -> int:
        """Without the names."""
        self._write(step)
        header = encode_header(Header(self.layout, self._record.stack.metadata, 0.0))
        return self._draft.file_bytes() + len(header) + _HEADER_ALLOWANCE

    def decoded(self, step: float) -> ArchiveSource:
        self._write(step)
        return ArchiveSource(self._draft.pieces(), self.layout)

    def errors(self, step: float) -> Squares:
        self._write(step)
        if self._errors is None:
            decoded = self.decoded(step)
            self._errors = squared_errors(self._record, self._survey, self.layout.real, decoded)
        return self._errors

    def _write(self, step: float) -> None:
        if step == self.layout.step:
            return
        self.layout = layout = replace(self.layout, step=step)
        self._errors, survey = None, self._survey
        base = survey.mean + survey.scale * survey.relief * self._offset.astype(float)
        parts = base, survey.missing, self._modes, self._levels
        coded = encode_basis(layout, *parts, exact=not survey.energy)
        self._draft.clear()
        self._draft.add(coded)
        encoder = ChunkEncoder(layout, decode_basis(layout, coded), self._offset, self._in_time)
        encode = functools.partial(_encode, encoder, survey.screen)
        self._record.each_chunk("encode", encode, lambda _, piece: self._draft.add(piece))


def _encode(encoder: ChunkEncoder, screen: Screen, block: np.ndarray, _: Part) -> bytes:
    return encoder.encode(block, screen.excluded(block))
