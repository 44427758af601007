"""Camera images and videos, one module a format. Each has `open_images(path) -> Stack`."""

import importlib
import os
from pathlib import Path

from gpu_dr.io.damage import reading
from gpu_dr.io.stack import Stack

_MODULES = {
    ".tif": "tiff",
    ".tiff": "tiff",
    ".btf": "tiff",
    ".png": "picture",
    ".bmp": "picture",
    ".jpg": "picture",
    ".jpeg": "picture",
    ".b16": "pco",
    ".cine": "phantom",
    ".mraw": "photron",
    ".im7": "im7",
    **dict.fromkeys((".avi", ".mp4", ".mov", ".mkv"), "video"),
}
SUFFIXES = frozenset(_MODULES)
VIDEO_SUFFIXES = frozenset(
    suffix for suffix, module in _MODULES.items() if module in ("phantom", "photron", "video")
)


def open_images(path: str | os.PathLike[str]) -> Stack:
    """The frames of one file, `(frames, ny, nx)`, with row 0 at the top. Reads only headers."""
    path = Path(path)
    module = importlib.import_module(f"{__name__}.{_MODULES[path.suffix.lower()]}")
    with reading(path, "an image file"):
        return module.open_images(path)
