"""Classic netCDF. SciPy reads the header; the arrays stay in the file."""

import io
import os
from pathlib import Path
from typing import Any

import numpy as np

from gpu_dr.errors import InputError
from gpu_dr.io.damage import check_claim
from gpu_dr.io.readers.containers.catalog import Catalog, Entry
from gpu_dr.io.readers.containers.mapped import MappedArray
from gpu_dr.io.readers.containers.netcdf import with_conventions


class _CheckedFile(io.FileIO):
    """Refuses a read beyond the end, which is how a damaged count in the header shows."""

    def read(self, size: int | None = -1, /) -> bytes:
        check_claim(self.name, self.tell() + int(size or 0), os.fstat(self.fileno()).st_size)  # type: ignore[arg-type]
        return super().read(size)


def read_catalog(path: Path) -> Catalog:
    from scipy.io import netcdf_file

    with _CheckedFile(path) as stream:
        if stream.read(4) == b"CDF\x05":
            raise InputError(f"{path} is CDF-5. Convert it with: nccopy -k nc4 in.nc out.nc")
        stream.seek(0)
        with netcdf_file(stream, mmap=True) as file:
            entries = {name: _entry(path, file.variables[name]) for name in file.variables}
            attrs = dict(file._attributes)
    return with_conventions(Catalog(path, entries, attrs))


def _entry(path: Path, variable: Any) -> Entry:
    view = whole = variable.data
    while isinstance(whole.base, np.ndarray):
        whole = whole.base
    offset = view.ctypes.data - whole.ctypes.data if view.size else 0
    strides = None if view.flags.c_contiguous else view.strides  # records are interleaved
    array = MappedArray(path, offset, view.shape, view.dtype, strides=strides)
    return Entry(view.shape, view.dtype, lambda: array, variable.dimensions, variable._attributes)
