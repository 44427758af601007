"""Refusing a damaged, changed or oversized file, with one error that names it."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from gpu_dr.backend.memory import format_bytes
from gpu_dr.errors import GpuDrError, InputError, MemoryLimitError

LARGEST_PIECE_BYTES = 2**31


def check_piece(path: str | os.PathLike[str], n_bytes: int) -> None:
    if n_bytes > LARGEST_PIECE_BYTES:
        raise InputError(
            f"{path} would have to be read in one piece of {format_bytes(n_bytes)}, but the limit "
            f"is {format_bytes(LARGEST_PIECE_BYTES)}. If it is not damaged, split it, or save it "
            "as .npy or as HDF5 in smaller chunks."
        )


def read_whole(path: Path) -> bytes:
    check_piece(path, path.stat().st_size)
    return path.read_bytes()


def check_expansion(path: Path, claimed: int, stored: int, best_ratio: int) -> None:
    """Refuse an image that its bytes cannot expand to, before it is allocated."""
    if not 0 < claimed <= stored * best_ratio:
        raise ValueError(f"its header claims an image of {claimed:,} bytes, packed in {stored:,}")
    check_piece(path, claimed)


GREATEST_COMPRESSION = 1100  # deflate cannot pass 1032 to 1
_BAD_OFFSET = (None, errno.EINVAL, errno.EOVERFLOW)  # the file's fault, and not the system's


class Stamp(NamedTuple):
    size: int
    written: int


@contextmanager
def reading(path: str | os.PathLike[str], what: str) -> Iterator[None]:
    """Libraries raise nearly any type on damaged bytes, so all of them are caught."""
    try:
        yield
    except (GpuDrError, Warning):
        raise
    except MemoryError as error:
        raise MemoryLimitError(
            f"Memory ran out while reading {path}. Free some, or check that the file is whole."
        ) from error
    except Exception as error:
        if isinstance(error, BlockingIOError):
            raise InputError(f"{path} is locked. Close it in the program that has it.") from error
        if isinstance(error, OSError) and error.errno not in _BAD_OFFSET:
            raise InputError(f"{path} cannot be opened: {os.strerror(error.errno)}.") from error
        cause = str(error).strip().partition("\n")[0][:200] or type(error).__name__
        raise InputError(
            f"{path} is damaged or is not {what} ({cause}). Copy or export it again."
        ) from error


def check_claim(path: str | os.PathLike[str], claimed: int, held: int) -> None:
    """Refuse a header that claims more bytes than there are, before they are allocated."""
    if not 0 <= claimed <= held:
        raise InputError(
            f"{path} is truncated or damaged: its header claims {claimed:,} bytes, but it can "
            f"hold {held:,}. Copy it again from its source."
        )


def stamp_of(file: str | os.PathLike[str] | int) -> Stamp:
    status = os.stat(file)
    return Stamp(status.st_size, status.st_mtime_ns)


def check_unchanged(
    path: str | os.PathLike[str], at_load: Stamp, opened: int | None = None
) -> None:
    """Offsets that were read from one file mean nothing in another of the same name."""
    if stamp_of(path if opened is None else opened) != at_load:
        raise InputError(
            f"{path} was changed, truncated or replaced after it was loaded. Load it again."
        )
