"""The size of the largest piece that is read or unpacked in one go."""

import os
from pathlib import Path

from gpu_dr.backend.memory import format_bytes
from gpu_dr.errors import InputError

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
