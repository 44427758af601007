"""Turning whatever a parser raises on a bad file into one error that names the file."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from gpu_dr.errors import GpuDrError, InputError

GREATEST_COMPRESSION = 1100  # deflate cannot pass 1032 to 1


@contextmanager
def reading(path: str | os.PathLike[str], what: str) -> Iterator[None]:
    """Libraries raise nearly any type on damaged bytes, so all of them are caught."""
    try:
        yield
    except (GpuDrError, Warning):
        raise
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise InputError(f"{path} cannot be opened: {error.strerror or error}.") from error
    except Exception as error:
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
