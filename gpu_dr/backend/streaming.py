"""Bringing blocks to the GPU while it computes: threads, pinned buffers and a second stream."""

from collections import deque
from collections.abc import Callable, Generator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any, TypeVar

import cupy
import cupyx
import numpy as np

from gpu_dr.backend.arrays import Array, is_on_gpu
from gpu_dr.backend.threads import map_ahead

Item = TypeVar("Item")


@dataclass
class _Transfer:
    block: Array
    buffer: np.ndarray | None = None
    source: np.ndarray | None = None  # the block in `buffer`, or in the caller's pinned memory
    arrived: Any = None  # an event, unless the block was on the GPU already


def stream_blocks(
    read: Callable[[Item], Array], items: Sequence[Item], workers: int
) -> Generator[tuple[Array, bool], None, None]:
    """Each `read(item)` on the GPU, ready for the current stream, and whether it was uploaded.

    The next block's copy is queued before a block is handed over, so it runs beside the work on
    that block. Close the generator when done: that waits for copies under way.
    """
    uploader = _Uploader()
    queued: deque[_Transfer] = deque()

    def hand_over() -> Generator[tuple[Array, bool], None, None]:
        transfer = queued.popleft()
        if transfer.arrived is not None:
            uploader.compute_stream.wait_event(transfer.arrived)
        yield transfer.block, transfer.arrived is not None
        uploader.recycle(transfer)

    def fetch(item: Item) -> _Transfer:
        # A reader may compute on the GPU, and each thread has its own current GPU and stream.
        with cupy.cuda.Device(uploader.gpu), uploader.compute_stream:
            return uploader.pin(read(item))

    fetched: Any = map_ahead(fetch, items, workers) if len(items) > 1 else (fetch(i) for i in items)
    try:
        with closing(fetched):
            for transfer in fetched:
                queued.append(uploader.start(transfer))
                if len(queued) > 1:
                    yield from hand_over()
            if queued:
                yield from hand_over()
    finally:
        uploader.finish()


class _Uploader:
    def __init__(self) -> None:
        self.gpu = cupy.cuda.runtime.getDevice()
        self.compute_stream = cupy.cuda.get_current_stream()
        self._copy_stream = cupy.cuda.Stream(non_blocking=True)
        self._idle_buffers: deque[np.ndarray] = deque()
        self._under_way: deque[_Transfer] = deque()

    def pin(self, block: Array) -> _Transfer:
        """Runs on the reading threads, as one core cannot copy as fast as the link."""
        if is_on_gpu(block):
            return _Transfer(block)
        if block.flags.c_contiguous and block.dtype.isnative and _is_pinned(block):
            return _Transfer(None, source=block)
        buffer = self._buffer(block.nbytes)
        source = buffer[: block.nbytes].view(block.dtype.newbyteorder("=")).reshape(block.shape)
        np.copyto(source, block)
        return _Transfer(None, buffer, source)

    def _buffer(self, n_bytes: int) -> np.ndarray:
        with suppress(IndexError):
            if len(buffer := self._idle_buffers.pop()) >= n_bytes:
                return buffer
        try:
            return cupyx.empty_pinned(n_bytes, np.uint8)
        except cupy.cuda.runtime.CUDARuntimeError:  # some systems cap pinned memory
            return np.empty(n_bytes, np.uint8)

    def start(self, transfer: _Transfer) -> _Transfer:
        if transfer.source is not None:
            transfer.block = cupy.empty(transfer.source.shape, transfer.source.dtype)
            # The pool hands out memory that queued kernels may still be using.
            self._copy_stream.wait_event(_mark(self.compute_stream))
            self._under_way.append(transfer)
            transfer.block.set(transfer.source, self._copy_stream)
            transfer.arrived = _mark(self._copy_stream)
        return transfer

    def recycle(self, transfer: _Transfer) -> None:
        if transfer.arrived is not None:
            transfer.arrived.synchronize()
            self._under_way.popleft()
        if transfer.buffer is not None:
            self._idle_buffers.append(transfer.buffer)
        transfer.block = None

    def finish(self) -> None:
        if self._under_way:
            self._copy_stream.synchronize()
            self._under_way.clear()


def _is_pinned(block: np.ndarray) -> bool:
    runtime = cupy.cuda.runtime
    return bool(runtime.pointerGetAttributes(block.ctypes.data).type == runtime.memoryTypeHost)


def _mark(stream: Any) -> Any:
    return stream.record(cupy.cuda.Event(disable_timing=True))
