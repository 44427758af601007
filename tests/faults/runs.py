"""A command in a forked process, so that it starts at once, and may be stopped at any moment."""

import contextlib
import os
import signal
import sys
import time
import traceback
import warnings
from dataclasses import dataclass

import psutil

from gpu_dr.cli.main import main

_PATIENCE = 300  # seconds
_CHANGES = ("os.rename", "os.remove", "os.mkdir", "os.rmdir")


@dataclass(frozen=True)
class Ending:
    status: int  # minus the signal's number, if one ended it
    text: str
    cpu_seconds: float


class Run:
    """`prepare` is called in the new process, before the command."""

    def __init__(self, arguments, folder, prepare=None):
        self._reading, writing = os.pipe()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # of BLAS's threads, which are idle
            self.pid = os.fork()
        if self.pid == 0:
            _become_command(arguments, folder, prepare, writing)
        os.close(writing)

    def wait_for_cpu(self, seconds):
        """On a busy machine, time on the clock says little about how far a command has come."""
        process = psutil.Process(self.pid)
        while process.status() != psutil.STATUS_ZOMBIE and sum(process.cpu_times()[:2]) < seconds:
            time.sleep(0.005)
        time.sleep(seconds % 0.01)  # CPU time is counted in hundredths

    def send(self, number):
        os.kill(self.pid, number)

    def finish(self):
        with open(self._reading, errors="replace") as pipe:
            text = pipe.read()
        _, status, usage = os.wait4(self.pid, 0)
        return Ending(os.waitstatus_to_exitcode(status), text, usage.ru_utime + usage.ru_stime)


def at_step(number, act):
    """A `prepare` that calls `act` just before the command's `number`th change under `out`."""

    def hear(event, arguments):
        nonlocal number
        writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if (writes or event in _CHANGES) and not isinstance(arguments[0], int):
            path = os.path.abspath(os.fsdecode(arguments[0]))
            if path.startswith(os.path.abspath("out")) and (number := number - 1) == -1:
                act()

    return lambda: sys.addaudithook(hear)


def _become_command(arguments, folder, prepare, pipe):
    status = 99
    try:
        for descriptor in (1, 2):
            os.dup2(pipe, descriptor)
        sys.stdout = sys.stderr = open(pipe, "w", buffering=1)  # noqa: SIM115
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(_PATIENCE)
        os.chdir(folder)
        sys.argv = ["gpu-dr", *arguments]
        if prepare:
            prepare()
        main()
    except SystemExit as stopped:
        status = stopped.code or 0
    except BaseException:
        with contextlib.suppress(Exception):
            traceback.print_exc()
    finally:
        os._exit(status)
