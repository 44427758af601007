"""NumPy's .npy. Object arrays are listed but never unpickled."""

import io
import json
import math
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy_format

from gpu_dr.io.readers.containers.catalog import Catalog, Entry
from gpu_dr.io.readers.containers.mapped import MappedArray

# After the array, where NumPy never looks, `Stack.save` notes the grid, units and dt as JSON.
NOTE_MARK = b"\ngpu_dr\n"
_LONGEST_HEADER = 2**14


def read_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype, int]:
    """The shape, whether the order is Fortran's, the dtype, and the offset of the values."""
    start = io.BytesIO(file.read(_LONGEST_HEADER))  # NumPy would allocate any length claimed
    is_old = npy_format.read_magic(start) == (1, 0)
    read = npy_format.read_array_header_1_0 if is_old else npy_format.read_array_header_2_0
    return *read(start), start.tell()


def read_catalog(path: Path) -> Catalog:
    with open(path, "rb") as file:
        shape, fortran, dtype, offset = read_header(file)
        note = {}
        if not dtype.hasobject:
            array = MappedArray(path, offset, shape, dtype, fortran)
            file.seek(offset + math.prod(shape) * dtype.itemsize)
            if file.read(len(NOTE_MARK)) == NOTE_MARK:
                note = json.load(file)
    lists = [key for key, value in note.items() if isinstance(value, list)]
    entries = {key: Entry.of(np.array(note.pop(key), float)) for key in lists}
    entries["array"] = Entry(shape, dtype, lambda: array)
    return Catalog(path, entries, note, default=("array",))
