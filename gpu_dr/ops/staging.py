"""The planner: where a stack is kept while a job passes over it."""

import logging
import shutil
import tempfile
import weakref
from pathlib import Path

import numpy as np

from gpu_dr.backend.arrays import Array, to_host
from gpu_dr.backend.device import Device, select_device
from gpu_dr.backend.memory import format_bytes
from gpu_dr.backend.passes import Part, blocks_in_flight, frame_parts, map_reduce
from gpu_dr.backend.threads import spans
from gpu_dr.io.raw import RawSource
from gpu_dr.io.source import ArraySource, Source, WrappingSource
from gpu_dr.io.stack import Stack

_RESIDENT_SHARE = 0.4
_READ_BYTES = 2**24
_log = logging.getLogger("gpu_dr")


def block_bytes(device: Device) -> int:
    """The largest block of a pass: all those in flight take a quarter of the budget."""
    return device.memory_limit // (4 * blocks_in_flight())


def stage_for_passes(stack: Stack, device: Device) -> Stack:
    """The same snapshots, cheap to read again and by ranges of points."""
    source = stack.source
    if source.in_memory and source.cheap_points and source.on_gpu == device.is_gpu:
        return stack
    if stack.nbytes <= _RESIDENT_SHARE * device.memory_limit:
        return Stack(ArraySource(read_whole(stack, device)), stack.metadata)
    if source.cheap_points:
        return stack
    if device.is_gpu:
        return stage_for_passes(stack, select_device("cpu"))
    folder = tempfile.gettempdir()
    if shutil.disk_usage(folder).free > 1.1 * stack.nbytes:
        _log.info("Decoding once to %s of scratch in %s.", format_bytes(stack.nbytes), folder)
        return Stack(_decode_to_scratch(stack, device), stack.metadata)
    _log.warning(
        "%s has no room for %s of scratch, so each pass reads the files about %d times. "
        "Set TMPDIR to a larger disk, or raise memory_limit.",
        *(folder, format_bytes(stack.nbytes), -(-stack.nbytes // block_bytes(device))),
    )
    return Stack(_Reread(source, _frames_a_read(stack, device)), stack.metadata)


def read_whole(stack: Stack, device: Device) -> Array:
    """All snapshots as rows on the device, in their own dtype."""
    whole = device.xp.empty((len(stack), stack.n_points), stack.dtype)

    def keep(block: Array, part: Part) -> None:
        whole[part.frames] = block

    map_reduce("read", keep, stack.read, whole_frames(stack, device), device, lambda *_: None)
    return whole


def whole_frames(stack: Stack, device: Device) -> list[Part]:
    return frame_parts(len(stack), stack.n_points, _frames_a_read(stack, device))


def _frames_a_read(stack: Stack, device: Device) -> int:
    frame_bytes = stack.n_points * stack.dtype.itemsize
    return max(1, min(_READ_BYTES, block_bytes(device)) // frame_bytes)


def _decode_to_scratch(stack: Stack, device: Device) -> Source:
    folder = Path(tempfile.mkdtemp(prefix="gpu_dr-"))
    try:
        with open(folder / "snapshots", "wb") as file:
            map_reduce(
                "decode to scratch",
                lambda block, _: np.ascontiguousarray(block),
                stack.read,
                whole_frames(stack, device),
                device,
                lambda _, block: block.tofile(file),
            )
        source = RawSource(folder / "snapshots", 0, stack.shape, stack.dtype)
    except BaseException:
        shutil.rmtree(folder)
        raise
    weakref.finalize(source, shutil.rmtree, folder, ignore_errors=True)
    return source


class _Reread(WrappingSource):
    """Ranges of points cut from a few whole frames at a time."""

    def __init__(self, inner: Source, step: int) -> None:
        super().__init__(inner)
        self.step = step

    def read(self, frames: np.ndarray, points: slice) -> np.ndarray:
        block = np.empty((len(frames), points.stop - points.start), self.dtype)
        for span in spans(len(frames), self.step):
            block[span] = to_host(self.inner.read(frames[span], points))
        return block
