"""DaVis sets of images or vectors, read through LaVision's library."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from gpu_dr.data.metadata import Metadata
from gpu_dr.data.source import FillingSource
from gpu_dr.data.stack import Stack
from gpu_dr.errors import InputError, warn
from gpu_dr.io.damage import reading
from gpu_dr.io.readers.davis import frames_of_camera, lavision
from gpu_dr.io.readers.fields.vc7 import field_of


class SetSource(FillingSource):
    """The chosen frames of every buffer, one after another."""

    def __init__(self, path: Path, n_buffers: int, chosen: list[int], first: np.ndarray) -> None:
        self.path, self.chosen = path, chosen
        self.shape, self.dtype = (n_buffers * len(chosen), *first.shape), first.dtype

    def files(self) -> list[Path]:
        return [self.path, *sorted(p for p in self.path.with_suffix("").rglob("*") if p.is_file())]

    def read_into(self, out: np.ndarray, frames: np.ndarray, points: slice) -> None:
        loaded, buffer = -1, None
        with _opened(self.path) as buffers:
            for frame, row in zip(frames.tolist(), out, strict=True):
                number, side = divmod(frame, len(self.chosen))
                if buffer is None or number != loaded:
                    loaded, buffer = number, buffers[number]
                values = _values(buffer[self.chosen[side]])
                if (values.shape, values.dtype) != (self.shape[1:], self.dtype):
                    raise InputError(
                        f"Buffer {number} of {self.path} is {values.shape} {values.dtype}, but the "
                        f"first is {self.shape[1:]} {self.dtype}. Leave it out with frames."
                    )
                row[...] = values.reshape(-1)[points]


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    with lavision(f"Reading {path}") as lvpyio, reading(path, "a DaVis set"):
        if lvpyio.is_multiset(str(path)):
            raise InputError(f"{path} is a set of sets. Load a .set from the folder of that name.")
        with lvpyio.read_set(str(path)) as buffers:
            yield buffers


def open_set(path: Path, camera: int | None = None, paired: bool = False) -> Stack:
    with _opened(path) as buffers:
        if len(buffers) == 0:
            raise InputError(f"{path} is empty. Its data belongs in a folder of the same name.")
        frames = buffers[0].frames
        names = [frame.attributes.get("CameraName") for frame in frames]
        chosen = frames_of_camera(names, camera, paired, path)
        first = frames[chosen[0]]
        source = SetSource(path, len(buffers), chosen, _values(first))
        metadata = _metadata(first)
    if paired and len(chosen) != 2:
        raise InputError(f"{path} holds {len(chosen)} frame(s) a camera, so it has no pairs.")
    if len(chosen) == 2 and not paired:
        warn(
            f'{path} holds double frames, which are read in turn. Give pairs="pages" to pair them.'
        )
    return Stack(source, metadata)


def _is_field(frame: Any) -> bool:
    return bool(frame.type_id == "VectorFrame")


def _values(frame: Any) -> np.ndarray:
    if _is_field(frame):
        return field_of(frame).values
    if len(frame) != 1:
        raise ValueError("it holds volumes of intensity, not images")
    return frame.images[0]


def _metadata(frame: Any) -> Metadata:
    if _is_field(frame):
        return field_of(frame).metadata
    scales, (height, width) = frame.scales, frame.shape
    x = scales.x.offset + scales.x.slope * np.arange(width)
    y = scales.y.offset + scales.y.slope * np.arange(height)
    return Metadata("images", x, y, length_units=scales.x.unit or None)
