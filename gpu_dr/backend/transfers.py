"""Large copies between the host and the GPU, at the speed of the link and beside the GPU's work.

One core cannot fill pinned memory as fast as the link empties it, and pinning memory costs more
than copying it. So a copy goes in pieces: each on a thread, through a small pinned buffer that is
used again, in a stream that only copies.
"""

import functools
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import cupy
import cupyx
import numpy as np

from gpu_dr.backend.threads import map_parallel, spans, thread_count

_SMALLEST_PIECE, _LARGEST_PIECE = 2**20, 2**24  # bytes
_Piece = tuple[np.ndarray, cupy.ndarray]


def upload(block: np.ndarray, out: cupy.ndarray) -> None:
    """Fill the C-contiguous `out`, converting the type. Any stream may use it afterwards."""
    _Copy(block, out, up=True).run()


def download(array: cupy.ndarray, out: np.ndarray) -> None:
    """Fill `out` with what the current stream's work leaves in `array`, converting the type."""
    _Copy(out, cupy.ascontiguousarray(array), up=False).run()


def stream_blocks(blocks: Iterable[Any]) -> Generator[tuple[cupy.ndarray, bool], None, None]:
    """Each block on the GPU, and whether it was uploaded, which happens beside the work on the
    block before. Close the generator when done: that waits for the copy under way."""
    with ThreadPoolExecutor(1) as copier:

        def start(block: Any) -> tuple[cupy.ndarray, Future[None] | None]:
            if isinstance(block, cupy.ndarray):
                return block, None
            out = cupy.empty(block.shape, block.dtype.newbyteorder("="))
            return out, copier.submit(_Copy(block, out, up=True).run)

        queued = []
        for block in blocks:
            queued.append(start(block))
            if len(queued) > 1:
                yield _arrived(*queued.pop(0))
        if queued:
            yield _arrived(*queued.pop())


def _arrived(block: cupy.ndarray, copy: Future[None] | None) -> tuple[cupy.ndarray, bool]:
    if copy is not None:
        copy.result()
    return block, copy is not None


class _Copy:
    """It follows the work that is queued when it is made, and may be run on another thread."""

    def __init__(self, host: np.ndarray, device: cupy.ndarray, up: bool) -> None:
        self.host, self.device, self.up = host, device, up
        self.stream = _copy_stream(device.device.id, up)
        # Queued kernels may still be using the memory, even where the pool has just lent it.
        self.may_start = _mark(cupy.cuda.get_current_stream())

    def run(self) -> None:
        host, device = self.host, self.device
        if not device.size:
            return
        with cupy.cuda.Device(device.device.id):
            if host.flags.c_contiguous and host.dtype == device.dtype and _is_pinned(host):
                self._move(host, device)
                return
            most = min(max(device.nbytes // thread_count(), _SMALLEST_PIECE), _LARGEST_PIECE)
            size = 1 << (most - 1).bit_length()  # few sizes, as the pool keeps buffers by size
            through = functools.partial(self._through_buffer, size)
            map_parallel(through, _pieces(host, device, size // device.itemsize))

    def _through_buffer(self, size: int, piece: _Piece) -> None:
        host, device = piece
        staged = _buffer(size)[: device.nbytes].view(device.dtype).reshape(device.shape)
        if self.up:
            staged[...] = host
        self._move(staged, device)
        if not self.up:
            host[...] = staged

    def _move(self, pinned: np.ndarray, device: cupy.ndarray) -> None:
        memory = device.data
        copy: Callable[..., None] = (
            memory.copy_from_host_async if self.up else memory.copy_to_host_async
        )
        with cupy.cuda.Device(memory.device_id):
            try:
                self.stream.wait_event(self.may_start)
                copy(pinned.ctypes.data, device.nbytes, self.stream)
            finally:  # even after Ctrl-C, neither side may be freed in mid-copy
                _mark(self.stream).synchronize()


def _pieces(host: np.ndarray, device: cupy.ndarray, most_entries: int) -> Iterator[_Piece]:
    if host.flags.c_contiguous:
        host, device = host.reshape(-1), device.reshape(-1)
    row_entries = host.size // len(host)
    if row_entries > most_entries:
        for row in range(len(host)):
            yield from _pieces(host[row], device[row], most_entries)
    else:
        for rows in spans(len(host), most_entries // row_entries):
            yield host[rows], device[rows]


def _buffer(n_bytes: int) -> np.ndarray:
    try:
        return cupyx.empty_pinned(n_bytes, np.uint8)
    except cupy.cuda.runtime.CUDARuntimeError:  # some systems cap pinned memory
        return np.empty(n_bytes, np.uint8)


@functools.cache
def _copy_stream(gpu: int, up: bool) -> Any:
    """One for each direction, as the link carries both at once."""
    with cupy.cuda.Device(gpu):
        return cupy.cuda.Stream(non_blocking=True)


def _is_pinned(block: np.ndarray) -> bool:
    runtime = cupy.cuda.runtime
    return bool(runtime.pointerGetAttributes(block.ctypes.data).type == runtime.memoryTypeHost)


def _mark(stream: Any) -> Any:
    return stream.record(cupy.cuda.Event(disable_timing=True))
