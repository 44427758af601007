"""What a benchmark suite is made of: rows that set our figure beside a peer's."""

import importlib
import multiprocessing
import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from gpu_dr.profiling.memory import MemoryWatch

DATA = Path(os.environ.get("GPU_DR_DATA", Path(__file__).parents[2] / "shared" / "data"))


@dataclass
class Row:
    """One comparison from one run.

    With a peer, `ratio` is theirs over ours (seconds, bytes, errors: less is better) and must
    reach `target`. Without one, `ours` must reach `target`, or stay under it if `at_most`.
    """

    job: str
    ours: float
    peer: str | None = None
    theirs: float | None = None
    target: float | None = None
    at_most: bool = False
    unit: str = "s"
    agrees: bool | None = None  # whether both found the same answer
    note: str = ""

    @property
    def ratio(self):
        return None if self.theirs is None else self.theirs / max(self.ours, 1e-300)

    @property
    def differs(self):
        return self.agrees is not None and not self.agrees

    @property
    def met(self):
        if self.target is None:
            return None
        figure = self.ours if self.ratio is None else self.ratio
        return bool(figure <= self.target if self.at_most else figure >= self.target)


def best_time(function, repeats=3, patience=6.0):
    """The best of up to `repeats` runs, and the last result. Stops after `patience` seconds."""
    times = []
    while len(times) < repeats and sum(times) < patience:
        time.sleep(0.15)  # lets the previous call's BLAS threads stop spinning
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return min(times), result


skipped = []  # what this process has left out, and why


def skip(reason):
    """Leave something out, and say so on the screen and in the results."""
    if reason not in skipped:
        skipped.append(reason)
        print(f"Skipped: {reason}", flush=True)


def optional_peer(module):
    """The imported module, or None if it is not installed."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        skip(f"the peer {module} cannot be imported ({error})")
        return None


def optional_data(name):
    """The path of `name` under the data folder, or None if it is not there."""
    if (DATA / name).exists():
        return DATA / name
    skip(f"the data set {name} is missing (set GPU_DR_DATA)")
    return None


def time_python(*arguments, repeats=3, patience=6.0, cwd=None, env=None):
    """The best time of `python ARGUMENTS`, start-up included, and its output. `env` is added."""

    def run():
        command = [sys.executable, *map(str, arguments)]
        done = subprocess.run(
            command, capture_output=True, text=True, cwd=cwd, env=os.environ | (env or {})
        )
        if done.returncode:
            raise RuntimeError(f"{' '.join(command)} failed:\n{done.stderr}")
        return done.stdout

    return best_time(run, repeats, patience)


def time_command(*arguments, **options):
    """`time_python` for `gpu-dr ARGUMENTS`. Pass --overwrite, as it is repeated."""
    return time_python("-m", "gpu_dr", *arguments, **options)


@dataclass
class Footprint:
    """`total` is the process's peak in bytes, and `added` how far the job raised it."""

    added: int
    total: int
    device: int
    seconds: float
    result: Any


def peak_memory(job, setup=None):
    """The `Footprint` of `job()`, or of `job(setup())`, in a fresh process.

    Both must be picklable, like a module's function or a `partial` of one, and so must the result.
    """
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        return fresh.submit(_footprint, job, setup).result()


def _footprint(job, setup):
    inputs = [setup()] if setup else []
    before, start = psutil.Process().memory_info().rss, time.perf_counter()
    with MemoryWatch() as watch:
        watch.started("job")
        result = job(*inputs)
        watch.finished("job")
    peak = watch.peaks["job"]
    return Footprint(
        peak.host - before, peak.host, peak.device, time.perf_counter() - start, result
    )
