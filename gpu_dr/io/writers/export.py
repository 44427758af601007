"""Stacks and results in the files that other programs open: HDF5, NumPy, MATLAB, Tecplot, VTK."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from gpu_dr.backend.arrays import to_host
from gpu_dr.data.metadata import Metadata
from gpu_dr.data.source import ArraySource
from gpu_dr.data.stack import Stack
from gpu_dr.errors import InputError, OutputError
from gpu_dr.io.formats import WRITTEN, suffix_of, writer_for
from gpu_dr.io.output import atomic_write, check_disk_space, check_output
from gpu_dr.io.writers.contents import Contents


def write_stack(stack: Stack, path: str | os.PathLike[str], overwrite: bool = False) -> None:
    """Stream a stack to the format that the suffix names."""
    if stack.nbytes == 0:
        raise InputError(f"The stack has the shape {stack.shape}, so there is nothing to save.")
    contents = Contents(stack.metadata, {"snapshots": stack}, {}, are_snapshots=True)
    _write(contents, Path(path), WRITTEN, overwrite, stack.source.files())


def export_results(
    path: str | os.PathLike[str],
    metadata: Metadata,
    *,
    fields: Mapping[str, np.ndarray | Stack],
    series: Mapping[str, np.ndarray],
    overwrite: bool = False,
    inputs: Iterable[Path] = (),
) -> None:
    """Write `fields`, each (count, *snapshot shape), on their grid, and `series` beside them."""
    stacks = {
        name: values if isinstance(values, Stack) else Stack(ArraySource(values))
        for name, values in fields.items()
    }
    arrays = {name: np.atleast_1d(to_host(values)) for name, values in series.items()}
    sources = [*inputs, *(file for stack in stacks.values() for file in stack.source.files())]
    suffixes = tuple(suffix for suffix in WRITTEN if suffix != ".npy")
    _write(Contents(metadata, stacks, arrays), Path(path), suffixes, overwrite, sources)


def _write(
    contents: Contents, path: Path, suffixes: tuple[str, ...], overwrite: bool, inputs: list[Path]
) -> None:
    if suffix_of(path) not in suffixes:
        raise OutputError(f"{path} must end in one of {', '.join(suffixes)}, to name its format.")
    writer = writer_for(path)
    check_output(path, overwrite=overwrite, inputs=inputs)
    check_disk_space(path, getattr(writer, "size_of", Contents.nbytes)(contents))
    with atomic_write(path, overwrite=overwrite, inputs=inputs) as partial:
        writer.write(contents, partial)
