"""Tecplot ASCII in point packing: one zone for each snapshot, mode or series."""

import math
import re
from pathlib import Path
from typing import BinaryIO

import numpy as np

from gpu_dr.data.metadata import Metadata
from gpu_dr.io.writers.contents import Contents, saved_blocks

_BYTES_PER_NUMBER = 14


def size_of(contents: Contents) -> int:
    """About: each value shares its line with an x and a y."""
    return 2 * _BYTES_PER_NUMBER * sum(len(s) * s.n_points for s in contents.fields.values())


def write(contents: Contents, path: Path) -> None:
    metadata = contents.metadata
    shape, grid = contents.shape, contents.grid()
    positions = list(grid.positions().T)
    positions += [np.zeros(grid.size)] * (len(positions) == 1)
    n_planes = math.prod(shape) // grid.size
    planes = metadata.components or ()
    if len(planes) != n_planes:
        planes = ("signal",) if n_planes == 1 else tuple(f"signal{n + 1}" for n in range(n_planes))
    # VTK takes no name with a blank in it for a position.
    variables = [_with_unit(axis, metadata.length_units).replace(" ", "", 1) for axis in "xyz"]
    del variables[len(positions) :]
    variables += [_with_unit(plane, metadata.units) for plane in planes]

    known = metadata.notes()
    noted = {
        "Kind": metadata.kind,
        "TimeStep": known.get("dt"),
        "Components": known.get("components"),
        "SnapshotShape": " ".join(map(str, shape)),
        "NumberType": np.result_type(np.bool_, *(s.dtype for s in contents.fields.values())).name,
        "Grid": "physical" if grid.is_known else "indices",
        "Dimensions": len(grid.coordinates),
        "Timed": "yes" if contents.are_snapshots and metadata.times is not None else None,
    } | {f"Run{number + 1}": name[:1000] for number, name in enumerate(metadata.run_names or ())}
    sizes = ", ".join(
        f"{a}={n}"
        for a, n in zip("IJK", (*grid.shape[::-1], 1)[: max(2, len(grid.shape))], strict=False)
    )
    timing = {} if contents.are_snapshots else metadata.timing
    with open(path, "wb") as file:
        _line(file, 'TITLE = "gpu_dr"')
        _line(file, "VARIABLES = " + ", ".join(map(_quoted, variables)))
        for key, value in noted.items():
            if value is not None:
                _line(file, f"DATASETAUXDATA {key} = {_quoted(str(value))}")
        for name, stack in contents.fields.items():
            precision = "SINGLE" if np.can_cast(stack.dtype, np.float32) else "DOUBLE"
            types = " ".join([precision] * len(variables))
            layout = f"{sizes}, DATAPACKING=POINT, DT=({types})"
            zones = _zones(name, len(stack), metadata if contents.are_snapshots else None)
            for frames, block in saved_blocks(stack, name):
                for number, snapshot in enumerate(block, frames.start):
                    title, when = zones[number]
                    _line(file, f"ZONE T={_quoted(title)}, {layout}{when}")
                    _rows(file, [*positions, *snapshot.reshape(n_planes, -1)])
        for name, values in (contents.series | timing).items():
            lines = values.reshape(len(values), -1).T  # one J line for each column
            layout = f"I={len(values)}, J={len(lines)}, DATAPACKING=POINT"
            # In the fields' own variables, as VTK's reader knows no passive ones.
            _line(file, f"ZONE T={_quoted(f'series {name}')}, {layout}")
            columns, rows = np.indices(lines.shape).reshape(2, -1)
            _rows(
                file,
                [rows, columns, *[0 * rows] * (len(positions) - 2), *[lines.ravel()] * n_planes],
            )


def _zones(name: str, n: int, timing: Metadata | None) -> list[tuple[str, str]]:
    """Each zone's title, and for snapshots their run and time."""
    if timing is None:
        return [(name if n == 1 else f"{name} {number + 1}", "") for number in range(n)]
    frames, times = timing.frames_of(n), timing.times_of(n)
    return [
        (f"{name} {frame + 1}", f", STRANDID={run + 1}, SOLUTIONTIME={time:.15g}")
        for frame, run, time in zip(
            frames, timing.runs_of(n), frames if times is None else times, strict=True
        )
    ]


def _with_unit(name: str, unit: str | None) -> str:
    return f"{name} [{unit}]" if unit else name


def _quoted(text: str) -> str:
    """Nothing in a user's text can end the string or start another record."""
    return '"' + re.sub(r'["\\\x00-\x1f]', "'", text) + '"'


def _line(file: BinaryIO, text: str) -> None:
    file.write(f"{text}\n".encode())


def _rows(file: BinaryIO, columns: list[np.ndarray]) -> None:
    """With the shortest digits that read back to the same numbers."""
    import pyarrow
    from pyarrow import csv

    arrays = []
    for column in columns:
        dtype = np.result_type(column.dtype, np.float32 if column.dtype.kind == "f" else np.uint8)
        values = pyarrow.py_buffer(np.ascontiguousarray(column, dtype))
        kind = pyarrow.from_numpy_dtype(dtype)
        arrays.append(pyarrow.Array.from_buffers(kind, len(column), [None, values]))
    table = pyarrow.Table.from_arrays(arrays, [str(n) for n in range(len(arrays))])
    csv.write_csv(table, file, csv.WriteOptions(include_header=False, delimiter=" "))
