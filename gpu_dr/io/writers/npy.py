"""A plain .npy, with the metadata after the array, where NumPy does not look."""

import json
from pathlib import Path

import numpy as np
from numpy.lib import format as npy_format

from gpu_dr.io.readers.containers.npy import NOTE_MARK
from gpu_dr.io.writers.contents import Contents, saved_blocks


def write(contents: Contents, path: Path) -> None:
    ((name, stack),) = contents.fields.items()
    shape = tuple(map(int, stack.shape))
    header = {"descr": stack.dtype.str, "fortran_order": False, "shape": shape}
    grid = {axis: values.tolist() for axis, values in contents.arrays().items()}
    with open(path, "wb") as file:
        npy_format.write_array_header_1_0(file, header)
        for _, block in saved_blocks(stack, name):
            file.write(np.ascontiguousarray(block, stack.dtype).data)
        file.write(NOTE_MARK + json.dumps(contents.metadata.notes() | grid).encode())
