"""Making Ctrl-C prompt. Python hears it only between calls, and one call to BLAS can be long."""

import os
import signal
import socket
import sys
import threading
import time
from typing import Any

INTERRUPTED = 130
_SECONDS_TO_TIDY_UP = 1.5
was_pressed = threading.Event()
_announcement = threading.Lock()


def announce() -> None:
    """Once, whichever thread comes first."""
    if _announcement.acquire(blocking=False) or not was_pressed.is_set():
        print("Interrupted.", file=sys.stderr, flush=True)


def stop_soon_after_ctrl_c() -> None:
    """End the process if it has not ended by itself. Outputs are written to survive a kill."""
    listening, signalled = socket.socketpair()  # Windows takes no pipe here
    signalled.setblocking(False)
    signal.set_wakeup_fd(signalled.detach())
    threading.Thread(target=_wait_and_stop, args=(listening,), daemon=True).start()
    sys.unraisablehook = _hide_interrupts


def _wait_and_stop(listening: socket.socket) -> None:
    while (number := listening.recv(1)) != bytes([signal.SIGINT]):
        if not number:
            return
    was_pressed.set()
    time.sleep(_SECONDS_TO_TIDY_UP)
    announce()
    os._exit(INTERRUPTED)


def _hide_interrupts(unraisable: Any) -> None:
    """A callback of the compiler's can swallow the interrupt, and would print its traceback."""
    if unraisable.exc_type is not KeyboardInterrupt:
        sys.__unraisablehook__(unraisable)
