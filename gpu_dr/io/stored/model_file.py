"""Model files: a tree of plain values, arrays and stacks in HDF5, with no pickle."""

import json
import os
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import xxhash

from gpu_dr.backend.arrays import is_on_gpu, to_host
from gpu_dr.backend.stages import stage
from gpu_dr.data.metadata import Metadata
from gpu_dr.data.stack import Stack
from gpu_dr.errors import InputError
from gpu_dr.io.output import atomic_write, check_disk_space
from gpu_dr.io.raw import RawSource
from gpu_dr.io.stored.own_file import (
    DTYPES,
    StoredArray,
    lay_out_own_file,
    open_own_file,
    own_array,
)
from gpu_dr.io.stored.state_check import check_metadata, require

VERSION = 2
_DEEPEST = 32
_LONGEST_STATE = 2**26


def write_model(
    path: str | os.PathLike[str],
    kind: str,
    state: dict[str, Any],
    *,
    overwrite: bool = False,
    inputs: Iterable[Path] = (),
) -> None:
    """Save `state`: dicts and lists of JSON values, arrays, `Metadata` and `Stack`s."""
    found: list[np.ndarray | Stack] = []
    tree = json.dumps({"kind": kind, "state": _flatten(state, found)}).encode()
    if len(tree) > _LONGEST_STATE:
        raise InputError(f"This {kind} has too many names or settings for a model file.")
    arrays = {"state": np.frombuffer(tree, np.uint8)} | {
        f"array{number}": array for number, array in enumerate(found)
    }
    check_disk_space(path, sum(array.nbytes for array in arrays.values()))
    sources = [file for a in found if isinstance(a, Stack) for file in a.source.files()]
    forms = {name: (array.shape, array.dtype) for name, array in arrays.items()}
    forms["checksums"] = (len(arrays),), np.dtype("<u8")
    with (
        atomic_write(
            path, overwrite=overwrite, inputs=[*inputs, *sources], durable=True
        ) as partial,
        open(partial, "wb") as file,
    ):
        *offsets, end = lay_out_own_file(file, "model", VERSION, forms)
        checksums = []
        for offset, array in zip(offsets, arrays.values(), strict=True):
            file.seek(offset)
            digest = xxhash.xxh3_64()
            for data in _bytes_of(array, "save snapshots"):
                file.write(data)
                digest.update(data)
            checksums.append(digest.intdigest())
        file.seek(end)
        file.write(np.array(checksums, "<u8").tobytes())


def read_model(path: str | os.PathLike[str]) -> tuple[str, dict[str, Any]]:
    """The kind and the state of a saved model. Its stacks are checked, and stay in the file."""
    with open_own_file(path, "model", VERSION) as file:
        reader = _Reader(file)
        tree = json.loads(reader.array("state", _LONGEST_STATE).tobytes())
        state = reader.restore(tree["state"], depth=0)
        require(isinstance(tree["kind"], str) and isinstance(state, dict), "state")
        return tree["kind"], state


def _bytes_of(array: np.ndarray | Stack, job: str) -> Iterator[memoryview]:
    if isinstance(array, Stack):
        with stage(job, total=len(array)) as running:
            for frames, block in array.blocks():
                yield from _bytes_of(block.astype(array.dtype, copy=False), job)
                running.done = frames.stop
    else:
        yield np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


def _flatten(value: Any, arrays: list[Any]) -> Any:
    """JSON in which every object is `{tag: content}`, so no user's key can pass for a tag."""
    if isinstance(value, Stack | np.ndarray) or is_on_gpu(value):
        if value.dtype.name not in DTYPES:
            raise InputError(f"A model file cannot hold {value.dtype}. Convert it to float64.")
        arrays.append(value if isinstance(value, Stack) else _native(to_host(value)))
        number = len(arrays) - 1
        if isinstance(value, Stack):
            return {"stack": [number, _flatten(value.metadata, arrays)]}
        return {"array": number}
    if isinstance(value, Metadata):
        return {"metadata": _flatten(asdict(value), arrays)}
    if isinstance(value, dict):
        return {"dict": {key: _flatten(item, arrays) for key, item in value.items()}}
    if isinstance(value, list | tuple):
        items = [_flatten(item, arrays) for item in value]
        return {"tuple": items} if isinstance(value, tuple) else items
    return value.item() if isinstance(value, np.generic) else value


def _native(array: np.ndarray) -> np.ndarray:
    return array.astype(array.dtype.newbyteorder("="), copy=False)


class _Reader:
    """Reads no more bytes than the file holds, however often the state names an array."""

    def __init__(self, file: h5py.File) -> None:
        self._file, self._bytes_left = file, file.id.get_filesize()
        self._checksums = own_array(file, "checksums").read().tolist()

    def restore(self, node: Any, depth: int) -> Any:
        require(depth < _DEEPEST, "depth")
        match node:
            case {"stack": [int(number), metadata]}:
                return self._stack(f"array{number}", self.restore(metadata, depth + 1))
            case {"array": int(number)}:
                return self.array(f"array{number}")
            case {"metadata": fields}:
                check_metadata(metadata := Metadata(**self.restore(fields, depth + 1)))
                return metadata
            case {"dict": dict(items)}:
                return {key: self.restore(item, depth + 1) for key, item in items.items()}
            case {"tuple": list(items)}:
                return tuple(self.restore(items, depth))
            case list():
                return [self.restore(item, depth + 1) for item in node]
            case int():
                require(abs(node) < 2**63, "state")  # NumPy would take it for an object
        require(not isinstance(node, dict), "state")
        return node

    def array(self, name: str, most_bytes: float = np.inf) -> np.ndarray:
        stored = self._find(name)
        require(stored.nbytes <= most_bytes, name)
        self._verify(name, array := stored.read())
        # Half precision is widened, since no solver takes it.
        return array.astype("f4") if array.dtype.name == "float16" else _native(array)

    def _stack(self, name: str, metadata: Any) -> Stack:
        stored = self._find(name)
        require(len(stored.shape) > 1 and stored.nbytes and isinstance(metadata, Metadata), name)
        check_metadata(metadata, stored.shape[1:], stored.shape[0])
        as_bytes = (stored.shape[0], stored.nbytes // stored.shape[0])
        self._verify(name, Stack(RawSource(stored.path, stored.offset, as_bytes, np.uint8)))
        return Stack(RawSource(stored.path, stored.offset, stored.shape, stored.dtype), metadata)

    def _find(self, name: str) -> StoredArray:
        stored = own_array(self._file, name)
        self._bytes_left -= stored.nbytes
        require(self._bytes_left >= 0, "list of arrays")
        return stored

    def _verify(self, name: str, array: np.ndarray | Stack) -> None:
        digest = xxhash.xxh3_64()
        for data in _bytes_of(array, "check snapshots"):
            digest.update(data)
        row = 0 if name == "state" else 1 + int(name.removeprefix("array"))
        if digest.intdigest() != self._checksums[row]:
            raise ValueError(f"the checksum of {name} is wrong")
