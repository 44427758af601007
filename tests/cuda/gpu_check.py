"""Check a real GPU: `python -m tests.cuda.gpu_check`. Needs no network and no outside data."""

import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

import psutil

from gpu_dr.backend import cuda

ROOT = Path(__file__).parents[2]
TOTAL_SECONDS = 470
_PYTEST = [sys.executable, "-m", "pytest", "-q", "--require-gpu"]


def find_sanitizer():
    toolkits = [os.environ.get("CUDA_PATH"), os.environ.get("CUDA_HOME"), "/usr/local/cuda"]
    folders = [os.environ.get("PATH", ""), *(f"{path}/bin" for path in toolkits if path)]
    return shutil.which("compute-sanitizer", path=os.pathsep.join(folders))


def steps(sanitizer):
    """Each step's name, its command, and the most seconds that it may take."""
    yield "doctor", [sys.executable, "-m", "gpu_dr", "doctor"], 60
    yield "tests", [*_PYTEST, "-m", "cuda", "-n", "4"], 180
    for tool in ("memcheck", "racecheck", "synccheck") if sanitizer else ():
        options = ["--tool", tool, "--error-exitcode", "1"]
        if tool == "memcheck":  # CuPy probes the driver with calls that may fail
            options += ["--report-api-errors", "no"]
        yield tool, [sanitizer, *options, *_PYTEST, "-m", "kernel", "--no-memory-pool"], 75
    yield "benchmark", [sys.executable, "-m", "bench", "--device", "cuda", "--quick"], TOTAL_SECONDS


def run(command, seconds, environment):
    with psutil.Popen(command, cwd=ROOT, env=environment) as process:
        try:
            status = process.wait(max(seconds, 0))
        except psutil.TimeoutExpired:
            for started in (*process.children(recursive=True), process):
                started.kill()
            return "FAILED: out of time"
    return f"FAILED with status {status}" if status else "passed"


def main():
    if obstacle := cuda.driver_obstacle():
        return f"gpu-check needs a GPU, but {obstacle}."
    deadline, sanitizer, outcomes = time.monotonic() + TOTAL_SECONDS, find_sanitizer(), {}
    with tempfile.TemporaryDirectory() as empty:
        environment = {**os.environ, "GPU_DR_DATA": str(Path(empty) / "no data")}
        for name, command, seconds in steps(sanitizer):
            print(f"\n== {name}", flush=True)
            outcomes[name] = run(command, min(seconds, deadline - time.monotonic()), environment)
    if not sanitizer:
        outcomes["sanitizer"] = "FAILED: compute-sanitizer, of the CUDA toolkit, is not on PATH"
    print(f"\n== {cuda.describe()}")
    for name, outcome in outcomes.items():
        print(f"{name:<12}{outcome}")
    return int(any(outcome != "passed" for outcome in outcomes.values()))


if __name__ == "__main__":
    sys.exit(main())
