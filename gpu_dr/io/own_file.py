"""Opening the package's own HDF5 files, which may come from anyone, without leaving the file."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import h5py

from gpu_dr.errors import InputError
from gpu_dr.io.damage import reading


def is_marked(file: h5py.File, what: str) -> bool:
    """Whether the file says that it is a gpu_dr `what`."""
    return _label(file, "format") == f"gpu_dr {what}"


@contextmanager
def open_own_file(path: str | os.PathLike[str], what: str, newest: int) -> Iterator[h5py.File]:
    """Open a gpu_dr `what` up to format `newest`. Any failure in the block names the file."""
    if not os.path.isfile(path):
        raise InputError(f"There is no {what} file {path}.")
    with reading(path, f"a gpu_dr {what}"), h5py.File(path, "r") as file:
        if not is_marked(file, what):
            raise InputError(f"{path} is not a gpu_dr {what}. {_remedy(file)}")
        if (version := int(_label(file, "version"))) > newest:
            raise InputError(
                f"{path} has {what} format {version}, but this gpu_dr reads up to {newest}. "
                "Upgrade gpu_dr."
            )
        yield file


def own_dataset(file: h5py.File, name: str) -> h5py.Dataset:
    """A plain numeric dataset whose bytes are all in this file: no link, filter or outside data."""
    if not isinstance(file.get(name, getlink=True), h5py.HardLink):
        raise ValueError(f"{name} is missing or is a link")
    dataset = file[name]
    plain = (
        isinstance(dataset, h5py.Dataset)
        and dataset.dtype.kind in "biuf"
        and not (dataset.is_virtual or dataset.external or dataset.chunks)
        and dataset.nbytes <= file.id.get_filesize()
    )
    if not plain:
        raise ValueError(f"{name} is not a plain array stored in this file")
    return dataset


def _remedy(file: h5py.File) -> str:
    if is_marked(file, "model"):
        return "It is a model: open it with load_model(), or give coordinates to decode."
    return "Open data with load()."


def _label(file: h5py.File, name: str) -> str:
    value = file.attrs.get(name)
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
