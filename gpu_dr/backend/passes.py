"""One pass over the data: a picklable function mapped over blocks, and its results collected."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

from gpu_dr.backend.arrays import Array, to_host
from gpu_dr.backend.device import Device
from gpu_dr.backend.stages import stage
from gpu_dr.backend.threads import map_ahead, single_threaded_blas, spans, thread_count
from gpu_dr.errors import MemoryLimitError


@dataclass(frozen=True)
class Part:
    """A range of frames by a range of points. `axis` is the one along which a pass cuts."""

    frames: slice
    points: slice
    axis: Literal["frames", "points"]

    def halves(self) -> list["Part"]:
        """Two smaller parts, or none if this is a single frame or point."""
        span = getattr(self, self.axis)
        middle = (span.start + span.stop) // 2
        if middle == span.start:
            return []
        halves = slice(span.start, middle), slice(middle, span.stop)
        return [replace(self, **{self.axis: half}) for half in halves]  # type: ignore[arg-type]


def frame_parts(n_frames: int, n_points: int, step: int) -> list[Part]:
    return [Part(span, slice(0, n_points), "frames") for span in spans(n_frames, step)]


def point_parts(n_frames: int, n_points: int, step: int) -> list[Part]:
    return [Part(slice(0, n_frames), span, "points") for span in spans(n_points, step)]


Reader: TypeAlias = Callable[[slice, slice], Array]
BlockFunction: TypeAlias = Callable[[Array, Part], Any]


def blocks_in_flight() -> int:
    """How many blocks, or results, a pass holds at once."""
    return thread_count() + 2


def map_reduce(
    name: str,
    function: BlockFunction,
    read: Reader,
    parts: Sequence[Part],
    device: Device,
    collect: Callable[[Part, Any], None],
) -> None:
    """Call `collect(part, function(block, part))` for each part, in order.

    Blocks reach `function` on the device, in their own dtype, and must not be written to or
    kept. A part may be halved when the GPU runs out of memory, so trust the part that is passed.
    """
    on_cpu_threads = not device.is_gpu and len(parts) > 1
    run = _run_on_gpu if device.is_gpu else _run_on_cpu
    with (
        stage(name, total=len(parts)) as running,
        single_threaded_blas() if on_cpu_threads else nullcontext(),
    ):
        for part, n_bytes, result in run(function, read, parts):
            collect(part, result)
            running.done += 1
            running.bytes_read += n_bytes
            running.bytes_moved += n_bytes * device.is_gpu


def _run_on_cpu(
    function: BlockFunction, read: Reader, parts: Sequence[Part]
) -> Iterator[tuple[Part, int, Any]]:
    def run(part: Part) -> tuple[Part, int, Any]:
        block = to_host(read(part.frames, part.points))
        return part, block.nbytes, function(block, part)

    return map_ahead(run, parts) if len(parts) > 1 else map(run, parts)


def _run_on_gpu(
    function: BlockFunction, read: Reader, parts: Sequence[Part]
) -> Iterator[tuple[Part, int, Any]]:
    import cupy

    blocks = map_ahead(lambda part: read(part.frames, part.points), parts)
    for part, block in zip(parts, blocks, strict=True):
        try:
            yield part, block.nbytes, function(cupy.asarray(block), part)
        except cupy.cuda.memory.OutOfMemoryError as error:
            if not part.halves():
                raise MemoryLimitError(f"The GPU is out of memory: {error}") from error
            yield from _run_on_gpu(function, read, part.halves())
