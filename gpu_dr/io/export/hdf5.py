"""HDF5: one dataset for each array, with labelled axes, and x and y beside them."""

from pathlib import Path

import h5py

from gpu_dr.io.description import axis_names, notes
from gpu_dr.io.export.contents import Contents, saved_blocks


def write(contents: Contents, path: Path) -> None:
    metadata = contents.metadata
    with h5py.File(path, "w") as file:
        for axis, values in contents.grid().items():
            file[axis] = values
            if metadata.length_units:
                file[axis].attrs["units"] = metadata.length_units
        for name, stack in contents.fields.items():
            dataset = file.create_dataset(name, stack.shape, stack.dtype)
            dataset.attrs.update(notes(metadata))
            labels = axis_names(metadata.kind, stack.ndim)
            for number, label in enumerate(labels):
                if number or contents.are_snapshots:
                    dataset.dims[number].label = label
            for frames, block in saved_blocks(stack, name):
                dataset[frames] = block
        for name, values in contents.series.items():
            file[name] = values
        if metadata.dt is not None:
            file.attrs["dt"] = metadata.dt
