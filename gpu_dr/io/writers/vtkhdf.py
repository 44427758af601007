"""VTKHDF, which ParaView opens: one grid of cells, with a time step for each snapshot."""

from pathlib import Path

import h5py
import numpy as np

from gpu_dr.data.grid import Grid
from gpu_dr.data.metadata import Metadata
from gpu_dr.data.stack import Stack
from gpu_dr.io.hdf5_frame import fixed, hdf5_frame, reserve
from gpu_dr.io.writers.contents import Contents, saved_blocks

_CELL_TYPES = {1: 1, 4: 9, 8: 12}  # by their corners: vertex, quadrilateral, hexahedron


def write(contents: Contents, path: Path) -> None:
    with open(path, "wb") as file:
        with hdf5_frame(file) as frame:
            offsets = _lay_out(contents, frame.create_group("VTKHDF"))
            frame.attrs.update(
                {key: fixed(note) for key, note in contents.metadata.notes().items()}
            )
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
    n_nodes = contents.grid().size
    n_planes = stack.n_points // n_nodes
    return (
        n_planes,
        n_nodes,
        3 if n_planes == 2 and contents.metadata.kind == "fields" else n_planes,
    )


def _lay_out(contents: Contents, root: h5py.Group) -> dict[str, list[int]]:
    """Returns where each snapshot or mode goes."""
    root.attrs.update(Version=[2, 0], Type=np.bytes_("UnstructuredGrid"))
    _write_grid(root, contents.grid())
    data, offsets = root.create_group("PointData"), {}
    for name, stack in contents.fields.items():
        (_, n_nodes, width), dtype = _sizes(contents, stack), _stored_type(stack)
        across = (width,) * (width > 1)
        if contents.are_snapshots:
            start = reserve(data, name, (len(stack) * n_nodes, *across), dtype)
            offsets[name] = [
                start + n * n_nodes * width * dtype.itemsize for n in range(len(stack))
            ]
            _write_steps(root.create_group("Steps"), name, len(stack), n_nodes, contents.metadata)
        else:
            names = [name] if len(stack) == 1 else [f"{name} {n + 1}" for n in range(len(stack))]
            offsets[name] = [reserve(data, each, (n_nodes, *across), dtype) for each in names]
    for name, values in (
        {} if contents.are_snapshots else contents.series | contents.metadata.timing
    ).items():
        root.require_group("FieldData")[name] = values
    return offsets


def _write_grid(root: h5py.Group, grid: Grid) -> None:
    nodes = np.arange(grid.size).reshape(grid.shape)
    corners = [nodes]
    if nodes.ndim > 1 and min(nodes.shape) > 1:
        low, high = slice(-1), slice(1, None)
        corners = [
            nodes[..., y, x] for y, x in ((low, low), (low, high), (high, high), (high, low))
        ]
        if nodes.ndim == 3:
            corners = [corner[z] for z in (low, high) for corner in corners]
    cells = np.stack(corners, axis=-1).reshape(-1, len(corners))
    root["Points"] = np.pad(grid.positions(), ((0, 0), (0, 3 - len(grid.coordinates))))
    root["Connectivity"] = cells.ravel()
    root["Offsets"] = np.arange(len(cells) + 1) * cells.shape[1]
    root["Types"] = np.full(len(cells), _CELL_TYPES[len(corners)], np.uint8)
    for what, count in (
        ("Points", grid.size),
        ("Cells", len(cells)),
        ("ConnectivityIds", cells.size),
    ):
        root[f"NumberOf{what}"] = [count]


def _write_steps(
    steps: h5py.Group, name: str, count: int, n_nodes: int, metadata: Metadata
) -> None:
    numbers = np.arange(count)
    steps.attrs["NSteps"] = count
    times = metadata.times_of(count)
    times = metadata.frames_of(count) if times is None else times
    rises = (np.diff(times) > 0).all()  # ParaView has one clock for all runs
    steps["Values"], steps["NumberOfParts"] = (times if rises else numbers) * 1.0, 0 * numbers + 1
    for key in ("PartOffsets", "PointOffsets", "CellOffsets", "ConnectivityIdOffsets"):
        steps[key] = 0 * numbers  # all steps share the grid
    steps[f"PointDataOffsets/{name}"] = numbers * n_nodes
