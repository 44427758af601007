"""Saving a stack: as a folder of images, or as one file of the format that the suffix names."""

import os
from pathlib import Path

from gpu_dr.errors import InputError, OutputError
from gpu_dr.io.folder.plan import one_file
from gpu_dr.io.folder.writer import write_folder, write_one_file
from gpu_dr.io.formats import family_of, suffix_of
from gpu_dr.io.stack import Stack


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
    if target.is_dir() or not family_of(suffix):
        if stack.kind not in ("images", "pairs"):
            raise OutputError(
                f"A folder holds images, but this stack holds {stack.kind}. "
                "Give a file name that ends in .h5, .npy, .mat or .dat."
            )
        write_folder(stack, target, overwrite=overwrite, resume=resume, job=job)
    elif resume:
        raise OutputError(f"Only a folder of images can be resumed; {path} is written whole.")
    elif family_of(suffix) == "images":
        write_one_file(stack, one_file(stack, target), target, overwrite=overwrite)
    else:
        from gpu_dr.io.export import write_stack

        write_stack(stack, target, overwrite)
