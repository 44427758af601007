"""The steps of a compression, and the promise that what is written has been checked."""

import math
import numbers
import os
from pathlib import Path
from typing import Any

import numpy as np

from gpu_dr.backend.arrays import working_dtype
from gpu_dr.backend.device import select_device
from gpu_dr.backend.memory import format_bytes
from gpu_dr.errors import InputError, warn
from gpu_dr.io.archive import check_archive
from gpu_dr.io.archive.container import drafting
from gpu_dr.io.archive.layout import MAX_POINTS
from gpu_dr.io.output import check_disk_space, whole_file
from gpu_dr.io.stack import Stack, as_stack
from gpu_dr.io.stored.own_file import DTYPES
from gpu_dr.workflows.compression.forecast import Forecast
from gpu_dr.workflows.compression.measure import CHANGED, find_yardstick
from gpu_dr.workflows.compression.modes import find_modes
from gpu_dr.workflows.compression.record import Record
from gpu_dr.workflows.compression.result import Compression
from gpu_dr.workflows.compression.search import Goal, find_step
from gpu_dr.workflows.compression.survey import OUTLIER_FACTOR, Survey, survey
from gpu_dr.workflows.compression.trials import Trials

_SLACK = 0.04
_TRIALS = 6
_MARGIN = 1 - 1e-4  # for rounding in whoever measures the error again
_FINEST_STEP = {"float32": 1e-7, "float64": 1e-13}
_FINEST_ERROR_IN_FLOAT32 = 1e-4
_LARGEST_INTEGER = 2**53
_MOST_COMPONENTS = 12
_WEAK_FACTOR, _WEAK_ERROR = 3, 0.5


def compress(
    stack: Any,
    path: str | os.PathLike[str],
    error: float | None = None,
    size: float | None = None,
    *,
    overwrite: bool = False,
    device: str = "auto",
    memory_limit: float | None = None,
) -> Compression:
    """Write the smallest archive within `error`, or the most accurate within `size` bytes.

    The archive is decoded and measured before it gets its name; if it misses a target, nothing
    is written. `load` opens it as a lazy stack.

    Args:
        stack: The snapshots: an array, memory map, CuPy array or `Stack`.
        path: The archive's name, which ends in .h5.
        error: A Frobenius norm relative to the data less its mean (images: less their
            background), between 0 and 1.
        size: The most bytes. Given both, the archive is made for `error` and must also fit.
        overwrite: Whether to replace an earlier file. An input is never replaced.
        device: Where the modes and the background are found: "auto", "cpu" or "cuda".
        memory_limit: The budget in bytes. By default 80% of the free memory.
    """
    stack = as_stack(stack)
    _check_request(stack, path, error, size)
    chosen, inputs = select_device(device, memory_limit), stack.source.files()
    record = Record.plan(stack, select_device("cpu", memory_limit))
    tight = error is not None and error < _FINEST_ERROR_IN_FLOAT32
    real = np.dtype(float) if tight else working_dtype(stack.dtype)
    with (
        whole_file(path, overwrite=overwrite, inputs=inputs, durable=True) as partial,
        drafting(partial.with_suffix(".draft.partial")) as draft,
    ):
        fingerprint = stack.source.fingerprint()
        found = survey(record)
        _check_values(stack, found)
        yardstick = find_yardstick(record, found, real, chosen)
        modes = find_modes(record, found, real, chosen)
        steps = _FINEST_STEP[real.name], 4 * math.sqrt(len(stack) * stack.n_points)
        if error is not None:
            goal = Goal("error", _MARGIN * error * (yardstick.norm or 1), *steps)
        else:
            goal = Goal("size", float(size or 0), *steps)
        settings, slope = Forecast(record, found, modes).choose(goal)

        trials = Trials(record, found, modes, settings, draft)
        measure = trials.error_norm if goal.figure == "error" else trials.size
        step, met = find_step(
            measure, goal, settings.step, slack=_SLACK, trials=_TRIALS, slope=slope
        )
        squares = trials.squared_errors(step)
        reached, n_bytes = yardstick.whole(squares), trials.size(step)
        _check_outcome(error, size, met, reached, n_bytes)
        if stack.source.fingerprint() != fingerprint:
            raise InputError(CHANGED)
        check_disk_space(path, n_bytes)
        trials.publish(step, reached, partial)
        check_archive(partial)

    each = yardstick.by_snapshot(squares)
    return Compression(
        Path(path),
        reached,
        worst_snapshot=int(each.argmax()),
        worst_error=float(each.max()),
        component_errors=_name_components(stack, yardstick.by_component(squares), reached),
        stored_bytes=os.path.getsize(path),
        original_bytes=stack.nbytes,
        n_modes=settings.rank,
        reference=yardstick.reference,
    )


def _name_components(stack: Stack, errors: np.ndarray, whole: float) -> dict[str, float]:
    if not 1 < len(errors) <= _MOST_COMPONENTS:
        return {}
    names = stack.metadata.components or [f"component {n}" for n in range(len(errors))]
    named = dict(zip(names, errors.tolist(), strict=False))
    if weak := [name for name in named if named[name] > max(_WEAK_FACTOR * whole, _WEAK_ERROR)]:
        warn(
            f"{weak[0]} varies far less than the rest, and its own error is {named[weak[0]]:.2g}. "
            "If it matters, ask for a smaller error, or compress it apart."
        )
    return named


def _check_values(stack: Stack, found: Survey) -> None:
    if stack.dtype.kind in "iu" and max(-found.low, found.high) >= _LARGEST_INTEGER:
        raise InputError(
            "The error of integers beyond 2**53 cannot be measured. Subtract their offset first."
        )
    if found.n_outliers:
        warn(
            f"{found.n_outliers:,} values are infinite, or over {OUTLIER_FACTOR} times as far from "
            "the mean as the rest. They are stored exactly, and the error is that of the rest."
        )


def _check_request(stack: Stack, path: str | os.PathLike[str], error: Any, size: Any) -> None:
    if error is None and size is None:
        raise InputError(
            "Say how much may be lost: give an error, such as 0.1, or a size in bytes."
        )
    if error is not None and not (isinstance(error, numbers.Real) and 0 < float(error) < 1):
        raise InputError(
            f"The error must lie between 0 and 1, such as 0.1 for 10%, not {error!r}. "
            "To lose nothing, save the stack instead."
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


def _check_outcome(
    error: float | None, size: float | None, met: bool, reached: float, n_bytes: int
) -> None:
    if error is not None and not met:
        raise InputError(
            f"An error of {error:g} cannot be met: rounding alone leaves {reached:.3g}. "
            "Nothing was written. Allow more, or save the stack to lose nothing."
        )
    if size is not None and n_bytes > size:
        needs = "The smallest archive" if error is None else f"An error of {error:g}"
        raise InputError(
            f"A size of {size:,.0f} bytes cannot be met. {needs} takes {format_bytes(n_bytes)} "
            f"({n_bytes:,} bytes). Nothing was written. Allow more."
        )
    if size is not None and reached >= 1:
        raise InputError(
            f"A size of {size:,.0f} bytes keeps nothing of what varies: the error would be "
            f"{reached:.3g}. Nothing was written. Allow more."
        )
