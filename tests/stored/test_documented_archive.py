"""A second reader of archives, which knows only what docs/stored-files.md says."""

import itertools
import math
import zlib

import imagecodecs
import numpy as np
import pytest
from scipy.fft import idctn

import gpu_dr as dr
from tests.stored import samples
from tests.stored.forgery import pieces_of, unpack_header


def from_planes(data, count, width, dtype):
    planes = np.zeros((np.dtype(dtype).itemsize, count), np.uint8)
    planes[:width] = np.frombuffer(data, np.uint8, width * count).reshape(width, count)
    return planes.T.copy().view(dtype)[:, 0]


def bits(data, count):
    return np.unpackbits(np.frombuffer(data, np.uint8), count=count).astype(bool)


def parts_of(piece):
    stream = zlib.decompressobj(-15)
    table = stream.decompress(piece)
    ends = from_planes(table, len(table) // 4, 4, "<u4").cumsum().tolist()
    return (stream.unused_data[start:end] for start, end in itertools.pairwise([0, *ends]))


def levels(data, size):
    count, plain = int.from_bytes(data[:4], "little"), zlib.decompress(data[6:], -15)
    halves = np.divmod(np.frombuffer(plain, np.uint8, count).astype(int), 16)
    negative, rest = bits(plain[count:], count), plain[count + math.ceil(count / 8) :]
    for half, width in zip(halves, data[4:6], strict=True):
        escaped = half == 15
        half[escaped] += from_planes(rest, escaped.sum(), width, "<i8")
        rest = rest[width * escaped.sum() :]
    sequence = np.zeros(size)
    sequence[np.cumsum(halves[0] + 1) - 1] = (halves[1] + 1) * np.where(negative, -1, 1)
    return sequence


def block(data, n, shape, tile, step):
    size, (ny, nx) = n * math.prod(shape), (1, *shape)[-2:]
    if not data:
        return np.zeros((n, size // n))
    if data[0] == 2:
        return from_planes(zlib.decompress(data[1:], -15), size, 8, "<f8").reshape(n, -1)
    down, across = math.ceil(ny / tile), math.ceil(nx / tile)
    height, width = math.ceil(ny / down), math.ceil(nx / across)
    spectra = np.zeros((n, height, width, size // (n * ny * nx), down, across))
    order = sorted(np.ndindex(n, height, width), key=lambda at: data[0] * at[0] + at[1] + at[2])
    listed = levels(data[1:], spectra.size).reshape(-1, *spectra.shape[3:])
    spectra[tuple(np.transpose(order))] = step * listed
    tiles = idctn(spectra, axes=(0, 1, 2) if data[0] else (1, 2), norm="ortho")
    planes = tiles.transpose(0, 3, 4, 1, 5, 2).reshape(n, -1, down * height, across * width)
    return planes[..., :ny, :nx].reshape(n, -1)


def mask(data, n, shape):
    size, points = n * math.prod(shape), math.prod(shape[-2:])
    told = bits(zlib.decompress(data, -15), size) if data else np.zeros(size, bool)
    return np.logical_xor.accumulate(told.reshape(-1, n, points)).swapaxes(0, 1).reshape(n, -1)


def exact(group, layout):
    parts, dtype = list(parts_of(group)), np.dtype(layout["dtype"])
    if layout["coding"] == "jpegxl":
        used = np.flatnonzero(bits(zlib.decompress(parts[0], -15), 256**dtype.itemsize))
        return used[imagecodecs.jpegxl_decode(parts[1])].ravel()
    planes = b"".join(map(imagecodecs.zstd_decode, parts))
    return from_planes(planes, len(planes) // len(parts), len(parts), dtype)


def read(path):
    basis, *chunks, header = pieces_of(path)
    layout = {"relief": 0, "correction": 0} | unpack_header(header)["layout"]
    if layout.get("coding", "cosines") != "cosines":
        groups = [exact(part, layout) for piece in chunks for part in parts_of(piece)]
        return np.concatenate(groups).reshape(layout["shape"])
    (count, *shape), tile, step, rank, group, chunk, scale = (
        layout[key] for key in ("shape", "tile", "step", "rank", "group", "chunk", "scale")
    )
    parts, modes, snapshots = parts_of(basis), np.zeros((rank, math.prod(shape))), []
    base = block(
        next(parts), 1, shape, tile, step * scale * (layout["relief"] or 1) / math.sqrt(count)
    )
    never = mask(next(parts), 1, shape)
    for start in range(0, rank, group):
        modes[start : start + group] = block(next(parts), min(group, rank - start), shape, tile, 1)
    modes /= np.maximum(np.linalg.norm(modes, axis=1, keepdims=True), 1e-300)
    if layout["relief"]:
        counts = [math.ceil(length / 16) for length in shape[-2:]]
        relief = np.frombuffer(zlib.decompress(next(parts), -15), np.uint8).reshape(-1, *counts)
        rows, columns = (
            np.arange(n) // math.ceil(n / m) for n, m in zip(shape[-2:], counts, strict=True)
        )
        scale = scale * layout["relief"] * 2 ** (relief[:, rows[:, None], columns].ravel() / 8)
    for number, piece in enumerate(chunks):
        parts, n = parts_of(piece), min(chunk, count - number * chunk)
        coefficients = block(next(parts), n, (rank,), 1, step)
        for some in np.split(coefficients, range(group, n, group)):
            values = base + scale * (
                some @ modes + block(next(parts), len(some), shape, tile, step)
            )
            gaps, outliers = next(parts), next(parts)
            if layout["correction"] and (corrections := next(parts)):
                values += layout["correction"] * levels(corrections, values.size).reshape(
                    values.shape
                )
            values = values.clip(layout["low"], layout["high"])
            values[never ^ mask(gaps, len(some), shape)] = np.nan
            if outliers:
                plain, dtype = zlib.decompress(outliers, -15), np.dtype(layout["dtype"])
                wild, rest = bits(plain, values.size), plain[math.ceil(values.size / 8) :]
                values.flat[wild] = from_planes(rest, wild.sum(), dtype.itemsize, dtype)
            snapshots.append(values)
    return np.concatenate(snapshots).reshape(count, *shape)


@pytest.mark.parametrize("path", sorted(samples.HERE.glob("archive_*.h5")), ids=lambda p: p.stem)
def test_the_stored_archives(path):
    np.testing.assert_allclose(read(path), dr.load(path), atol=1e-4)


@pytest.mark.parametrize("shape", [(40, 2, 19, 35), (6, 19, 35), (5, 33), (1, 7)])
@pytest.mark.parametrize("target", [{}, {"error": 0.05}, {"max_error": 0.1}])
def test_a_new_archive(tmp_path, shape, target):
    record = np.random.default_rng(0).standard_normal(shape).cumsum(-1).cumsum(0)
    path = dr.compress(record, tmp_path / "run.h5", **target).path
    np.testing.assert_allclose(read(path), dr.load(path), atol=1e-9)
