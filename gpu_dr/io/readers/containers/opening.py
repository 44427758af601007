"""Files that hold named arrays: NumPy, HDF5, MATLAB and netCDF."""

import importlib
from pathlib import Path
from typing import Any

from gpu_dr.data.stack import Stack
from gpu_dr.io.readers.containers.catalog import Catalog
from gpu_dr.io.readers.containers.snapshots import snapshots_from

# The first bytes tell the format: a suffix such as .mat or .nc stands for several.
_READERS = {
    b"\x93NUMPY": "npy",
    b"PK": "npz",
    b"CDF": "netcdf3",
    b"MATLAB 7.3": "matlab73",
    b"MATLAB 5": "matlab5",
}


def open_container(path: Path, **request: Any) -> Stack:
    """The snapshots in one file, by the arguments of `load` that name arrays and axes."""
    return snapshots_from(_catalog(path), **request)


def _catalog(path: Path) -> Catalog:
    with open(path, "rb") as file:
        start = file.read(16)
    reader = next((name for magic, name in _READERS.items() if start.startswith(magic)), "hdf5")
    return importlib.import_module(f"{__package__}.{reader}").read_catalog(path)
