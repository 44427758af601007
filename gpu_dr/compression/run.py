"""The steps of a compression, and the promise that what is written has been checked."""

import contextlib
import functools
import math
import numbers
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gpu_dr.backend.device import select_device
from gpu_dr.backend.memory import format_bytes
from gpu_dr.compression.lossy import NoRoomError, Target, write_lossy
from gpu_dr.compression.measure import CHANGED
from gpu_dr.compression.record import Record
from gpu_dr.compression.result import Compression
from gpu_dr.data.passes import Part
from gpu_dr.data.source import WrappingSource
from gpu_dr.data.stack import Stack
from gpu_dr.errors import InputError, OutputError, warn
from gpu_dr.io.arrays import as_stack
from gpu_dr.io.output import atomic_write, check_disk_space
from gpu_dr.io.stored.archive import lossless
from gpu_dr.io.stored.archive.container import Draft, drafting
from gpu_dr.io.stored.archive.header import Header, encode_header
from gpu_dr.io.stored.archive.layout import MAX_POINTS, Layout
from gpu_dr.io.stored.archive.names import encode_names
from gpu_dr.io.stored.archive.reader import check_archive
from gpu_dr.io.stored.own_file import DTYPES

_LOSSLESS_CHUNK_VALUES = 2**20  # short pieces keep all cores busy
_WORTH_SAYING = 2**16  # bytes: a smaller archive is mostly its frame


def compress(
    stack: Any,
    path: str | os.PathLike[str],
    error: float | None = None,
    size: float | None = None,
    *,
    max_error: float | None = None,
    overwrite: bool = False,
    device: str = "auto",
    memory_limit: float | None = None,
) -> Compression:
    """Write an archive: lossless, or as small as a stated error allows, or of a stated size.

    The archive is decoded and measured before it gets its name; if it misses a target, nothing
    is written. `load` opens it as a lazy stack.

    Args:
        stack: The snapshots: an array, memory map, CuPy array or `Stack`.
        path: The archive's name, which ends in .h5.
        error: A Frobenius norm between 0 and 1, relative to the data less its mean. For images
            it holds in every region, relative to the frames less their background.
        size: The most bytes. Beside an error, the archive is made for that and must also fit.
        max_error: The most by which any value may move, in the data's units.
        overwrite: Whether to replace an earlier file. An input is never replaced.
        device: Where the modes and the background are found: "auto", "cpu" or "cuda".
        memory_limit: The budget in bytes. By default 80% of the free memory.

    Returns:
        The `Compression`, with what was measured.

    Raises:
        InputError: If a target cannot be met.
        OutputError: If the file exists, or the disk is full.

    Examples:
        >>> wake = dr.transient_wake(20)
        >>> dr.compress(wake, "wake.h5").max_error
        0.0
        >>> np.array_equal(dr.load("wake.h5"), wake)
        True
    """
    stack, target = as_stack(stack), Target(error, max_error, size)
    _check_request(stack, path, target)
    chosen, inputs = select_device(device, memory_limit), stack.source.files()
    record = Record.plan(stack, select_device("cpu", memory_limit))
    with (
        atomic_write(path, overwrite=overwrite, inputs=inputs, durable=True) as partial,
        drafting(partial.with_suffix(".draft.partial")) as draft,
    ):
        fingerprint, names = stack.source.fingerprint(), encode_names(stack)
        layout, figures = None, dict[str, Any]()
        if target != Target(None, None, None):
            with contextlib.suppress(NoRoomError):
                layout, figures = write_lossy(record, target, len(names), draft, chosen)
        layout = layout or _write_lossless(record, draft)
        reached, largest = (figures.get(name, 0.0) for name in ("error", "max_error"))
        if names:
            draft.add(names)
        draft.add(encode_header(Header(layout, stack.metadata, reached, largest, bool(names))))
        _check_size(target, reached, draft.file_bytes())
        if stack.source.fingerprint() != fingerprint:
            raise InputError(CHANGED)
        check_disk_space(path, draft.file_bytes())
        draft.publish(partial)
        check_archive(partial)
    result = Compression(Path(path), os.path.getsize(path), _bytes_on_disk(stack), **figures)
    if result.ratio < 1 and result.stored_bytes > _WORTH_SAYING:
        warn(f"{path} is larger than its source. Keep the source, or allow a larger error.")
    return result


def _write_lossless(record: Record, draft: Draft) -> Layout:
    stack = record.stack
    groups = max(1, _LOSSLESS_CHUNK_VALUES // (record.group * stack.n_points))
    record = replace(record, chunk=min(record.chunk, groups * record.group))
    layout = replace(record.layout, coding=lossless.coding_for(stack.shape, stack.dtype))
    draft.clear()
    draft.add(b"")
    encode = functools.partial(_encode_and_check, layout)
    record.each_chunk("encode", encode, lambda _, piece: draft.add(piece))
    return layout


def _encode_and_check(layout: Layout, block: np.ndarray, _: Part) -> bytes:
    piece, again = lossless.encode_chunk(layout, block), np.empty(block.shape, block.dtype)
    lossless.decode_chunk(layout, piece, len(block), np.arange(len(block)), slice(None), again)
    if again.tobytes() != block.tobytes():
        raise OutputError("The archive did not decode to its input, and was not kept. Run again.")
    return piece


def _bytes_on_disk(stack: Stack) -> int:
    """For a part of a record, its share."""
    whole = stack.source
    while isinstance(whole, WrappingSource):
        whole = whole.inner
    if not (files := set(whole.files())):
        return stack.nbytes
    share = min(1, math.prod(stack.shape) / math.prod(whole.shape))
    return round(share * sum(map(os.path.getsize, files)))


def _check_request(stack: Stack, path: str | os.PathLike[str], target: Target) -> None:
    error, bound, size = target.error, target.max_error, target.size
    if error is not None and not (isinstance(error, numbers.Real) and 0 < float(error) < 1):
        raise InputError(
            f"The error must lie between 0 and 1, such as 0.1 for 10%, not {error!r}. "
            "To lose nothing, give none."
        )
    if bound is not None and not (isinstance(bound, numbers.Real) and 0 <= float(bound) < math.inf):
        raise InputError(
            f"The largest error must be 0 or more, in the data's units, not {bound!r}."
        )
    if size is not None and not (isinstance(size, numbers.Real) and 1 <= float(size) < math.inf):
        raise InputError(f"The size must be a number of bytes, such as 5e6, not {size!r}.")
    if Path(path).suffix.lower() not in (".h5", ".hdf5"):
        raise InputError(
            f"An archive is an HDF5 file, but {path} is not named as one. End it in .h5."
        )
    if not 0 < stack.n_points <= MAX_POINTS or not len(stack):
        raise InputError(
            f"Data of shape {stack.shape} cannot be compressed. Give at least one snapshot, "
            f"of 1 to {MAX_POINTS:,} values."
        )
    if stack.dtype.name not in DTYPES:
        raise InputError(f"An archive cannot hold {stack.dtype}. Convert the data to float64.")


def _check_size(target: Target, reached: float, n_bytes: int) -> None:
    if (size := target.size) is None:
        return
    if n_bytes > size:
        error = target.error or target.max_error
        needs = "The smallest archive" if error is None else f"An error of {error:g}"
        raise InputError(
            f"A size of {size:,.0f} bytes cannot be met. {needs} takes {format_bytes(n_bytes)} "
            f"({n_bytes:,} bytes). Nothing was written. Allow more."
        )
    if reached >= 1:
        raise InputError(
            f"A size of {size:,.0f} bytes keeps nothing of what varies: the error would be "
            f"{reached:.3g}. Nothing was written. Allow more."
        )
