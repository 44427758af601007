"""Files that hold named arrays: NumPy, HDF5, MATLAB and netCDF."""

import importlib
from collections.abc import Sequence
from pathlib import Path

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


def open_container(
    path: Path,
    variable: str | Sequence[str] | None = None,
    time_axis: int | str | None = None,
) -> Stack:
    """The snapshots in one file.

    `variable` names an array, or several to stack as components ("u,v" or a list). `time_axis`
    is the number or the name of the axis of the snapshots, or "files" for a single one.
    """
    return snapshots_from(_catalog(path), variable, time_axis)


def _catalog(path: Path) -> Catalog:
    with open(path, "rb") as file:
        start = file.read(16)
    reader = next((name for magic, name in _READERS.items() if start.startswith(magic)), "hdf5")
    return importlib.import_module(f"{__package__}.{reader}").read_catalog(path)
