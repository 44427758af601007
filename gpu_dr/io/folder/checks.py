"""Reasons not to write to a folder, found before anything is written."""

import os
from pathlib import Path

from gpu_dr.errors import OutputError
from gpu_dr.io.folder.journal import JOURNAL_NAME
from gpu_dr.io.folder.plan import Plan
from gpu_dr.io.images import SUFFIXES
from gpu_dr.io.output import check_disk_space, check_output
from gpu_dr.io.recording.formats import suffix_of
from gpu_dr.io.recording.naming import some_names
from gpu_dr.io.stack import Stack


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
    others = [name for name in others if suffix_of(name) in SUFFIXES and name[0] != "."]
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
