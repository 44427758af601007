"""NumPy's .npz. Uncompressed members stay on disk; a compressed one is unpacked when chosen."""

import math
import struct
import zipfile
from functools import partial
from pathlib import Path

import numpy as np

from gpu_dr.io.damage import GREATEST_COMPRESSION, check_claim
from gpu_dr.io.readers.containers.catalog import Catalog, Entry, require_memory
from gpu_dr.io.readers.containers.mapped import MappedArray
from gpu_dr.io.readers.containers.npy import read_header

_LOCAL_HEADER = struct.Struct("<26xHH")  # ends with the lengths of the name and the extra field
_LARGE_BYTES = 2**20


def read_catalog(path: Path) -> Catalog:
    entries = {}
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            if member.filename.endswith(".npy"):
                with archive.open(member) as file:
                    shape, fortran, dtype, offset = read_header(file)
                opener = partial(_open, path, member, offset, shape, dtype, fortran)
                entries[member.filename.removesuffix(".npy")] = Entry(shape, dtype, opener)
    return Catalog(path, entries)


def _open(
    path: Path,
    member: zipfile.ZipInfo,
    header_bytes: int,
    shape: tuple[int, ...],
    dtype: np.dtype,
    fortran: bool,
) -> MappedArray | np.ndarray:
    if dtype.hasobject:
        return np.empty((0,) * max(1, len(shape)))
    check_claim(path, header_bytes + math.prod(shape) * dtype.itemsize, member.file_size)
    check_claim(path, member.compress_size, path.stat().st_size)
    check_claim(path, member.file_size, member.compress_size * GREATEST_COMPRESSION)
    with open(path, "rb") as file:
        file.seek(member.header_offset)
        start = file.seek(sum(_LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))), 1)
        if member.compress_type == zipfile.ZIP_STORED and member.file_size > _LARGE_BYTES:
            return MappedArray(path, start + header_bytes, shape, dtype, fortran)
        require_memory(path, member.file_size + member.compress_size)
        if member.compress_type == zipfile.ZIP_DEFLATED and member.file_size > _LARGE_BYTES:
            content = _inflate(file.read(member.compress_size), member)
        else:
            content = zipfile.ZipFile(file).read(member)
    return np.ndarray(shape, dtype, content, header_bytes, order="F" if fortran else "C")


def _inflate(packed: bytes, member: zipfile.ZipInfo) -> bytes:
    """With libdeflate, which is over twice as fast as zipfile's zlib."""
    import imagecodecs

    content = imagecodecs.deflate_decode(packed, raw=True, out=member.file_size)
    if imagecodecs.deflate_crc32(content) != member.CRC:
        raise ValueError(f"the checksum of {member.filename} is wrong")
    return bytes(content)
