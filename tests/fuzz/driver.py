"""Feeds a reader damaged files with atheris. It may return data or raise our own error, no more.

A module of targets ends with `main(TARGETS)`, and runs on Linux, after `pip install atheris`, as

    python -m tests.fuzz.MODULE TARGET FOLDER --minutes 10

FOLDER keeps the corpus for the next run, and one `finding-*` file for each kind of fault. A hang
or a crash ends the run, and is kept there as `timeout-*`, `oom-*` or `crash-*`.
"""

import argparse
import contextlib
import sys
import traceback
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

SECONDS_A_FILE = 20
SPARE_MEMORY = 2**30


@dataclass(frozen=True)
class Target:
    """Its functions import gpu_dr when they run, so that the driver can instrument it first."""

    name: str  # of the file that is fuzzed, such as "frame.im7"
    seeds: Callable  # seeds(folder) gives the bytes of small valid files, and may write others
    read: Callable  # read(path) opens the file, and reads its data
    wrap: Callable = bytes  # from the fuzzer's bytes to the file's, as to mend a checksum
    words: tuple = ()  # bytes that mean something in the format


def outcome(target, data, folder):
    """Either "data" or "refused". Any other end is a fault, and raises."""
    from gpu_dr.errors import GpuDrError, GpuDrWarning

    path = folder / target.name
    path.write_bytes(target.wrap(data))
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)  # overflow, or a cast of NaN
        warnings.simplefilter("ignore", GpuDrWarning)
        try:
            target.read(path)
        except GpuDrError as error:
            if isinstance(error.__cause__, MemoryError | RecursionError):
                raise error.__cause__ from None  # refused, but only after the harm was done
            return "refused"
    return "data"


def main(targets):
    import atheris

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=targets)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--minutes", type=float, default=10)
    given = parser.parse_args()
    target, folder = targets[given.target], given.folder / given.target
    corpus, scratch = folder / "corpus", folder / "scratch"
    for made in (corpus, scratch):
        made.mkdir(parents=True, exist_ok=True)
    # Compiled loops are left alone: numba cannot compile instrumented bytecode.
    with atheris.instrument_imports(include=["gpu_dr"], exclude=_compiled_modules()):
        for number, seed in enumerate(target.seeds(scratch)):
            (corpus / f"seed-{number}").write_bytes(seed)
            assert outcome(target, seed, scratch) == "data", f"seed {number} is not valid"
    escaped = ("".join(f"\\x{byte:02x}" for byte in word) for word in target.words)
    (folder / "words").write_text("".join(f'"{word}"\n' for word in escaped))
    _cap_memory()

    def run_one(data):
        try:
            outcome(target, data, scratch)
        except Exception as error:
            _keep_finding(error, data, folder)

    options = [
        f"-max_total_time={round(60 * given.minutes)}",
        f"-timeout={SECONDS_A_FILE}",
        f"-artifact_prefix={folder}/",
        "-print_final_stats=1",
        *([f"-dict={folder / 'words'}"] if target.words else []),
    ]
    atheris.Setup([sys.argv[0], str(corpus), *options], atheris.instrument_func(run_one))
    atheris.Fuzz()


def _compiled_modules():
    root = Path(__file__).parents[2]
    sources = (root / "gpu_dr").rglob("*.py")
    return [
        ".".join(source.relative_to(root).with_suffix("").parts)
        for source in sources
        if "@compiled" in source.read_text("utf-8")
    ]


def _cap_memory():
    """On address space, so that a huge allocation fails even if its pages are never touched."""
    import resource

    import psutil

    cap = psutil.Process().memory_info().vms + SPARE_MEMORY
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))


def _keep_finding(error, data, folder):
    frames = traceback.extract_tb(error.__traceback__)
    place = ([frame for frame in frames if "gpu_dr" in frame.filename] or frames)[-1]
    name = f"finding-{type(error).__name__}-{Path(place.filename).stem}-{place.name}"
    with contextlib.suppress(FileExistsError), open(folder / name, "xb") as file:
        file.write(data)
        print(name, *traceback.format_exception(error), file=sys.stderr, flush=True)
