"""What the package raises. Each message names the cause and the remedy."""

import importlib
import math
import numbers
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class GpuDrError(Exception):
    """Base of every error that the command line reports as one line.

    Examples:
        >>> try:
        ...     dr.load("nowhere")
        ... except dr.GpuDrError as error:
        ...     print(error)
        There is no file or folder nowhere.
    """


class InputError(GpuDrError, ValueError):
    """The data, a file or a setting cannot be used as given."""


class RankError(InputError):
    """More components were asked for than the data has."""

    def __init__(self, message: str, available: int = 0) -> None:
        super().__init__(message)
        self.available = available


class OutputError(GpuDrError, OSError):
    """A result cannot be written without harm, or without room."""


class MemoryLimitError(GpuDrError, MemoryError):
    """The job does not fit the memory budget."""


class DeviceError(GpuDrError, RuntimeError):
    """The requested device cannot be used."""


class ConvergenceError(GpuDrError, RuntimeError):
    """A solver did not reach its tolerance."""


class GpuDrWarning(UserWarning):
    """Something about the data that bears on how to read the result."""


def warn(message: str) -> None:
    warnings.warn(message, GpuDrWarning, stacklevel=3)


def library(module: str, job: str, package: str | None = None) -> Any:
    """A module that is installed only with an extra."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = package or module
        raise InputError(
            f"{job} needs {package} ({error}). Install it: pip install {package}"
        ) from error


def is_whole(value: Any, least: int = 1) -> bool:
    is_integer = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    return is_integer and int(value) >= least


def whole_number(name: str, value: Any, least: int = 1) -> None:
    if not is_whole(value, least):
        raise InputError(f"{name} must be a whole number of {least} or more, not {value!r}.")


def positive_number(name: str, value: Any, below: float = math.inf) -> None:
    if not isinstance(value, numbers.Real) or not 0 < float(value) < below:
        limit = "" if below == math.inf else f" and below {below:g}"
        raise InputError(f"{name} must be a number above 0{limit}, not {value!r}.")


@contextmanager
def noting(notes: list[str], prefix: str = "") -> Iterator[None]:
    """Our warnings are added to `notes` for a report, and each is passed on once."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", GpuDrWarning)
        yield
    for found in caught:
        if not issubclass(found.category, GpuDrWarning):
            warnings.warn_explicit(found.message, found.category, found.filename, found.lineno)
        elif not any(note.endswith(str(found.message)) for note in notes):
            notes.append(f"{prefix}{found.message}")
            warn(notes[-1])
