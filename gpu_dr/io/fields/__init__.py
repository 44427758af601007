"""Vector fields as PIV programs write them: one to a file, or one to each Tecplot zone."""

import os
from collections.abc import Iterable
from pathlib import Path

from gpu_dr.errors import InputError
from gpu_dr.io.damage import reading
from gpu_dr.io.fields import tecplot, text, vc7
from gpu_dr.io.fields.field import Field, NotAFieldError
from gpu_dr.io.fields.grid import same_grid
from gpu_dr.io.fields.tecplot_header import is_tecplot, zones_of

__all__ = [
    "SUFFIXES",
    "Field",
    "NotAFieldError",
    "count_fields",
    "holds_field",
    "read_field",
    "read_fields",
]

SUFFIXES = (".vc7", ".vec", ".v3d", ".dat", ".txt", ".csv", ".tab", ".tsv", ".tec")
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
        elif is_tecplot(_start(path)):
            fields, numbers = tecplot.read(path, numbers), None
        else:
            fields = [text.read(path)]
        if not all(same_grid(fields[0].metadata, field.metadata) for field in fields[1:]):
            raise InputError(f"{path} holds fields on different grids. Export each grid alone.")
        return fields if numbers is None else [fields[number] for number in numbers]


def count_fields(path: str | os.PathLike[str]) -> int:
    """How many fields the file holds, without parsing their numbers."""
    path = Path(path)
    with reading(path, "a vector field"):
        if _is_vc7(path):
            return vc7.count(_start(path), path)
        return len(zones_of(path).fields) if is_tecplot(_start(path)) else 1


def holds_field(path: str | os.PathLike[str]) -> bool:
    """False for a log or a note, judged by its start. A damaged field still counts as one."""
    path = Path(path)
    with reading(path, "a vector field"):
        start = _start(path)
        return _is_vc7(path) or is_tecplot(start) or text.starts_field(start, path)


def _is_vc7(path: Path) -> bool:
    return path.suffix.lower() == ".vc7"


def _start(path: Path) -> bytes:
    with open(path, "rb") as file:
        return file.read(_START_BYTES)
