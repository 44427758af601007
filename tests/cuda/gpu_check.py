"""Check a real GPU: `python -m tests.cuda.gpu_check`. Needs no network and no outside data."""

import os
import shutil
import sys
import sysconfig
import tempfile
import time
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import psutil

from gpu_dr.backend import cuda
from gpu_dr.backend.kernel_source import KERNEL_FOLDER, declared_variants, signatures

ROOT = Path(__file__).parents[2]
TOTAL_SECONDS = 470
_PYTEST = [sys.executable, "-m", "pytest", "-q", "--require-gpu"]


def find_sanitizer():
    """In NVIDIA's wheel, which the dev extra installs, or in a CUDA toolkit."""
    wheels = Path(sysconfig.get_path("platlib")).glob("nvidia/*/compute-sanitizer")
    toolkits = [os.environ.get("CUDA_PATH"), os.environ.get("CUDA_HOME"), "/usr/local/cuda"]
    folders = [*map(str, wheels), os.environ.get("PATH", ""), *(f"{t}/bin" for t in toolkits if t)]
    return shutil.which("compute-sanitizer", path=os.pathsep.join(folders))


def sanitized(sanitizer, tool):
    """Only our kernels are watched: CuPy's and cuBLAS's would take most of the time."""
    stems = sorted(path.stem for path in KERNEL_FOLDER.glob("*.cu"))
    names = [name for stem in stems for name in signatures(declared_variants(stem)[0].source())]
    return [
        *(sanitizer, "--tool", tool, "--error-exitcode", "1"),
        *("--report-api-errors", "no"),  # CuPy probes the driver with calls that may fail
        *("--launch-timeout", "0"),  # pytest takes a while to reach its first CUDA call
        *(word for name in names for word in ("--kernel-name", f"kne={name}")),
        *(*_PYTEST, "-m", "kernel", "--no-memory-pool"),
    ]


def steps(sanitizer):
    """Commands by name, which run side by side, and the most seconds that they may take."""
    yield {"doctor": [sys.executable, "-m", "gpu_dr", "doctor"]}, 60
    yield {"tests": [*_PYTEST, "-m", "cuda", "-n", "auto", "--maxprocesses", "12"]}, 200
    if sanitizer:
        tools = "memcheck", "racecheck", "synccheck"
        yield {tool: sanitized(sanitizer, tool) for tool in tools}, 90
    yield {"benchmark": [sys.executable, "-m", "bench", "gpu", "--device", "cuda"]}, TOTAL_SECONDS


def run(commands, seconds, environment):
    deadline = time.monotonic() + seconds
    started = {name: psutil.Popen(c, cwd=ROOT, env=environment) for name, c in commands.items()}
    return {name: outcome_of(process, deadline) for name, process in started.items()}


def outcome_of(process, deadline):
    with process:
        try:
            status = process.wait(max(deadline - time.monotonic(), 0))
        except psutil.TimeoutExpired:
            for started in (*process.children(recursive=True), process):
                with suppress(psutil.NoSuchProcess):
                    started.kill()
            return "FAILED: out of time"
    return f"FAILED with status {status}" if status else "passed"


def main():
    if obstacle := cuda.driver_obstacle():
        return f"gpu-check needs a GPU, but {obstacle}."
    if not (find_spec("pytest") and find_spec("xdist")):
        return 'gpu-check needs the test tools: pip install --editable ".[dev,cuda13]"'
    deadline, sanitizer, outcomes = time.monotonic() + TOTAL_SECONDS, find_sanitizer(), {}
    with tempfile.TemporaryDirectory() as empty:
        environment = {**os.environ, "GPU_DR_DATA": str(Path(empty) / "no data")}
        for commands, seconds in steps(sanitizer):
            print(f"\n== {', '.join(commands)}", flush=True)
            threads = {"OPENBLAS_NUM_THREADS": "1"} if "tests" in commands else {}
            seconds = min(seconds, deadline - time.monotonic())
            outcomes |= run(commands, seconds, environment | threads)
    if not sanitizer:
        outcomes["sanitizer"] = "FAILED: compute-sanitizer is missing; the dev extra has it"
    print(f"\n== {cuda.describe()}")
    for name, outcome in outcomes.items():
        print(f"{name:<12}{outcome}")
    return int(any(outcome != "passed" for outcome in outcomes.values()))


if __name__ == "__main__":
    sys.exit(main())
