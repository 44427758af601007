"""Reasons not to write to a folder, found before anything is written."""

import json
import os
from pathlib import Path

from gpu_dr.data.stack import Stack
from gpu_dr.errors import OutputError
from gpu_dr.io.formats import format_of
from gpu_dr.io.naming import some_names
from gpu_dr.io.output import atomic_write_in_locked_folder, check_disk_space, check_output
from gpu_dr.io.writers.folder.plan import Plan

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
        with atomic_write_in_locked_folder(self._path, overwrite=True) as partial:
            partial.write_text(f"{identity}\n{_lines(finished)}", "ascii")

    def add(self, names: list[str]) -> None:
        with open(self._path, "a", encoding="ascii") as file:
            file.write(_lines(names))

    def end(self) -> None:
        self._path.unlink()


def _lines(names: list[str]) -> str:
    return "".join(f"{json.dumps(name)}\n" for name in names)


def check_plan(stack: Stack, plan: Plan, folder: Path, *, overwrite: bool, resume: bool) -> None:
    if folder.exists():
        if not folder.is_dir():
            raise OutputError(f"{folder} is a file. Give a folder, or a name that ends in .tif.")
        _refuse_inputs(stack, plan, folder)
        check_neighbours(plan, folder, overwrite=overwrite, resume=resume)
    if not (resume and folder.exists()):
        check_disk_space(folder, stack.nbytes)


def check_neighbours(plan: Plan, folder: Path, *, overwrite: bool, resume: bool) -> None:
    """Other images are never deleted, and the folder's next reader would take them for these."""
    names = [file.name for file in plan.files]
    present = [name for name in names if os.path.lexists(folder / name)]
    if present and not (overwrite or resume or (folder / JOURNAL_NAME).exists()):
        raise OutputError(
            f"{folder} already holds {some_names(present)}. "
            "Choose another folder, or ask to resume or to overwrite."
        )
    others = sorted(set(os.listdir(folder)).difference(names))
    others = [name for name in others if format_of(name).family == "images" and name[0] != "."]
    if others:
        raise OutputError(
            f"{folder} holds other images ({some_names(others)}), which would mix with these. "
            "Choose an empty folder, or remove those."
        )


def _refuse_inputs(stack: Stack, plan: Plan, folder: Path) -> None:
    """By what the files are and not by their names, which links can hide."""
    inputs = {_identity(path): path for path in stack.source.files() if path.exists()}
    for target in (folder / file.name for file in plan.files):
        if target.exists():
            same = inputs.get(_identity(target))
            check_output(target, overwrite=True, inputs=[same] if same else [])


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino
