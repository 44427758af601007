"""Model files: a tree of plain values, arrays and stacks in HDF5, with no pickle."""

import json
import os
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from gpu_dr.backend.arrays import is_on_gpu, to_host
from gpu_dr.backend.stages import stage
from gpu_dr.io.output import check_disk_space, whole_file
from gpu_dr.io.own_file import open_own_file, own_dataset
from gpu_dr.io.raw import RawSource
from gpu_dr.io.stack import Metadata, Stack

FORMAT = "gpu_dr model"
VERSION = 1


def write_model(
    path: str | os.PathLike[str],
    kind: str,
    state: dict[str, Any],
    *,
    overwrite: bool = False,
    inputs: Iterable[Path] = (),
) -> None:
    """Save `state`: dicts and lists of JSON values, arrays, `Metadata` and `Stack`s."""
    arrays: list[np.ndarray | Stack] = []
    tree = json.dumps(_flatten(state, arrays))
    check_disk_space(path, sum(array.nbytes for array in arrays))
    sources = [file for a in arrays if isinstance(a, Stack) for file in a.source.files()]
    with (
        whole_file(path, overwrite=overwrite, inputs=[*inputs, *sources]) as partial,
        h5py.File(partial, "w") as file,
    ):
        file.attrs.update(format=FORMAT, version=VERSION, kind=kind)
        file["state"] = np.frombuffer(tree.encode(), np.uint8)
        for number, array in enumerate(arrays):
            dataset = file.create_dataset(f"array{number}", array.shape, array.dtype)
            if isinstance(array, Stack):
                with stage("save snapshots", total=len(array)) as running:
                    for frames, block in array.blocks():
                        dataset[frames] = block
                        running.done = frames.stop
            else:
                dataset[...] = array


def read_model(path: str | os.PathLike[str]) -> tuple[str, dict[str, Any]]:
    """The kind and the state of a saved model. Its stacks stay in the file until read."""
    with open_own_file(path, "model", VERSION) as file:
        tree = json.loads(own_dataset(file, "state")[()].tobytes())
        return str(file.attrs["kind"]), _restore(tree, file)


def _flatten(value: Any, arrays: list[Any]) -> Any:
    """JSON in which every object is `{tag: content}`, so no user's key can pass for a tag."""
    if isinstance(value, Stack):
        arrays.append(value)
        return {"stack": [len(arrays) - 1, _flatten(value.metadata, arrays)]}
    if isinstance(value, np.ndarray) or is_on_gpu(value):
        arrays.append(to_host(value))
        return {"array": len(arrays) - 1}
    if isinstance(value, Metadata):
        return {"metadata": _flatten(asdict(value), arrays)}
    if isinstance(value, dict):
        return {"dict": {key: _flatten(item, arrays) for key, item in value.items()}}
    if isinstance(value, list | tuple):
        items = [_flatten(item, arrays) for item in value]
        return {"tuple": items} if isinstance(value, tuple) else items
    return value.item() if isinstance(value, np.generic) else value


def _restore(node: Any, file: h5py.File) -> Any:
    match node:
        case {"stack": [int(number), metadata]}:
            dataset = own_dataset(file, f"array{number}")
            source = RawSource(file.filename, dataset.id.get_offset(), dataset.shape, dataset.dtype)
            return Stack(source, _restore(metadata, file))
        case {"array": int(number)}:
            return own_dataset(file, f"array{number}")[...]
        case {"metadata": fields}:
            return Metadata(**_restore(fields, file))
        case {"dict": dict(items)}:
            return {key: _restore(item, file) for key, item in items.items()}
        case {"tuple": list(items)}:
            return tuple(_restore(items, file))
        case list():
            return [_restore(item, file) for item in node]
    return node
