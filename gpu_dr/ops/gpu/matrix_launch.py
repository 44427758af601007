"""Launching kernels that stream over a matrix, a thread to a few rows of one column."""

from typing import Any

from gpu_dr.backend.launch import launch

_ROWS_A_THREAD = 8  # enough loads in flight to fill the memory bus
_THREADS = 256


def launch_over_matrix(
    stem: str, name: str, shape: tuple[int, int], *arguments: Any, **types: Any
) -> None:
    """Run a kernel whose parameters start with `n_rows, n_columns, across`.

    Each block takes a tile of `blockDim.x` columns and `ROWS * blockDim.y` rows. The grid is
    flat, `across` tiles to a row, because its second dimension stops at 65,535.
    """
    n_rows, n_columns = shape
    width = min(_THREADS, 1 << max(n_columns - 1, 0).bit_length())
    height = _THREADS // width
    across, down = -(-n_columns // width), -(-n_rows // (height * _ROWS_A_THREAD))
    launch(
        stem, name, across * down, (width, height), *shape, across, *arguments,
        types=types, constants={"ROWS": _ROWS_A_THREAD},
    )  # fmt: skip
