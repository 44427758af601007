"""Launching kernels that stream over a matrix, a thread to a few rows of a few columns."""

from typing import Any

from gpu_dr.backend.arrays import Array, array_module
from gpu_dr.backend.launch import launch

_THREADS = 256
_PACK, _WIDEST_LOAD = 4, 16  # columns, and bytes


def launch_over_matrix(
    stem: str,
    name: str,
    shape: tuple[int, int],
    *arguments: Any,
    rows: int = 8,  # enough loads in flight to fill the memory bus
    pack: int | None = None,
    **types: Any,
) -> None:
    """Run a kernel whose parameters start with `n_rows, n_columns, across`.

    Each block takes a tile of `PACK * blockDim.x` columns and `ROWS * blockDim.y` rows. The grid
    is flat, `across` tiles to a row, because its second dimension stops at 65,535.
    """
    n_rows, n_packs = shape[0], shape[1] // (pack or 1)
    width = min(_THREADS, 1 << max(n_packs - 1, 0).bit_length())
    height = _THREADS // width
    across, down = -(-n_packs // width), -(-n_rows // (height * rows))
    launch(
        stem, name, across * down, (width, height), *shape, across, *arguments,
        types=types, constants={"ROWS": rows} | ({"PACK": pack} if pack else {}),
    )  # fmt: skip


def pack_for(*arrays: Array | None) -> int:
    """How many columns a thread can take at once, so that each load is aligned."""
    given = [array for array in arrays if array is not None]
    starts = [a.data.ptr // a.itemsize for a in given]
    pitches = [a.strides[0] // a.itemsize for a in given if a.ndim == 2 and len(a) > 1]
    lengths = [a.shape[-1] for a in given]
    pack = min(_PACK, _WIDEST_LOAD // max(a.itemsize for a in given))
    return 1 if any(count % pack for count in (*starts, *pitches, *lengths)) else pack


def with_whole_rows(matrix: Array) -> Array:
    """The matrix, copied unless it is a window of a C-contiguous one."""
    row_step, step = matrix.strides
    is_window = step == matrix.itemsize and row_step >= step * matrix.shape[1]
    return matrix if is_window else array_module(matrix).ascontiguousarray(matrix)


def pitched(window: Array) -> tuple[Array, int]:
    """For a kernel: the memory from a window's first entry to its last, and its rows' distance."""
    m, n = window.shape
    pitch = window.strides[0] // window.itemsize if m > 1 else n
    length = (m - 1) * pitch + n if window.size else 0
    return array_module(window).ndarray(length, window.dtype, window.data), pitch
