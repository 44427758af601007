"""Letting Ctrl-C end a command that is stuck in a library."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

owns_process = threading.Event()  # set by the command line; a notebook must never be killed


@contextmanager
def may_hang() -> Iterator[None]:
    """Around a call that only reads, and may loop without letting Python hear a signal."""
    if not owns_process.is_set() or threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)
