"""VTKHDF, which ParaView opens: one grid of cells, with a time step for each snapshot."""

import math
from pathlib import Path

import h5py
import numpy as np

from gpu_dr.data.stack import Stack
from gpu_dr.io.hdf5_frame import hdf5_frame, reserve
from gpu_dr.io.writers.contents import Contents, saved_blocks

_VERTEX, _QUAD = 1, 9


def write(contents: Contents, path: Path) -> None:
    with open(path, "wb") as file:
        with hdf5_frame(file) as frame:
            offsets = _lay_out(contents, frame.create_group("VTKHDF"))
        for name, stack in contents.fields.items():
            n_planes, n_nodes, width = _sizes(contents, stack)
            for frames, block in saved_blocks(stack, name):
                for number, snapshot in enumerate(block, frames.start):
                    values = np.zeros((n_nodes, width), _stored_type(stack))
                    values[:, :n_planes] = snapshot.reshape(n_planes, n_nodes).T
                    file.seek(offsets[name][number])
                    file.write(values.data)


def _stored_type(stack: Stack) -> np.dtype:
    return np.result_type(stack.dtype, np.float32 if stack.dtype.kind == "f" else np.uint8)


def _sizes(contents: Contents, stack: Stack) -> tuple[int, int, int]:
    """Planes, nodes, and values a node: ParaView draws only vectors of three."""
    n_nodes = math.prod(stack.shape[1:][-2:])
    n_planes = stack.n_points // n_nodes
    return (
        n_planes,
        n_nodes,
        3 if n_planes == 2 and contents.metadata.kind == "fields" else n_planes,
    )


def _lay_out(contents: Contents, root: h5py.Group) -> dict[str, list[int]]:
    """Returns where each snapshot or mode goes."""
    root.attrs.update(Version=[2, 0], Type=np.bytes_("UnstructuredGrid"))
    first = next(iter(contents.fields.values()))
    _write_grid(root, *contents.mesh(first.shape[1:]))
    data, offsets = root.create_group("PointData"), {}
    for name, stack in contents.fields.items():
        (_, n_nodes, width), dtype = _sizes(contents, stack), _stored_type(stack)
        across = (width,) * (width > 1)
        if contents.are_snapshots:
            start = reserve(data, name, (len(stack) * n_nodes, *across), dtype)
            offsets[name] = [
                start + n * n_nodes * width * dtype.itemsize for n in range(len(stack))
            ]
            _write_steps(
                root.create_group("Steps"), name, len(stack), n_nodes, contents.metadata.dt
            )
        else:
            names = [name] if len(stack) == 1 else [f"{name} {n + 1}" for n in range(len(stack))]
            offsets[name] = [reserve(data, each, (n_nodes, *across), dtype) for each in names]
    for name, values in contents.series.items():
        root.require_group("FieldData")[name] = values
    return offsets


def _write_grid(root: h5py.Group, x: np.ndarray, y: np.ndarray) -> None:
    nodes = np.arange(x.size).reshape(x.shape)
    corners = [nodes[:-1, :-1], nodes[:-1, 1:], nodes[1:, 1:], nodes[1:, :-1]]
    cells = np.stack(corners if min(x.shape) > 1 else [nodes], axis=-1)
    cells = cells.reshape(-1, cells.shape[-1])
    root["Points"] = np.column_stack([x.ravel(), y.ravel(), np.zeros(x.size)])
    root["Connectivity"] = cells.ravel()
    root["Offsets"] = np.arange(len(cells) + 1) * cells.shape[1]
    root["Types"] = np.full(len(cells), _QUAD if cells.shape[1] > 1 else _VERTEX, np.uint8)
    for what, count in (("Points", x.size), ("Cells", len(cells)), ("ConnectivityIds", cells.size)):
        root[f"NumberOf{what}"] = [count]


def _write_steps(steps: h5py.Group, name: str, count: int, n_nodes: int, dt: float | None) -> None:
    numbers = np.arange(count)
    steps.attrs["NSteps"] = count
    steps["Values"], steps["NumberOfParts"] = numbers * float(dt or 1), np.ones_like(numbers)
    for key in ("PartOffsets", "PointOffsets", "CellOffsets", "ConnectivityIdOffsets"):
        steps[key] = 0 * numbers  # all steps share the grid
    steps[f"PointDataOffsets/{name}"] = numbers * n_nodes
