"""HDF5: one dataset for each array, with labelled axes, and x and y beside them."""

from pathlib import Path

import h5py
import numpy as np

from gpu_dr.data.metadata import axis_names
from gpu_dr.io.hdf5_frame import fixed, hdf5_frame, reserve
from gpu_dr.io.writers.contents import Contents, saved_blocks


def write(contents: Contents, path: Path) -> None:
    with open(path, "wb") as file:
        with hdf5_frame(file) as frame:
            offsets = _lay_out(contents, frame)
        for name, stack in contents.fields.items():
            file.seek(offsets[name])
            for _, block in saved_blocks(stack, name):
                file.write(np.ascontiguousarray(block, stack.dtype).data)


def _lay_out(contents: Contents, frame: h5py.File) -> dict[str, int]:
    """Everything but the values of the fields. Returns where those go."""
    metadata, offsets = contents.metadata, {}
    for axis, values in contents.arrays().items():
        frame[axis] = values
        if metadata.length_units and axis in "xyz":
            frame[axis].attrs["units"] = fixed(metadata.length_units)
    for name, stack in contents.fields.items():
        offsets[name] = reserve(frame, name, stack.shape, stack.dtype)
        first, *axes = axis_names(metadata.kind, stack.shape[1:])
        noted = metadata.notes() | {"axis_names": ",".join([first * contents.are_snapshots, *axes])}
        frame[name].attrs.update({key: fixed(value) for key, value in noted.items()})
    for name, values in contents.series.items():
        frame[name] = values
    if metadata.dt is not None:
        frame.attrs["dt"] = metadata.dt
    return offsets
