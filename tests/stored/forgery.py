"""Stored files that say anything, under the right checksums, as someone who meant harm would."""

import json
import zlib

import h5py
import numpy as np
import xxhash

from gpu_dr.data.metadata import Metadata
from gpu_dr.data.source import ArraySource
from gpu_dr.data.stack import Stack

VALUES = (None, True, 0, 1, -1, 2, 7, 10**9, 10**30, 0.5, -0.5, 1e-30, np.nan, np.inf)
VALUES += (
    "",
    "auto",
    "object",
    "int8",
    "float32",
    "../up",
    "images",
    "rows",
    [],
    (),
    {},
    [1],
    (5,),
)
ENTRIES = (0, 1, -1, 2, 23, 24, 100, -100, 1e-30, 2e9, np.nan, np.inf)
TYPES = ("?", "u1", "i2", "i4", "i8", "u8", "f2", "f4", "f8")
_REMOVED = object()


def pieces_of(path):
    with h5py.File(path) as file:
        ends = file["index"][:-1, 0].astype(int)
        return [piece.tobytes() for piece in np.split(file["payload"][()], ends)]


def forge_archive(path, pieces):
    sums = [xxhash.xxh3_64_intdigest(piece, seed=n) for n, piece in enumerate(pieces)]
    ends = np.cumsum([len(piece) for piece in pieces]).tolist()
    with h5py.File(path, "w") as file:
        file.attrs.update(format=np.bytes_("gpu_dr archive"), version=1)
        file["index"] = np.array([ends, sums], "<u8").T
        file["payload"] = np.frombuffer(b"".join(pieces), np.uint8)


def unpack_header(piece):
    return json.loads(zlib.decompress(piece, -15))


def pack_header(fields):
    return zlib.compress(json.dumps(fields).encode(), wbits=-15)


def places(node, path=()):
    """The path of every value in a model's state."""
    if path:
        yield path
    for key, child in _children(node).items():
        yield from places(child, (*path, key))


def changed(state, path, way, detail):
    """A copy of `state` with the value at `path` altered. `way` and `detail` are bytes' values."""
    value = state
    for key in path:
        value = _children(value)[key]
    return replaced(state, path, _REMOVED if way % 8 == 7 else _altered(value, way, detail))


def replaced(node, path, value):
    if not path:
        return value
    children = _children(node)
    children[path[0]] = replaced(children[path[0]], path[1:], value)
    children = {key: child for key, child in children.items() if child is not _REMOVED}
    if isinstance(node, Metadata):
        return Metadata(**children)
    return children if isinstance(node, dict) else type(node)(children.values())


def _children(node):
    if isinstance(node, list | tuple):
        return dict(enumerate(node))
    return dict(vars(node) if isinstance(node, Metadata) else node if type(node) is dict else {})


def _altered(value, way, detail):
    if isinstance(value, Stack) and way % 8:
        array = _altered(np.asarray(value), way, detail)
        return Stack(ArraySource(array), value.metadata) if array.ndim > 1 and array.size else array
    if isinstance(value, np.ndarray) and way % 8 and value.size and value.ndim:
        return _altered_array(value, way, detail)
    if way % 8 == 1:
        return np.ones((detail % 4,) * (detail // 4 % 3))
    return VALUES[detail % len(VALUES)]


def _altered_array(array, way, detail):
    axis, entry = way // 8 % array.ndim, np.array(ENTRIES[detail % len(ENTRIES)])
    with np.errstate(all="ignore"):
        match way % 8:
            case 1:
                return np.take(array, np.arange(detail % 30) % array.shape[axis], axis)
            case 2:
                return (array.T, array[None], array.reshape(-1), array[0, ...])[detail % 4]
            case 3:
                return array.astype(TYPES[detail % len(TYPES)])
            case 4:
                return np.full_like(array, entry.astype(array.dtype))
        array = array.copy()
        array.flat[(way // 8 * 22 + detail // len(ENTRIES)) % array.size] = entry.astype(
            array.dtype
        )
    return array
