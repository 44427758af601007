"""One job to a folder: a lock while it runs, and a list of finished files until it ends."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from gpu_dr.errors import OutputError


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The system frees the lock when its process dies, so a crash leaves none behind."""
    lock = FileLock(folder / ".gpu-dr-lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise OutputError(f"Another run is writing to {folder}. Wait, or choose another.") from None
    try:
        yield
    finally:
        with suppress(OSError):  # Windows refuses, and removes it on release instead
            Path(lock.lock_file).unlink()
        lock.release()


class Journal:
    """The first line identifies the job, and each later one names a file that it finished."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / ".gpu-dr-unfinished"
        text = self._path.read_text("ascii", "replace") if self._path.exists() else ""
        lines = text.split("\n")[:-1]  # the last may have been cut short
        self.identity = lines[0] if lines else None
        self._finished = set(lines[1:])

    def lists(self, name: str) -> bool:
        return json.dumps(name) in self._finished

    def begin(self, identity: str, finished: list[str]) -> None:
        self._path.write_text(f"{identity}\n", "ascii")
        self.add(finished)

    def add(self, names: list[str]) -> None:
        with open(self._path, "a", encoding="ascii") as file:
            file.writelines(f"{json.dumps(name)}\n" for name in names)

    def end(self) -> None:
        self._path.unlink()
