"""One pass over the data: a picklable function mapped over blocks, and its results collected."""

import math
from collections import deque
from collections.abc import Callable, Generator, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any, Literal, Protocol

from gpu_dr.backend.arrays import Array, to_host
from gpu_dr.backend.cluster import Cluster
from gpu_dr.backend.device import Device
from gpu_dr.backend.memory import free_host_memory
from gpu_dr.backend.stages import Stage, stage
from gpu_dr.backend.threads import (
    core_count,
    is_worker,
    map_ahead,
    on_one_core,
    single_threaded_blas,
    spans,
    thread_count,
)
from gpu_dr.errors import MemoryLimitError

type Axis = Literal["frames", "points"]


@dataclass(frozen=True)
class Part:
    """A range of frames by a range of points. `axis` is the one along which a pass cuts."""

    frames: slice
    points: slice
    axis: Axis

    @property
    def shape(self) -> tuple[int, int]:
        return self.frames.stop - self.frames.start, self.points.stop - self.points.start

    @property
    def size(self) -> int:
        return math.prod(self.shape)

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


class Readable(Protocol):
    """What a pass needs of a `Stack`."""

    @property
    def cluster(self) -> Cluster | None: ...

    def lazy(self) -> Any: ...

    def read(self, frames: slice, points: slice, /) -> Array: ...


type Reader = Callable[[slice, slice], Array]
type BlockFunction = Callable[[Array, Part], Any]
type _Results = Generator[tuple[Part, int, Any], None, None]


def blocks_in_flight() -> int:
    """How many blocks, or results, a pass holds at once. Other workers run passes of their own."""
    return 3 * (core_count() + 1) if is_worker() else core_count() + 2


def map_reduce(
    name: str,
    function: BlockFunction,
    stack: Readable,
    parts: Sequence[Part],
    device: Device,
    collect: Callable[[Part, Any], None],
    flops: float = 0,
) -> None:
    """Call `collect(part, function(block, part))` for each part, in order.

    Blocks reach `function` on the device, in their own dtype, and must not be written to or
    kept. When the GPU runs out of memory, `function` is called again on halves of the part: so
    trust the part that is passed, and add up results in `collect`, which is never repeated.
    For a distributed stack, `function` runs on its workers, perhaps twice.
    """
    on_cpu_threads = not device.is_gpu and len(parts) > 1
    run: Callable[..., _Results] = _run_on_gpu if device.is_gpu else _run_on_cpu
    if stack.cluster is not None:
        run = partial(_run_on_cluster, stack, device.is_gpu)
    with (
        stage(name, len(parts), flops) as running,
        single_threaded_blas() if on_cpu_threads else nullcontext(),
        closing(run(function, stack.read, parts, running)) as results,
    ):
        for part, n_bytes, result in results:
            collect(part, result)
            del result  # it may be as large as the next
            running.done += 1
            running.bytes_read += n_bytes


def _run_on_cpu(
    function: BlockFunction, read: Reader, parts: Sequence[Part], running: Stage
) -> _Results:
    def run(part: Part) -> tuple[Part, int, Any]:
        block = to_host(read(part.frames, part.points))
        return part, block.nbytes, function(block, part)

    yield from map_ahead(run, parts) if len(parts) > 1 else map(run, parts)


def _run_on_cluster(
    stack: Any,
    on_gpu: bool,
    function: BlockFunction,
    read: Reader,
    parts: Sequence[Part],
    running: Stage,
) -> _Results:
    if on_gpu:
        stack.cluster.require_gpus()
    if (rows := stack.lazy()) is None:
        task = partial(_read_on_worker, function, on_gpu, read)
        arguments: Any = ((_Whole(part),) for part in parts)
    else:
        task = partial(_on_workers_block, function, on_gpu)
        blocks = stack.cluster.blocks(rows, ((part.frames, part.points) for part in parts))
        arguments = zip(map(_Whole, parts), blocks, strict=True)
    with closing(stack.cluster.map(task, arguments, 2 * blocks_in_flight())) as finished:
        for results in finished:
            yield from results


class _Whole:
    """A part that Dask passes on as it is; a dataclass it would take apart."""

    def __init__(self, part: Part) -> None:
        self.part = part


def _read_on_worker(function: BlockFunction, on_gpu: bool, read: Reader, sent: _Whole) -> list[Any]:
    run = _run_on_gpu if on_gpu else _run_on_cpu
    with on_one_core():  # Dask runs a task on each of the others
        return list(run(function, read, [sent.part], Stage("")))


def _on_workers_block(
    function: BlockFunction, on_gpu: bool, sent: _Whole, block: Array
) -> list[Any]:
    top, left = sent.part.frames.start, sent.part.points.start

    def read(frames: slice, points: slice) -> Array:
        return block[
            frames.start - top : frames.stop - top, points.start - left : points.stop - left
        ]

    return _read_on_worker(function, on_gpu, read, sent)


def _run_on_gpu(
    function: BlockFunction, read: Reader, parts: Sequence[Part], running: Stage
) -> _Results:
    from gpu_dr.backend.transfers import stream_blocks

    left = deque(parts)
    while left:
        reads = _read_ahead(read, list(left))
        try:
            with closing(reads), closing(stream_blocks(reads)) as blocks:
                for block, was_uploaded in blocks:
                    running.bytes_moved += block.nbytes * was_uploaded
                    yield left[0], block.nbytes, function(block, left[0])
                    left.popleft()
                    del block
        except MemoryError as error:  # CuPy's own kind, or the plain one of RAPIDS' allocator
            if isinstance(error, MemoryLimitError) and error.__cause__ is None:  # a refusal
                raise
            if not any(part.halves() for part in islice(left, 2)):  # the two on the GPU
                raise MemoryLimitError(
                    f"The GPU is out of memory even for one {left[0].axis[:-1]} at a time. "
                    f'{error} Free some of its memory, or use device="cpu".'
                ) from error
            block = None
            left = deque(half for part in left for half in part.halves() or [part])
            running.total = running.done + len(left)


def _read_ahead(read: Reader, parts: Sequence[Part]) -> Generator[Array, None, None]:
    if len(parts) == 1:
        yield read(parts[0].frames, parts[0].points)
        return
    # Blocks are sized for the GPU, which may have more memory than the host.
    affordable = free_host_memory() // (8 * max(1, *(part.size for part in parts))) - 3
    workers = max(1, min(thread_count(), affordable))
    yield from map_ahead(lambda part: read(part.frames, part.points), parts, workers)
