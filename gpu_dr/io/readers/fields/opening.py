"""Vector fields as PIV programs write them: one to a file, or one to each Tecplot zone."""

import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from gpu_dr.data.grid import same_positions
from gpu_dr.data.metadata import Metadata
from gpu_dr.data.source import FillingSource
from gpu_dr.data.stack import Stack
from gpu_dr.errors import InputError
from gpu_dr.io.damage import reading
from gpu_dr.io.readers.containers.arranged import UnpackedSource
from gpu_dr.io.readers.fields import tecplot, text, vc7
from gpu_dr.io.readers.fields.assemble import Field
from gpu_dr.io.readers.fields.tecplot_header import is_tecplot, zones_of

_START_BYTES = 2**14


def read_field(path: str | os.PathLike[str]) -> Field:
    """The file's first field."""
    return read_fields(path, [0])[0]


def read_fields(path: str | os.PathLike[str], numbers: Iterable[int] | None = None) -> list[Field]:
    """All of the file's fields, or those with these numbers. They share one grid."""
    path = Path(path)
    with reading(path, "a vector field"):
        if _is_vc7(path):
            fields = vc7.read(path)
        elif is_tecplot(start_of(path)):
            fields, numbers = tecplot.read(path, numbers), None
        else:
            fields = [text.read(path)]
        for field in fields[1:]:
            _check_same_grid(path, fields[0].metadata, field)
        return fields if numbers is None else [fields[number] for number in numbers]


def open_fields(path: Path) -> Stack:
    """The file as a stack. Of several fields, only the first is parsed until more are read."""
    first, count = read_field(path), count_fields(path)
    metadata = first.metadata
    if not _is_vc7(path) and is_tecplot(start_of(path)):
        metadata = tecplot.with_timing(metadata, zones_of(path))
    if count == 1:
        return Stack(UnpackedSource(first.values[None], path), metadata)
    return Stack(_FieldsOfFile(path, first, count), metadata)


class _FieldsOfFile(FillingSource):
    def __init__(self, path: Path, first: Field, count: int) -> None:
        self.path, self.metadata = path, first.metadata
        self.shape, self.dtype = (count, *first.values.shape), first.values.dtype

    def files(self) -> list[Path]:
        return [self.path]

    def read_into(self, out: np.ndarray, frames: np.ndarray, points: slice) -> None:
        for row, field in zip(out, read_fields(self.path, frames.tolist()), strict=True):
            _check_same_grid(self.path, self.metadata, field)
            if field.values.shape != self.shape[1:]:
                raise InputError(f"{self.path} holds fields of several shapes. Export each alone.")
            row[...] = field.values.reshape(-1)[points]


def _check_same_grid(path: Path, expected: Metadata, field: Field) -> None:
    if not same_positions(expected, field.metadata):
        raise InputError(f"{path} holds fields on different grids. Export each grid alone.")


def count_fields(path: str | os.PathLike[str]) -> int:
    """How many fields the file holds, without parsing their numbers."""
    path = Path(path)
    with reading(path, "a vector field"):
        if _is_vc7(path):
            return vc7.count(start_of(path), path)
        return len(zones_of(path).fields) if is_tecplot(start_of(path)) else 1


def holds_field(path: str | os.PathLike[str]) -> bool:
    """False for a log or a note, judged by its start. A damaged field still counts as one."""
    path = Path(path)
    with reading(path, "a vector field"):
        start = start_of(path)
        return _is_vc7(path) or is_tecplot(start) or text.starts_field(start, path)


def _is_vc7(path: Path) -> bool:
    return path.suffix.lower() == ".vc7"


def start_of(path: Path) -> bytes:
    with open(path, "rb") as file:
        return file.read(_START_BYTES)
