"""AVI, MP4 and the like, through PyAV."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from gpu_dr.data.metadata import Metadata
from gpu_dr.data.source import FillingSource
from gpu_dr.data.stack import Stack
from gpu_dr.errors import library, warn
from gpu_dr.io.damage import check_piece, check_unchanged, reading, stamp_of
from gpu_dr.io.readers.images.pixels import to_grey

# Named, or FFmpeg would guess from the content, and a playlist could lead it to other files.
_CONTAINERS = {".avi": "avi", ".mp4": "mov", ".mov": "mov", ".mkv": "matroska"}


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    av = library("av", f"Reading {path}")
    with (
        reading(path, "a video"),
        open(path, "rb") as file,
        av.open(file, "r", format=_CONTAINERS[path.suffix.lower()]) as container,
    ):
        if not container.streams.video:
            raise ValueError("it has no pictures")
        yield container.streams.video[0]


class VideoFrames(FillingSource):
    """`keys` holds the number and the time stamp of each frame at which decoding can start."""

    def __init__(self, path: Path, count: int, keys: np.ndarray, first: np.ndarray) -> None:
        self.path, self._keys, self._stamp = path, keys, stamp_of(path)
        self.shape, self.dtype = (count, *first.shape), first.dtype

    def files(self) -> list[Path]:
        return [self.path]

    def read_into(self, out: np.ndarray, frames: np.ndarray, points: slice) -> None:
        with _opened(self.path) as stream:
            check_unchanged(self.path, self._stamp)
            pictures, at, picture = stream.container.decode(stream), 0, None
            for row in np.argsort(frames, kind="stable"):
                key, stamp = self._keys[np.searchsorted(self._keys[:, 0], frames[row], "right") - 1]
                if key > at:
                    stream.container.seek(int(stamp), stream=stream)
                    pictures, at = stream.container.decode(stream), key
                for _ in range(frames[row] + 1 - at):
                    if (picture := next(pictures, None)) is None:
                        raise ValueError(f"it ends before frame {frames[row]}")
                at = frames[row] + 1
                if (image := _grey(picture)).shape != self.shape[1:]:
                    raise ValueError("its frames change in size")
                out[row] = image.reshape(-1)[points]


def open_images(path: Path) -> Stack:
    with _opened(path) as stream:
        check_piece(path, 6 * stream.width * stream.height)
        packets = stream.container.demux(stream)
        index = [(p.pts, p.dts, p.is_keyframe) for p in packets if p.size and not p.is_discard]
        # Where frames are stored out of turn and not dated, only the start is a safe place.
        can_seek = not (stream.codec_context.has_b_frames and path.suffix.lower() == ".avi")
        tick, rate = float(stream.time_base), stream.average_rate or stream.guessed_rate
        claimed = stream.frames if path.suffix.lower() == ".avi" else 0
    with _opened(path) as stream:
        first = _grey(next(stream.container.decode(stream)))
    shown = np.array([pts if can_seek and pts is not None else dts or 0 for pts, dts, _ in index])
    times = np.sort(shown)
    if times[-1] + 1 < claimed - 2:
        raise ValueError(f"it holds {len(times):,} of its {claimed:,} frames")
    starts = shown[[is_key and can_seek for *_, is_key in index]]
    keys = np.array([(0, times[0]), *zip(np.searchsorted(times, starts), starts, strict=True)])
    dt = 1 / float(rate) if rate else None
    if dt and len(times) > 1 and np.abs(np.diff(times) * tick - dt).max() > max(dt / 2, 1.01e-3):
        warn(f"The frames of {path} are not evenly spaced in time, so it gives no dt.")
        dt = None
    return Stack(VideoFrames(path, len(times), keys, first), Metadata("images", dt=dt))


def _grey(picture: Any) -> np.ndarray:
    form = picture.format
    is_deep = max(component.bits for component in form.components) > 8
    if form.is_rgb or form.has_palette:
        return to_grey(picture.to_ndarray(format="rgb48le" if is_deep else "rgb24"))
    if form.name.startswith("gray") and is_deep:  # its counts stay as they are
        return picture.to_ndarray()
    return picture.to_ndarray(format="gray16le" if is_deep else "gray")
