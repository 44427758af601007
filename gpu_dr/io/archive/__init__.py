"""Compressed records: a base, quantised modes and a transform-coded residual, in HDF5."""

from gpu_dr.io.archive.container import is_archive
from gpu_dr.io.archive.reader import check_archive, open_archive

__all__ = ["check_archive", "is_archive", "open_archive"]
