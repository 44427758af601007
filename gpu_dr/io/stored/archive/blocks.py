"""A few snapshots, or modes, as one run of bytes: transformed and quantised, or exact."""

import numpy as np

from gpu_dr.io.stored.archive.deflate import byte_planes, deflate, from_byte_planes, inflate
from gpu_dr.io.stored.archive.levels import decode_levels, encode_levels, quantise
from gpu_dr.io.stored.archive.transform import Tiling, over_time

_IN_SPACE, _IN_TIME, _EXACT = range(3)


def encode_block(rows: np.ndarray, tiling: Tiling, step: float, in_time: bool = False) -> bytes:
    """Empty if every level is zero."""
    spectra = tiling.forward(rows)
    if in_time:
        spectra = over_time(spectra)
    scanned = spectra.reshape(-1, tiling.n_tiles)[tiling.scan_order(len(rows), in_time)]
    levels = quantise(scanned.reshape(-1), step)
    if not len(levels.positions):
        return b""
    return bytes([_IN_TIME if in_time else _IN_SPACE]) + encode_levels(levels)


def encode_exact_block(rows: np.ndarray) -> bytes:
    return bytes([_EXACT]) + deflate(*byte_planes(rows.astype(np.float64)))


def decode_block(data: bytes, n: int, tiling: Tiling, step: float, dtype: np.dtype) -> np.ndarray:
    n_points = tiling.n_points
    if not data:
        return np.zeros((n, n_points), dtype)
    if data[0] == _EXACT:
        planes, _ = inflate(data[1:], 8 * n * n_points)
        return from_byte_planes(planes.reshape(8, -1), "f8").reshape(n, n_points).astype(dtype)
    if data[0] not in (_IN_SPACE, _IN_TIME):
        raise ValueError("a block is of an unknown kind")
    in_time, size = data[0] == _IN_TIME, n * tiling.size
    scanned = decode_levels(data[1:], size).dense(size, step, dtype).reshape(-1, tiling.n_tiles)
    spectra = scanned[np.argsort(tiling.scan_order(n, in_time))].reshape(n, -1, tiling.n_tiles)
    return tiling.inverse(over_time(spectra, inverse=True) if in_time else spectra)


def encode_mask(mask: np.ndarray, tiling: Tiling) -> bytes:
    """A vector's components go missing together, so each plane is told by the one before."""
    if not mask.any():
        return b""
    planes = mask.reshape(-1, tiling.planes, tiling.ny * tiling.nx)
    return deflate(np.packbits(np.diff(planes, axis=1, prepend=False).swapaxes(0, 1)))


def decode_mask(data: bytes, n: int, tiling: Tiling) -> np.ndarray:
    if not data:
        return np.zeros((n, tiling.n_points), bool)
    size = n * tiling.n_points
    planes = _unpack(inflate(data, -(-size // 8))[0], size).reshape(tiling.planes, n, -1)
    for plane, before in zip(planes[1:], planes, strict=False):
        plane ^= before
    return planes.swapaxes(0, 1).reshape(n, -1)


def encode_outliers(rows: np.ndarray, chosen: np.ndarray) -> bytes:
    """The chosen values of `rows`, bit for bit."""
    return deflate(np.packbits(chosen), byte_planes(rows[chosen])) if chosen.any() else b""


def restore_outliers(data: bytes, rows: np.ndarray) -> None:
    if data:
        mask_bytes = -(-rows.size // 8)
        bits, planes = np.split(inflate(data, mask_bytes + rows.nbytes)[0], [mask_bytes])
        chosen = _unpack(bits, rows.size).reshape(rows.shape)
        planes = planes.reshape(rows.itemsize, np.count_nonzero(chosen))
        rows[chosen] = from_byte_planes(planes, rows.dtype)


def _unpack(bits: np.ndarray, size: int) -> np.ndarray:
    if 8 * len(bits) < size:
        raise ValueError("a mask is too short")
    return np.unpackbits(bits, count=size).view(bool)
