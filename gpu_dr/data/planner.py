"""The planner: where a stack is kept while a job passes over it, and how a pass cuts it."""

import logging
import shutil
import tempfile
from contextlib import nullcontext
from dataclasses import replace
from itertools import pairwise

import numpy as np

from gpu_dr.backend import tuning
from gpu_dr.backend.arrays import Array, copy_into, to_host
from gpu_dr.backend.device import Device, select_device
from gpu_dr.backend.memory import format_bytes
from gpu_dr.backend.stages import stage
from gpu_dr.backend.threads import map_ahead, single_threaded_blas, spans, thread_count
from gpu_dr.data.distributed import HeldByWorkers
from gpu_dr.data.passes import Axis, Part, blocks_in_flight, frame_parts, map_reduce, point_parts
from gpu_dr.data.scratch import ScratchSource
from gpu_dr.data.source import ArraySource, Source, WrappingSource
from gpu_dr.data.stack import Stack

_RESIDENT_SHARE = 0.4
_FEWEST_FRAMES = 128  # of a part whose products are to be fast
_BLOCKS_AT_WORK = 12  # two blocks on a GPU, their tiles, and the copies that products make
_log = logging.getLogger("gpu_dr")


def block_bytes(device: Device) -> int:
    """The largest block of a pass: all those in flight take a quarter of the budget."""
    return min(device.memory_limit // (4 * blocks_in_flight()), device.spare // _BLOCKS_AT_WORK)


def bands(n_rows: int, row_length: int, device: Device, most_entries: int = 2**20) -> list[slice]:
    """Ranges of a matrix's rows, each no larger than a block when it is copied in float64."""
    return spans(n_rows, min(most_entries, block_bytes(device) // 8) // row_length)


def cache_for_passes(stack: Stack, device: Device) -> Stack:
    """The same snapshots, cheap to read again and by ranges of points."""
    source = stack.source
    if source.cluster is not None and not source.cheap_points:
        along: Axis = "points" if stack.n_points > len(stack) else "frames"
        held = HeldByWorkers(stack, whole_frames(stack, device), _equal_parts(stack, device, along))
        return Stack(held, stack.metadata)
    if source.cluster is not None:
        return stack
    if source.in_memory and source.cheap_points and source.on_gpu == device.is_gpu:
        return stack
    if stack.nbytes <= _RESIDENT_SHARE * device.spare:
        return Stack(ArraySource(read_whole(stack, device).reshape(stack.shape)), stack.metadata)
    if source.cheap_points:
        return stack
    if device.is_gpu:
        return cache_for_passes(stack, select_device("cpu"))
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
    parts = whole_frames(stack, device)

    def keep(part: Part, block: Array) -> None:
        copy_into(whole[part.frames], block)

    def fetch(part: Part) -> int:
        keep(part, block := stack.read(part.frames))
        return block.nbytes

    if stack.cluster is not None:
        map_reduce("read", as_read, stack, parts, replace(device, name="cpu"), keep)
        return whole
    in_turn = stack.source.on_gpu or len(parts) == 1
    with stage("read", len(parts)) as running, nullcontext() if in_turn else single_threaded_blas():
        for n_bytes in (map if in_turn else map_ahead)(fetch, parts):
            running.done += 1
            running.bytes_read += n_bytes
            running.bytes_moved += n_bytes * (device.is_gpu and not stack.source.on_gpu)
    return whole


def as_read(block: Array, _: Part) -> Array:
    return block


def cut(stack: Stack, device: Device, axis: Axis) -> list[Part]:
    """Parts that fit the budget and keep every core busy."""
    n, p, rows = len(stack), stack.n_points, stack.lazy()
    if stack.cluster is None or rows is None or rows.numblocks[axis == "frames"] > 1:
        return _equal_parts(stack, device, axis)
    edges = np.cumsum([0, *rows.chunks[axis == "points"]]).tolist()
    chunks = [slice(*ends) for ends in pairwise(edges) if ends[0] < ends[1]]
    if axis == "frames":
        return [Part(chunk, slice(0, p), axis) for chunk in chunks]
    return [Part(slice(0, n), chunk, axis) for chunk in chunks]


def rectangles(stack: Stack, device: Device) -> list[Part]:
    """Ranges of points, of only some frames each where a file would be read in tiny pieces."""
    parts, n, p = cut(stack, device, "points"), len(stack), stack.n_points
    size = n * parts[0].points.stop
    width = min(p, tuning.SHORTEST_READ_BYTES // stack.dtype.itemsize, size // _FEWEST_FRAMES)
    if stack.source.in_memory or stack.cluster is not None or n * width < 2 * size:
        return parts
    heights = spans(n, size // width)
    return [Part(frames, points, "points") for points in spans(p, width) for frames in heights]


def _equal_parts(stack: Stack, device: Device, axis: Axis) -> list[Part]:
    n, p = len(stack), stack.n_points
    wanted = max(tuning.PART_BYTES, n * tuning.SHORTEST_READ_BYTES if axis == "points" else 0)
    if stack.cluster is not None:
        wanted = min(stack.nbytes // stack.cluster.threads, tuning.WORKER_BLOCK_BYTES)
    elif not stack.source.cheap_points and axis == "points":
        wanted = stack.nbytes
    elif device.is_gpu:
        wanted = max(wanted, tuning.GPU_BLOCK_BYTES)
    elif stack.source.in_memory:
        wanted = max(stack.nbytes // (2 * thread_count()), tuning.SMALLEST_PART_BYTES)
    n_parts = -(-stack.nbytes // max(1, min(wanted, block_bytes(device))))
    if axis == "frames":
        return frame_parts(n, p, -(-n // n_parts))
    return point_parts(n, p, -(-p // n_parts))


def whole_frames(stack: Stack, device: Device) -> list[Part]:
    return frame_parts(len(stack), stack.n_points, _frames_a_read(stack, device))


def _frames_a_read(stack: Stack, device: Device) -> int:
    frame_bytes = stack.n_points * stack.dtype.itemsize
    return max(1, min(tuning.READ_BYTES, block_bytes(device)) // frame_bytes)


def _decode_to_scratch(stack: Stack, device: Device) -> Source:
    scratch = ScratchSource(_Reread(stack.source, _frames_a_read(stack, device)))
    parts = whole_frames(stack, device)
    map_reduce(
        "decode to scratch",
        as_read,
        stack,
        parts,
        device,
        lambda _, rows: scratch.append(rows),
    )
    return scratch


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
