"""VTK's files, through its own readers: one array on a grid or on points, at each time step."""

import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from xxhash import xxh3_128_digest

from gpu_dr.data.metadata import Metadata, are_usable, at_times
from gpu_dr.data.source import FillingSource
from gpu_dr.data.stack import Stack
from gpu_dr.errors import InputError, library
from gpu_dr.io.damage import check_unchanged, reading, stamp_of
from gpu_dr.io.readers.containers.arranged import UnpackedSource
from gpu_dr.io.readers.containers.catalog import plain
from gpu_dr.io.readers.containers.hdf5 import datasets
from gpu_dr.io.readers.fields.grid import on_grid
from gpu_dr.io.readers.fields.opening import start_of

_READERS = {
    ".vtk": "IOLegacy.vtkDataSetReader",
    ".vti": "IOXML.vtkXMLImageDataReader",
    ".vtr": "IOXML.vtkXMLRectilinearGridReader",
    ".vts": "IOXML.vtkXMLStructuredGridReader",
    ".vtu": "IOXML.vtkXMLUnstructuredGridReader",
    ".vtp": "IOXML.vtkXMLPolyDataReader",
    ".vtkhdf": "IOHDF.vtkHDFReader",
}
_HIDDEN = {"points": 2, "cells": 32}  # the bit in vtkGhostType
_one_at_a_time = threading.RLock()  # its errors go to one window for the whole process
_last_placement: dict[Any, Any] = {}

type _Variable = str | Sequence[str] | None


def open_vtk(path: Path, variable: _Variable = None) -> Stack:
    """`variable` names the array, or several as components. By default it is the velocity."""
    notes = _notes(path) if path.suffix.lower() == ".vtkhdf" else _title(path)
    with _opened(path) as reader:
        key = _vtk("CommonExecutionModel.vtkStreamingDemandDrivenPipeline").TIME_STEPS()
        times = np.array(reader.GetOutputInformation(0).Get(key) or (), float)
        values, metadata = _snapshot(reader, times[:1], variable, notes, path)
    if len(times) < 2:
        return Stack(UnpackedSource(values[None], path), metadata)
    # Of a record without times, we write the numbers of its snapshots.
    is_timed = "dt" in notes or not notes or (times != times.round()).any()
    source = _Steps(path, times, variable, notes, values)
    return Stack(source, at_times(metadata, times if is_timed else None))


class _Steps(FillingSource):
    def __init__(
        self, path: Path, times: np.ndarray, variable: _Variable, notes: Any, first: np.ndarray
    ) -> None:
        self.path, self._stamp = path, stamp_of(path)
        self._times, self._request = times, (variable, notes, path)
        self.shape, self.dtype = (len(times), *first.shape), first.dtype

    def files(self) -> list[Path]:
        return [self.path]

    def read_into(self, out: np.ndarray, frames: np.ndarray, points: slice) -> None:
        check_unchanged(self.path, self._stamp)
        with reading(self.path, "a VTK file"), _opened(self.path) as reader:
            for row, time in zip(out, self._times[frames, None], strict=True):
                values = _snapshot(reader, time, *self._request)[0]
                if values.shape != self.shape[1:]:
                    raise InputError(f"The mesh of {self.path} changes. Resample it to one grid.")
                row[...] = values.reshape(-1)[points]


def _vtk(name: str) -> Any:
    module, _, member = name.rpartition(".")
    module = module if "." in module else f"vtk{module}"
    return getattr(library(f"vtkmodules.{module}", "Reading VTK's files", "vtk"), member)


def _title(path: Path) -> dict[str, Any]:
    """PIVlab states its units there."""
    if stated := re.search(rb"VTK from PIVlab \[((m|px)/\w+)\]", start_of(path)[:200]):
        return {"units": stated[1].decode(), "length_units": stated[2].decode()}
    return {}


def _notes(path: Path) -> dict[str, Any]:
    """Of our own exports. VTK would follow links to other files, so those are refused here."""
    with h5py.File(path, "r") as file:
        if elsewhere := datasets(file)[1]:
            raise InputError(f"{elsewhere[0]} in {path} lies in other files. Save it as one file.")
        names = "kind", "dt", "components", "units", "length_units"
        return {name: plain(file.attrs[name]) for name in names if name in file.attrs}


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    """VTK raises nothing: it complains in a window, and returns what it could read."""
    windows, log = _vtk("CommonCore.vtkOutputWindow"), _vtk("CommonCore.vtkLogger")
    reader = _vtk(_READERS[path.suffix.lower()])()
    with _one_at_a_time:
        usual, window = windows.GetInstance(), _vtk("CommonCore.vtkStringOutputWindow")()
        verbosity = log.GetCurrentVerbosityCutoff()
        windows.SetInstance(window)
        log.SetStderrVerbosity(log.VERBOSITY_OFF)
        try:
            reader.SetFileName(str(path))
            if path.suffix.lower() == ".vtk":
                reader.ReadAllScalarsOn()
                reader.ReadAllVectorsOn()
            reader.UpdateInformation()
            yield reader
        finally:
            windows.SetInstance(usual)
            log.SetStderrVerbosity(verbosity)
            if said := window.GetOutput():
                lines = plain(said).strip().splitlines()
                raise ValueError(lines[min(1, len(lines) - 1)].split("): ")[-1])


def _snapshot(
    reader: Any, time: np.ndarray, variable: _Variable, notes: dict[str, Any], path: Path
) -> tuple[np.ndarray, Metadata]:
    reader.UpdateTimeStep(time[0]) if len(time) else reader.Update()
    mesh, to_numpy = reader.GetOutputDataObject(0), _vtk("util.numpy_support.vtk_to_numpy")
    if not hasattr(mesh, "GetPointData"):
        raise InputError(f"{path} holds no single mesh. Merge its blocks in ParaView, and save it.")
    held = {"points": mesh.GetPointData(), "cells": mesh.GetCellData()}
    arrays = {
        array.GetName(): (where, to_numpy(array).reshape(array.GetNumberOfTuples(), -1))
        for where, data in reversed(held.items())
        for array in filter(None, map(data.GetArray, range(data.GetNumberOfArrays())))
        if array.GetNumberOfTuples()
    }
    names = _chosen({name: each.shape[1] for name, (_, each) in arrays.items()}, variable, path)
    where, columns = arrays[names[0]][0], [c for name in names for c in arrays[name][1].T]
    along, index = _placement(mesh, where, to_numpy)
    values = np.array(columns, np.result_type(*columns, np.float32))
    for name, is_invalid in (
        ("vtkValidPointMask", lambda flags: flags == 0),
        ("vtkGhostType", lambda flags: flags & _HIDDEN[where] != 0),
    ):
        if flags := held[where].GetArray(name):
            values[:, is_invalid(to_numpy(flags))] = np.nan
    labels = names if len(names) > 1 else list("uvw"[: len(values)])
    if "components" in notes:  # we pad u and v, as ParaView draws only vectors of three
        labels = str(notes["components"]).split(",")
        values = values[: len(labels)]
    if isinstance(index, tuple):
        values = values.reshape(-1, *index)
    else:
        values = np.where(index < 0, np.nan, values.take(index, axis=1))
    x, y, z = (*along, None)[:3]
    units = {name: str(notes[name]) for name in ("units", "length_units") if name in notes}
    metadata = replace(Metadata("scalars", x, y, z=z), **units)  # type: ignore[arg-type]
    if len(values) == 1:
        return values[0], metadata
    named = tuple(labels) if len(labels) == len(values) else None
    return values, replace(metadata, kind="fields", components=named)


def _chosen(widths: dict[str, int], variable: _Variable, path: Path) -> list[str]:
    own = [name for name in widths if name and not name.startswith("vtk")]
    by_lower = {name.lower(): name for name in own} | {name: name for name in own}
    if variable is not None:
        wanted = variable.split(",") if isinstance(variable, str) else variable
        ways = [[by_lower.get(name, by_lower.get(name.lower())) for name in wanted]]
    else:
        vectors = [name for name in own if widths[name] in (2, 3)]
        velocity = [name for name in vectors if name.lower() in ("u", "velocity")]
        apart = [by_lower[name] for name in "uvw" if name in by_lower]
        ways = [velocity * (len(velocity) == 1), apart * (len(apart) > 1)]  # type: ignore[list-item]
        ways += [each for each in (vectors, own) if len(each) == 1]  # type: ignore[misc]
    for names in ways:
        if names and all(names):
            return list(map(str, names))
    raise InputError(
        f"{path} holds {', '.join(own) or 'no arrays'}. Choose with the option variable."
    )


def _placement(mesh: Any, where: str, to_numpy: Any) -> Any:
    """The coordinates, and the point at each node or -1; just a shape if they are in order."""
    if mesh.IsA("vtkImageData"):  # whose points VTK would have to make up
        turn = mesh.GetDirectionMatrix().GetData()
        key: Any = where, mesh.GetExtent(), mesh.GetOrigin(), mesh.GetSpacing(), turn
    else:
        key = xxh3_128_digest(_positions(mesh, where, to_numpy))
    if key not in _last_placement:  # the files of a series share it
        _last_placement.clear()
        _last_placement[key] = _placed(_positions(mesh, where, to_numpy))
    return _last_placement[key]


def _positions(mesh: Any, where: str, to_numpy: Any) -> np.ndarray:
    if where == "cells":
        centres = _vtk("FiltersCore.vtkCellCenters")()
        centres.SetInputData(mesh)
        centres.Update()
        mesh = centres.GetOutput()
    return np.array(to_numpy(mesh.GetPoints().GetData()), order="C")


def _placed(positions: np.ndarray) -> tuple[list[np.ndarray], Any]:
    xyz = list(positions.T.astype(float))
    if not all(map(are_usable, xyz)):
        raise ValueError("a position is not finite")
    numbers = np.arange(len(xyz[0]), dtype=float)[None]
    try:
        along, index = on_grid(xyz, numbers, Path(), may_scatter=True)
    except InputError:  # blocks of a mesh repeat the points between them
        along, index = xyz[: 2 + bool(np.ptp(xyz[2]))], numbers
    if np.array_equal(index.ravel(), numbers[0]):
        return along, index.shape[1:]
    return along, np.nan_to_num(index[0], nan=-1).astype(np.intp)
