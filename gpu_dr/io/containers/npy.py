"""NumPy's .npy. Object arrays are listed but never unpickled."""

import json
import math
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy_format

from gpu_dr.io.containers.catalog import Catalog, Entry
from gpu_dr.io.containers.mapped import MappedArray

# After the array, where NumPy never looks, `Stack.save` notes the grid, units and dt as JSON.
NOTE_MARK = b"\ngpu_dr\n"


def read_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    """The shape, whether the order is Fortran's, and the dtype."""
    if npy_format.read_magic(file) == (1, 0):
        return npy_format.read_array_header_1_0(file)
    return npy_format.read_array_header_2_0(file)


def read_catalog(path: Path) -> Catalog:
    with open(path, "rb") as file:
        shape, fortran, dtype = read_header(file)
        offset, note = file.tell(), {}
        if not dtype.hasobject:
            array = MappedArray(path, offset, shape, dtype, fortran)
            file.seek(offset + math.prod(shape) * dtype.itemsize)
            if file.read(len(NOTE_MARK)) == NOTE_MARK:
                note = json.load(file)
    entries = {axis: Entry.of(np.array(note.pop(axis), float)) for axis in "xy" if axis in note}
    entries["array"] = Entry(shape, dtype, lambda: array)
    return Catalog(path, entries, note, default=("array",))
