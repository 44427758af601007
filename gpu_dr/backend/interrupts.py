"""Ctrl-C in a command, even while it is stuck in a library."""

import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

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


INTERRUPTED = 130
_SECONDS_TO_TIDY_UP = 1.5


class CtrlC:
    def __init__(self) -> None:
        self.was_pressed = False
        self._unreported = threading.Lock()

    def watch(self) -> None:
        """End the process if it has not ended by itself. Outputs are written to survive a kill."""
        if signal.getsignal(signal.SIGINT) is not signal.default_int_handler:  # a background job
            return
        signal.signal(signal.SIGINT, self._interrupt)
        owns_process.set()
        listening, signalled = socket.socketpair()  # Windows takes no pipe here
        signalled.setblocking(False)
        signal.set_wakeup_fd(signalled.detach())
        threading.Thread(target=self._wait_and_stop, args=(listening,), daemon=True).start()
        sys.unraisablehook = _hide_interrupts

    def report(self) -> None:
        """Once, whichever thread comes first."""
        if self._unreported.acquire(blocking=False):
            print("Interrupted.", file=sys.stderr, flush=True)

    def _interrupt(self, *_: object) -> None:
        self.was_pressed = True
        raise KeyboardInterrupt

    def _wait_and_stop(self, listening: socket.socket) -> None:
        while (number := listening.recv(1)) != bytes([signal.SIGINT]):
            if not number:
                return
        time.sleep(_SECONDS_TO_TIDY_UP)
        self.report()
        os._exit(INTERRUPTED)


def _hide_interrupts(unraisable: Any) -> None:
    """A callback of the compiler's can swallow the interrupt, and would print its traceback."""
    if unraisable.exc_type is not KeyboardInterrupt:
        sys.__unraisablehook__(unraisable)
