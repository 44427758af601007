"""The one list of file formats. A reader or writer is imported when a file needs it."""

import importlib
import os
import pkgutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from gpu_dr.data.stack import Stack
from gpu_dr.errors import InputError
from gpu_dr.io.damage import reading

type Family = Literal["images", "fields", "containers", "set", "vtk", "logs"]


@dataclass(frozen=True)
class Format:
    """How files of one suffix are read and written.

    Attributes:
        family: Files of one family are found, sorted and joined alike.
        reader: A function under `io.readers`, from a path and `options` to a `Stack`.
        options: The arguments of `load` that the reader takes.
        writer: A module of `io.writers`, with `write(contents, path)`.
        is_video: Whether each file of a series may hold another number of frames.
    """

    family: Family | None = None
    reader: str = ""
    options: tuple[str, ...] = ()
    writer: str = ""
    is_video: bool = False


def _images(module: str, *options: str, is_video: bool = False) -> Format:
    return Format("images", f"images.{module}:open_images", options, is_video=is_video)


OF_ARRAYS = ("variable", "time_axis", "axes", "x", "y", "z")
_FIELDS = Format("fields", "fields.opening:open_fields")
_CONTAINER = Format("containers", "containers.opening:open_container", OF_ARRAYS)
_VTK = Format("vtk", "vtk_files:open_vtk", ("variable",))
LOG = Format("logs", "logs:open_log", ("variable", "time_axis", "sheet", "dates"))
FORMATS = {
    **dict.fromkeys((".tif", ".btf"), _images("tiff")),
    **dict.fromkeys((".png", ".bmp", ".jpg"), _images("picture")),
    **dict.fromkeys((".avi", ".mp4", ".mov", ".mkv"), _images("video", is_video=True)),
    ".b16": _images("pco"),
    ".cine": _images("phantom", is_video=True),
    ".mraw": _images("photron", is_video=True),
    ".im7": _images("im7"),
    ".set": Format("set", "davis_set:open_set", ("camera", "paired")),
    **dict.fromkeys((".vc7", ".vec", ".v3d", ".txt", ".csv", ".tab", ".tsv", ".tec"), _FIELDS),
    **dict.fromkeys((".npz", ".hdf", ".he5", ".nc", ".nc4", ".cdf"), _CONTAINER),
    ".h5": replace(_CONTAINER, writer="hdf5"),
    ".npy": replace(_CONTAINER, writer="npy"),
    ".mat": replace(_CONTAINER, writer="matlab"),
    ".dat": replace(_FIELDS, writer="tecplot"),
    **dict.fromkeys((".vtk", ".vti", ".vtr", ".vts", ".vtu", ".vtp"), _VTK),
    ".vtkhdf": replace(_VTK, writer="vtkhdf"),
    **dict.fromkeys((".lvm", ".tdms", ".xlsx", ".xlsm", ".xls", ".ods"), LOG),
}
WRITTEN = tuple(suffix for suffix, each in FORMATS.items() if each.writer)
_SAME_FORMAT = {".tiff": ".tif", ".jpeg": ".jpg", ".hdf5": ".h5"}
_CALLED = {
    "images": "an image file",
    "fields": "a vector field",
    "set": "a DaVis set",
    "logs": "a table",
}


def suffix_of(path: str | os.PathLike[str]) -> str:
    """In lower case, and one spelling for each format."""
    suffix = os.path.splitext(path)[1].lower()
    return _SAME_FORMAT.get(suffix, suffix)


def format_of(path: str | os.PathLike[str]) -> Format:
    return FORMATS.get(suffix_of(path), Format())


def family_of(suffix: str) -> Family | None:
    return FORMATS.get(suffix, Format()).family


def open_file(path: str | os.PathLike[str], is_log: bool = False, **options: Any) -> Stack:
    """The snapshots of one file. Options that its reader does not take are passed over."""
    found, path = LOG if is_log else format_of(path), Path(path).absolute()
    if found.family is None:
        raise unknown_format(str(path))
    reader = pkgutil.resolve_name(f"gpu_dr.io.readers.{found.reader}")
    with reading(path, _CALLED.get(found.family, f"a {path.suffix} file of arrays")):
        stack = reader(path, **{name: options[name] for name in found.options if name in options})
    if found.family == "images" and stack.kind != "images":  # however few its rows
        return Stack(stack.source, replace(stack.metadata, kind="images"))
    return stack


def writer_for(path: Path) -> Any:
    return importlib.import_module(f"gpu_dr.io.writers.{format_of(path).writer}")


def unknown_format(path: str) -> InputError:
    if suffix_of(path) in (".bz2", ".gz", ".xz", ".zip", ".7z", ".tar"):
        return InputError(f"{path} is a packed file. Unpack it first.")
    known = sorted({*_SAME_FORMAT, *filter(family_of, FORMATS)})
    return InputError(f"{path} has no suffix that gpu_dr reads. It reads {' '.join(known)}.")
