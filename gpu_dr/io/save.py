"""Saving a stack: as a folder of images, or as one file of the format that the suffix names."""

import os
from pathlib import Path

from gpu_dr.data.stack import Stack
from gpu_dr.errors import InputError, OutputError
from gpu_dr.io.formats import FORMATS, family_of, suffix_of
from gpu_dr.io.output import check_disk_space, check_output
from gpu_dr.io.writers import export
from gpu_dr.io.writers.folder.checks import check_plan
from gpu_dr.io.writers.folder.plan import folder_of_files, one_file
from gpu_dr.io.writers.folder.writer import write_folder, write_one_file


def save_stack(
    stack: Stack,
    path: str | os.PathLike[str],
    overwrite: bool = False,
    *,
    resume: bool = False,
    job: str = "",
) -> None:
    """`resume` finishes a folder that was interrupted, and refuses one that another job wrote.

    `job` is text that stands for the settings behind a computed stack. Without it, a resumed
    job proves that it is the same by computing two finished files again.
    """
    suffix, target = suffix_of(path), Path(path).absolute()
    if len(stack) == 0:
        raise InputError("The stack is empty, so there is nothing to save.")
    if _names_a_folder(path):
        write_folder(stack, target, overwrite=overwrite, resume=resume, job=job)
    elif resume:
        raise OutputError(f"Only a folder of images can be resumed; {path} is written whole.")
    elif family_of(suffix) == "images":
        write_one_file(stack, one_file(stack, target), target, overwrite=overwrite)
    else:
        export.write_stack(stack, target, overwrite)


def check_folder(
    stack: Stack, path: str | os.PathLike[str], *, overwrite: bool = False, resume: bool = False
) -> None:
    """Raise what saving a stack like this one would raise at its start, ahead of long work."""
    if _names_a_folder(path):
        check_plan(stack, folder_of_files(stack), Path(path), overwrite=overwrite, resume=resume)
    else:
        check_output(path, overwrite=overwrite, inputs=stack.source.files())
        check_disk_space(path, stack.nbytes)


def _names_a_folder(path: str | os.PathLike[str]) -> bool:
    return os.path.isdir(path) or suffix_of(path) not in FORMATS
