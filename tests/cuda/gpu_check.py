"""Check a real GPU within a few minutes, with no network and no outside data.

The most telling steps come first. Each writes its output to a file as it runs, and its outcome to
summary.txt as it ends, so a machine that is taken away in mid-check still leaves its results.
"""

import argparse
import importlib
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
import tomllib
import zipfile
from contextlib import suppress
from importlib import metadata
from pathlib import Path

ROOT = Path(__file__).parents[2]
WHEELS = ROOT / "gpu-check-wheels"
_PYTEST = [sys.executable, "-m", "pytest", "-v", "--tb=short", "--require-gpu"]
_IN_PARALLEL = ["-n", "auto", "--maxprocesses", "12"]
_COMMANDS = "tests/cuda/test_commands.py"


def unpack_wheels(folder):
    """What `make wheels` fetched comes before what is installed, here and in each step."""
    for wheel in sorted(WHEELS.glob("*.whl")):
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(folder)
    sys.path.insert(0, str(folder))
    importlib.invalidate_caches()
    return os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))


def missing_packages():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    names = [re.match(r"[\w-]+", line)[0] for line in project["dependencies"]]
    wanted = [*names, "pytest", "pytest-xdist"]
    return [name for name in wanted if not any(metadata.distributions(name=name))]


def find_sanitizer():
    """In NVIDIA's wheel, which the dev extra installs, or in a CUDA toolkit."""
    wheels = Path(sysconfig.get_path("platlib")).glob("nvidia/*/compute-sanitizer")
    toolkits = [os.environ.get("CUDA_PATH"), os.environ.get("CUDA_HOME"), "/usr/local/cuda"]
    folders = [*map(str, wheels), os.environ.get("PATH", ""), *(f"{t}/bin" for t in toolkits if t)]
    return shutil.which("compute-sanitizer", path=os.pathsep.join(folders))


def sanitized(sanitizer, tool):
    """Only our kernels are watched: CuPy's and cuBLAS's would take most of the time."""
    from gpu_dr.backend.kernel_source import KERNEL_FOLDER, declared_variants, signatures

    stems = sorted(path.stem for path in KERNEL_FOLDER.glob("*.cu"))
    names = [name for stem in stems for name in signatures(declared_variants(stem)[0].source())]
    return [
        *(sanitizer, "--tool", tool, "--error-exitcode", "1"),
        *("--report-api-errors", "no"),  # CuPy probes the driver with calls that may fail
        *("--launch-timeout", "0"),  # pytest takes a while to reach its first CUDA call
        *(word for name in names for word in ("--kernel-name", f"kne={name}")),
        *(*_PYTEST, "tests/ops", "-m", "kernel", "--no-memory-pool"),
    ]


def steps(sanitizer, output):
    """Commands by name, which run side by side, and the share of the time left that they get."""
    yield {"doctor": [sys.executable, "-m", "gpu_dr", "doctor"]}, 0.15
    yield {"commands": [*_PYTEST, _COMMANDS, *_IN_PARALLEL]}, 0.25
    yield {"tests": [*_PYTEST, "-m", "cuda", "--ignore", _COMMANDS, *_IN_PARALLEL]}, 0.5
    benchmark = ["-m", "bench", "gpu", "--device", "cuda", "--output", str(output)]
    yield {"benchmark": [sys.executable, *benchmark]}, 0.65
    tools = "memcheck", "racecheck", "synccheck"
    yield {tool: sanitizer and sanitized(sanitizer, tool) for tool in tools}, 1


def run(commands, seconds, environment, output):
    """Each command's outcome, as it ends."""
    deadline, started = time.monotonic() + seconds, {}
    for name, command in commands.items():
        if command is None:
            yield name, "FAILED: compute-sanitizer is missing; the dev extra has it"
            continue
        with open(output / f"{name}.log", "wb") as log:
            threads = {"OPENBLAS_NUM_THREADS": "1"} if "pytest" in command else {}
            started[name] = subprocess.Popen(
                command, cwd=ROOT, env=environment | threads, stdout=log, stderr=subprocess.STDOUT
            )
    for name, process in started.items():
        yield name, outcome_of(process, deadline)


def outcome_of(process, deadline):
    import psutil

    with process:
        try:
            status = process.wait(max(deadline - time.monotonic(), 0))
        except subprocess.TimeoutExpired:
            for child in psutil.Process(process.pid).children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    child.kill()
            process.kill()
            return "FAILED: out of time"
    return f"FAILED with status {status}" if status else "passed"


def check(options, environment):
    from gpu_dr.backend import cuda

    if obstacle := cuda.driver_obstacle():
        return f"gpu-check needs a GPU, but {obstacle}. It ran {sys.executable}; set GPU_PYTHON."
    start, output, failed = time.monotonic(), options.output.absolute(), False
    output.mkdir(parents=True, exist_ok=True)
    with open(output / "summary.txt", "w", encoding="utf-8") as summary:

        def report(line):
            for file in (summary, sys.stdout):
                print(line, file=file, flush=True)

        report(cuda.describe())
        for commands, share in steps(find_sanitizer(), output):
            if options.steps:
                commands = {name: commands[name] for name in options.steps if name in commands}
                share = 1
            seconds = share * (options.seconds - (time.monotonic() - start))
            for name, outcome in run(commands, seconds, environment, output):
                report(f"{time.monotonic() - start:4.0f} s  {name:<12}{outcome}")
                failed |= outcome != "passed"
    print(f"The logs are in {output}.")
    return int(failed)


def main(arguments=None):
    names = [name for commands, _ in steps(None, "") for name in commands]
    parser = argparse.ArgumentParser(prog="python -m tests.cuda.gpu_check", description=__doc__)
    parser.add_argument("--steps", nargs="+", choices=names, help="run only these")
    parser.add_argument("--seconds", type=float, default=470, help="for all steps together")
    parser.add_argument("--output", type=Path, default=ROOT / "out" / "gpu-check")
    options = parser.parse_args(arguments)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        settings = {"PYTHONPATH": unpack_wheels(scratch), "PYTHONUNBUFFERED": "1"}
        if missing := " ".join(missing_packages()):
            return (
                f"gpu-check needs {missing}. Install that, or on a machine with a network run "
                f'make wheels PACKAGES="{missing}" FOR_PYTHON={sysconfig.get_python_version()} '
                f"and bring the folder {WHEELS.name}."
            )
        return check(options, os.environ | settings)


if __name__ == "__main__":
    sys.exit(main())
