"""Writing the record at one step after another, and decoding what was written."""

import functools
import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from gpu_dr.backend.passes import Part
from gpu_dr.io.archive.basis import decode_basis, encode_basis
from gpu_dr.io.archive.chunks import ChunkEncoder
from gpu_dr.io.archive.container import Draft
from gpu_dr.io.archive.header import Header, encode_header
from gpu_dr.io.archive.layout import Layout
from gpu_dr.io.archive.reader import ArchiveSource
from gpu_dr.workflows.compression.forecast import Settings
from gpu_dr.workflows.compression.measure import squared_errors
from gpu_dr.workflows.compression.modes import Modes
from gpu_dr.workflows.compression.record import Record
from gpu_dr.workflows.compression.survey import Screen, Survey

_HEADER_ALLOWANCE = 64  # its row of the index, and the digits of the error


class Trials:
    """The draft holds the last step that was asked for, and is rewritten only for another."""

    def __init__(
        self, record: Record, survey: Survey, modes: Modes, settings: Settings, draft: Draft
    ) -> None:
        self._record, self._survey, self._draft = record, survey, draft
        self._modes = modes.shapes[: settings.rank] * modes.weights[: settings.rank, None]
        self._offset = modes.offsets[settings.offset]
        self._in_time = settings.residual_in_time
        self._squared_errors: np.ndarray | None = None
        self._layout = Layout(
            shape=tuple(map(int, record.stack.shape)),
            dtype=record.stack.dtype.name,
            precision=modes.shapes.dtype.name,
            chunk=record.chunk,
            group=record.group,
            tile=settings.tile,
            rank=settings.rank,
            step=math.nan,
            scale=survey.scale,
            low=survey.low,
            high=survey.high,
        )

    def size(self, step: float) -> int:
        self._write(step)
        return self._draft.file_bytes() + len(self._header(0.0)) + _HEADER_ALLOWANCE

    def squared_errors(self, step: float) -> np.ndarray:
        self._write(step)
        if self._squared_errors is None:
            decoded = ArchiveSource(self._draft.pieces(), self._layout)
            self._squared_errors = squared_errors(
                self._record, self._survey, self._layout.real, decoded
            )
        return self._squared_errors

    def error_norm(self, step: float) -> float:
        return math.sqrt(self.squared_errors(step).sum())

    def publish(self, step: float, error: float, path: Path) -> None:
        self._write(step)
        self._draft.add(self._header(error))
        self._draft.publish(path)

    def _header(self, error: float) -> bytes:
        return encode_header(Header(self._layout, self._record.stack.metadata, error))

    def _write(self, step: float) -> None:
        if step == self._layout.step:
            return
        self._layout = layout = replace(self._layout, step=step)
        self._squared_errors = None
        survey = self._survey
        base = survey.mean + survey.scale * self._offset.astype(float)
        coded = encode_basis(layout, base, survey.missing, self._modes, exact=not survey.energy)
        self._draft.clear()
        self._draft.add(coded)
        encoder = ChunkEncoder(layout, decode_basis(layout, coded), self._offset, self._in_time)
        encode = functools.partial(_encode, encoder, survey.screen)
        self._record.each_chunk("encode", encode, lambda _, piece: self._draft.add(piece))


def _encode(encoder: ChunkEncoder, screen: Screen, block: np.ndarray, _: Part) -> bytes:
    return encoder.encode(block, screen.excluded(block))
