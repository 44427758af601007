"""The list of finished files that a folder holds for as long as a job has not finished it."""

import json
from pathlib import Path

from gpu_dr.io.output import whole_file_in_locked_folder

JOURNAL_NAME = ".gpu-dr-unfinished"


class Journal:
    """The first line identifies the job, and each later one names a file that it finished."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / JOURNAL_NAME
        text = self._path.read_text("ascii", "replace") if self._path.exists() else ""
        lines = text.split("\n")[:-1]  # the last may have been cut short
        self.identity = lines[0] if lines else None
        self._finished = set(lines[1:])

    def lists(self, name: str) -> bool:
        return json.dumps(name) in self._finished

    def begin(self, identity: str, finished: list[str]) -> None:
        with whole_file_in_locked_folder(self._path, overwrite=True) as partial:
            partial.write_text(f"{identity}\n{_lines(finished)}", "ascii")

    def add(self, names: list[str]) -> None:
        with open(self._path, "a", encoding="ascii") as file:
            file.write(_lines(names))

    def end(self) -> None:
        self._path.unlink()


def _lines(names: list[str]) -> str:
    return "".join(f"{json.dumps(name)}\n" for name in names)
