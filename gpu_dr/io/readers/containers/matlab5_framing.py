"""The tags of a MATLAB v5 file. SciPy trusts them, and can crash the process on a damaged one."""

import math
import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gpu_dr.io.damage import GREATEST_COMPRESSION, check_claim
from gpu_dr.io.readers.containers.catalog import require_memory

_HEADER_BYTES, _PEEK_BYTES = 128, 2048
_DEEPEST_NESTING = 100
_MATRIX, _COMPRESSED = 14, 15
_DATA_TYPES = dict(enumerate(("i1", "u1", "i2", "u2", "i4", "u4", "f4"), 1))
_DATA_TYPES |= {9: "f8", 12: "i8", 13: "u8"}
_TEXT_TYPES = (16, 17, 18)
_CELL, _STRUCT, _OBJECT, _CHAR, _SPARSE, _FUNCTION, _OPAQUE = 1, 2, 3, 4, 5, 16, 17
_NUMERIC_CLASSES = dict(enumerate(("f8", "f4", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"), 6))
_COMPLEX, _LOGICAL = 0x800, 0x200


@dataclass
class Variable:
    path: Path
    order: str  # of bytes, "<" or ">"
    start: int  # of the element's content in the file
    stored_bytes: int
    compressed: bool
    full_bytes: int = 0
    name: str = ""
    shape: tuple[int, ...] = ()
    dtype: np.dtype | None = None  # None unless it is a numeric array
    is_text_or_nested: bool = False
    holds_complex: bool = False  # anywhere inside it; known after `as_file`
    plain_values: tuple[int, np.dtype] | None = None  # offset and type, if they can be mapped

    def as_file(self) -> bytes:
        """A checked, uncompressed file that holds this variable alone."""
        require_memory(self.path, 3 * self.full_bytes)
        with open(self.path, "rb") as file:
            header = file.read(_HEADER_BYTES)
            file.seek(self.start - (0 if self.compressed else 8))
            element = file.read(self.stored_bytes + (0 if self.compressed else 8))
        if self.compressed:
            inflater = zlib.decompressobj()
            element = inflater.decompress(element, self.full_bytes + 16)
        check_claim(self.path, self.full_bytes + 8, len(element))
        flags = _check_matrix(memoryview(element)[8 : 8 + self.full_bytes], self.order)
        self.holds_complex = bool(flags & _COMPLEX)
        return header + element[: 8 + self.full_bytes]


def variables(path: Path) -> Iterator[Variable]:
    size = path.stat().st_size
    with open(path, "rb") as file:
        order = {b"IM": "<", b"MI": ">"}[file.read(_HEADER_BYTES)[-2:]]
        while tag := file.read(8):
            kind, n_bytes = struct.unpack(f"{order}II", tag)
            variable = Variable(path, order, file.tell(), n_bytes, kind == _COMPRESSED)
            check_claim(path, variable.start + n_bytes, size)
            peek = file.read(min(n_bytes, _PEEK_BYTES))
            if variable.compressed:
                peek = zlib.decompressobj().decompress(peek, _PEEK_BYTES)
            _describe(variable, memoryview(peek if variable.compressed else tag + peek))
            file.seek(variable.start + n_bytes)
            yield variable


def _describe(variable: Variable, start: memoryview) -> None:
    order = variable.order
    kind, variable.full_bytes = struct.unpack_from(f"{order}II", start)
    if kind != _MATRIX:
        raise ValueError("a variable does not start with an array")
    check_claim(variable.path, variable.full_bytes, variable.stored_bytes * GREATEST_COMPRESSION)
    parts = _elements(start[8:], order)
    flags = struct.unpack_from(f"{order}I", next(parts)[3])[0]
    if (matlab_class := flags & 0xFF) == _OPAQUE:
        return
    variable.shape = tuple(np.frombuffer(next(parts)[3], f"{order}i4").tolist())
    variable.name = bytes(next(parts)[3]).decode("latin-1")
    variable.is_text_or_nested = matlab_class in (_CELL, _STRUCT, _CHAR)
    if matlab_class not in _NUMERIC_CLASSES or not variable.name:
        return
    dtype = np.dtype(_NUMERIC_CLASSES[matlab_class])
    variable.dtype = np.dtype(complex if flags & _COMPLEX else bool if flags & _LOGICAL else dtype)
    kind, offset, n_bytes, _ = next(parts)
    check_claim(variable.path, math.prod(variable.shape), min(n_bytes, variable.full_bytes))
    as_declared = np.dtype(_DATA_TYPES[kind]) == variable.dtype
    if (
        not variable.compressed
        and as_declared
        and n_bytes == math.prod(variable.shape) * dtype.itemsize
    ):
        variable.plain_values = variable.start + offset, dtype.newbyteorder(order)  # type: ignore[arg-type]


def _elements(data: memoryview, order: str) -> Iterator[tuple[int, int, int, memoryview]]:
    """The type, offset, claimed length and content of each element."""
    position = 0
    while position < len(data):
        kind, n_bytes = struct.unpack_from(f"{order}II", data, position)
        start, following = position + 8, position + 8 + -(-n_bytes // 8) * 8
        if kind >> 16:  # up to four bytes fit in the tag itself
            kind, n_bytes, start, following = kind & 0xFFFF, kind >> 16, position + 4, position + 8
        yield kind, start, n_bytes, data[start : min(start + n_bytes, following)]
        position = following


def _check_matrix(data: memoryview, order: str, depth: int = 0) -> int:
    """Every element has a known type and fits, and the array has the parts of its class.

    Returns the union of its flags and those of the arrays inside it.
    """
    if not data:
        return 0
    if depth > _DEEPEST_NESTING:
        raise ValueError(f"its cells or structs are nested more than {_DEEPEST_NESTING} deep")
    plain, n_nested, inner_flags = [], 0, 0
    for kind, _, n_bytes, content in _elements(data, order):
        if n_bytes != len(content):
            raise ValueError("an element is longer than the array that holds it")
        if kind == _MATRIX:
            inner_flags |= _check_matrix(content, order, depth + 1)
            n_nested += 1
        elif n_nested or (kind not in _DATA_TYPES and kind not in _TEXT_TYPES):
            raise ValueError(f"an element has the unexpected type {kind}")
        else:
            plain.append(content)
    flags = struct.unpack(f"{order}II", plain[0])[0]
    matlab_class, n_parts = flags & 0xFF, 1 + bool(flags & _COMPLEX)
    shape = [1] if matlab_class == _OPAQUE else np.frombuffer(plain[1], f"{order}i4").tolist()
    count, n_fields = math.prod(shape), 0
    if matlab_class in (_STRUCT, _OBJECT):
        n_fields = len(plain[-1]) // max(1, struct.unpack(f"{order}i", plain[-2])[0])
    expected = {
        _CELL: (3, count),
        _STRUCT: (5, count * n_fields),
        _OBJECT: (6, count * n_fields),
        _CHAR: (4, 0),
        _SPARSE: (5 + n_parts, 0),
        _FUNCTION: (3, 1),
        _OPAQUE: (4, 1),
    }.get(matlab_class, (3 + n_parts, 0))
    too_many = matlab_class != _SPARSE and count > len(data)
    if (len(plain), n_nested) != expected or min(shape) < 0 or too_many:
        raise ValueError("an array does not have the parts that its header claims")
    return flags | inner_flags
