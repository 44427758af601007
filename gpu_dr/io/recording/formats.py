"""Which reader opens which file. Readers are imported when a file needs them."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from gpu_dr.errors import InputError
from gpu_dr.io import containers, images
from gpu_dr.io.stack import Stack

type Family = Literal["images", "fields", "containers", "set"]
_SAME_FORMAT = {".tiff": ".tif", ".jpeg": ".jpg", ".hdf5": ".h5"}


def suffix_of(path: str | os.PathLike[str]) -> str:
    """In lower case, and one spelling for each format."""
    suffix = os.path.splitext(path)[1].lower()
    return _SAME_FORMAT.get(suffix, suffix)


def family_of(suffix: str) -> Family | None:
    if suffix in images.SUFFIXES:
        return "images"
    if suffix in containers.SUFFIXES:
        return "containers"
    from gpu_dr.io import fields

    return "fields" if suffix in fields.SUFFIXES else "set" if suffix == ".set" else None


def unknown_format(path: str) -> InputError:
    from gpu_dr.io import fields

    if suffix_of(path) in (".bz2", ".gz", ".xz", ".zip", ".7z", ".tar"):
        return InputError(f"{path} is a packed file. Unpack it first.")
    known = sorted({*images.SUFFIXES, *fields.SUFFIXES, *containers.SUFFIXES, ".set"})
    return InputError(f"{path} has no suffix that gpu_dr reads. It reads {' '.join(known)}.")


@dataclass(frozen=True)
class Opener:
    """Opens any one file as a stack. With `time_axis="files"`, its whole array is one snapshot."""

    variable: str | Sequence[str] | None = None
    time_axis: int | str | None = None
    camera: int | None = None
    paired: bool = False

    def __call__(self, path: str) -> Stack:
        match family_of(suffix_of(path)):
            case "images":
                return images.open_images(path)
            case "fields":
                from gpu_dr.io.fields import open_fields

                return open_fields(path)
            case "containers":
                return self._open_container(path)
            case "set":
                from gpu_dr.io.davis_files.davis_set import open_set

                return open_set(Path(path), self.camera, self.paired)
        raise unknown_format(path)

    def _open_container(self, path: str) -> Stack:
        if self.variable is None and suffix_of(path) not in (".npy", ".npz"):
            from gpu_dr.io.archive import is_archive, open_archive

            if is_archive(path):
                return open_archive(path)
        return containers.open_container(path, self.variable, self.time_axis)
