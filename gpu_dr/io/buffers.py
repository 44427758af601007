"""Memory for blocks. Fresh pages cost as much as reading a cached file, so blocks reuse theirs."""

import math
import threading
import weakref
from collections import deque

import numpy as np

from gpu_dr.backend.threads import scratch

_SMALLEST, _LARGEST = 2**20, 2**26


def new_block(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Like `np.empty`. A buffer is used again only after the last view of its block is gone."""
    n_bytes = math.prod(shape) * dtype.itemsize
    if (
        not _SMALLEST <= n_bytes <= _LARGEST
        or threading.current_thread() is threading.main_thread()
    ):
        return np.empty(shape, dtype)
    spare: deque[np.ndarray] = vars(scratch).setdefault("spare", deque(maxlen=2))
    buffer = spare.pop() if spare else None
    if buffer is None or len(buffer) != n_bytes:
        buffer = np.empty(n_bytes, np.uint8)
    # Through a memoryview, or NumPy would let views refer past `lent` to the buffer.
    lent = np.frombuffer(buffer.data, dtype)
    weakref.finalize(lent, _give_back, weakref.ref(spare), buffer).atexit = False
    return lent.reshape(shape)


def _give_back(owner: weakref.ref[deque[np.ndarray]], buffer: np.ndarray) -> None:
    if (spare := owner()) is not None:
        spare.append(buffer)
