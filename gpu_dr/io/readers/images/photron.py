"""Photron .mraw: bare pixels, described by a .cihx or .cih file of the same name."""

import os
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from gpu_dr.data.metadata import Metadata, usable_step
from gpu_dr.data.stack import Stack
from gpu_dr.errors import InputError
from gpu_dr.io.damage import check_claim, read_whole, reading
from gpu_dr.io.readers.images.stored import Layout, StoredFrames

HEADER_SUFFIXES = (".cihx", ".cih")
_XML_PATHS = {
    "total frame": "frameInfo/totalFrame",
    "save step": "frameInfo/skipFrame",
    "record rate(fps)": "recordInfo/recordRate",
    "image width": "imageDataInfo/resolution/width",
    "image height": "imageDataInfo/resolution/height",
    "color bit": "imageDataInfo/colorInfo/bit",
}


def file_beside(path: Path, *suffixes: str) -> Path:
    """The file of the same name and the first of these suffixes, in any letter case."""
    names = {name.casefold(): name for name in os.listdir(path.parent)}
    for wanted in map(path.with_suffix, suffixes):
        if wanted.is_file():
            return wanted
        if name := names.get(wanted.name.casefold()):
            return path.with_name(name)
    raise InputError(
        f"{path} needs {path.stem}{' or '.join(suffixes)} beside it. Copy that file there too."
    )


def open_images(path: Path) -> Stack:
    header = file_beside(path, *HEADER_SUFFIXES)
    with reading(header, "a Photron header"):
        facts = _read_header(header)
        names = ("total frame", "image height", "image width", "color bit")
        if missing := [name for name in names if not facts.get(name)]:
            raise ValueError(f"it does not give the {missing[0]}")
        count, height, width, bits = (int(facts[name]) for name in names)
        if bits not in (8, 10, 12, 16, 24, 36, 48) or min(count, height, width) < 1:
            raise ValueError(f"it claims {count} frames of {height} x {width} in {bits} bits")
        rate = float(facts.get("record rate(fps)") or 0)
        dt = usable_step(max(1, int(facts.get("save step") or 1)) / rate) if rate else None
    channels = "rgb" if bits > 16 else "y"
    bits //= len(channels)
    dtype = np.dtype("u1" if bits == 8 else "<u2")
    layout = Layout(height, width, dtype, bits if bits % 8 else None, channels)
    check_claim(path, count * layout.frame_bytes, path.stat().st_size)
    offsets = range(0, count * layout.frame_bytes, layout.frame_bytes)
    return Stack(StoredFrames(path, offsets, layout), Metadata("images", dt=dt))


def _read_header(path: Path) -> dict[str, str]:
    text = read_whole(path).decode("latin-1")  # every fact that is needed is ASCII
    if path.suffix.lower() == ".cih":
        lines = (line.partition(":") for line in text.splitlines())
        return {name.strip().lower(): value.strip() for name, _, value in lines}
    start, end = text.find("<cih>"), text.rfind("</cih>")
    if not 0 <= start < end:
        raise ValueError("it holds no <cih> element")
    root = ElementTree.fromstring(f"{text[start:end]}</cih>")
    return {name: root.findtext(place, "") for name, place in _XML_PATHS.items()}
