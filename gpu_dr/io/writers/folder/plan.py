"""Which files a stack becomes, and which of its images each one holds."""

import math
import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gpu_dr.data.source import Origin, Shell
from gpu_dr.data.stack import Stack
from gpu_dr.errors import OutputError
from gpu_dr.io.formats import format_of, open_file, suffix_of
from gpu_dr.io.readers.davis import lavision
from gpu_dr.io.writers.images import can_hold, is_copy_of


@dataclass(frozen=True)
class ImageFile:
    """`images` count through the stack, both images of a pair in turn; `pages` through `model`."""

    name: str
    images: np.ndarray
    model: str | Shell | None = None
    pages: np.ndarray | None = None


@dataclass(frozen=True)
class Plan:
    files: list[ImageFile]
    image_shape: tuple[int, ...]
    notes: tuple[str, ...] = ()

    @property
    def image_points(self) -> int:
        return math.prod(self.image_shape)


def one_file(stack: Stack, target: Path) -> Plan:
    """All images as the pages of one file, each with the tags of the page that it came from."""
    if not stack.holds_images:
        raise OutputError(f"{target.name} can hold images, not {stack.kind}. Use .h5 or .npy.")
    count = len(stack) * stack.n_points // math.prod(stack.shape[-2:])
    suffix = suffix_of(target)
    fits = suffix in (".png", ".bmp", ".jpg") and count == 1 and can_hold(suffix, stack.dtype)
    if not (fits or suffix in (".tif", ".btf")):
        raise OutputError(
            f"{target.name} cannot hold {count:,} {stack.dtype} images. Use .tif, or a folder."
        )
    origin = stack.source.origin()
    if origin and len(origin.paths) == 1 and origin.page.size == count:
        file = ImageFile(target.name, np.arange(count), origin.model(0), origin.page.reshape(-1))
        return Plan([file], stack.shape[-2:])
    return Plan([ImageFile(target.name, np.arange(count))], stack.shape[-2:])


def folder_of_files(stack: Stack) -> Plan:
    if not stack.holds_images:
        raise OutputError(
            f"A folder holds images, but this stack holds {stack.kind}. "
            "Give a file name that ends in .h5, .npy, .mat or .dat."
        )
    origin = stack.source.origin()
    if origin is None or _repeats_an_image(origin):
        return _numbered(stack)
    shape = origin.image_shape(stack.shape)
    file, page = origin.file.reshape(-1), origin.page.reshape(-1)
    order = np.argsort(file, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(file[order])) + 1)
    groups.sort(key=lambda images: images[0])
    names = origin.names(file[images[0]] for images in groups)
    files, renamed = [], []
    for images, name in zip(groups, names, strict=True):
        model = origin.model(file[images[0]])
        if not _format_fits(name, model, (len(images), *shape), stack.dtype, page[images]):
            renamed.append(name)
            name = f"{os.path.splitext(name)[0]}.tif"
        files.append(ImageFile(name, images, model, page[images]))
    name, count = Counter(file.name.casefold() for file in files).most_common(1)[0]
    if count > 1:
        raise OutputError(f"{count} inputs would all be saved as {name}. Save them apart.")
    notes = []
    if renamed:
        notes += [
            f"The format of {renamed[0]} cannot hold these images, so they are saved as .tif."
        ]
    if any(suffix_of(file.name) == ".jpg" for file in files):
        notes += [
            "JPEG changes counts by 1 or 2, even at its best quality. A .tif file keeps them."
        ]
    return Plan(files, shape, tuple(notes))


def _repeats_an_image(origin: Origin) -> bool:
    return len(np.unique(origin.file * (origin.page.max() + 1) + origin.page)) < origin.file.size


def _numbered(stack: Stack) -> Plan:
    sides = "AB" if stack.kind == "pairs" else [""]
    digits = max(6, len(str(len(stack))))
    names = (
        f"frame_{number:0{digits}}{side}.tif" for number in range(len(stack)) for side in sides
    )
    return Plan([ImageFile(name, np.array([n])) for n, name in enumerate(names)], stack.shape[-2:])


def _format_fits(
    name: str, model: str | Shell, shape: tuple[int, ...], dtype: np.dtype, pages: np.ndarray
) -> bool:
    """A camera's header describes its frames, so these must keep their size, type and number."""
    suffix = suffix_of(name)
    if isinstance(model, Shell):  # it has no such header, and JPEG would lose more
        return suffix != ".jpg" and can_hold(suffix, dtype)
    if not (suffix in (".b16", ".im7") or format_of(name).is_video):
        return can_hold(suffix, dtype)
    original = open_file(model).source
    if is_copy_of(original, shape, dtype, pages):
        return True
    if suffix != ".im7" or (original.shape[1:], original.dtype) != (shape[1:], dtype):
        return False
    with lavision(f"Writing images like {model}"):
        return True
