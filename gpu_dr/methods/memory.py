"""What each method holds in memory beside the blocks that it streams."""

import math
from typing import Any

from gpu_dr.backend.arrays import working_dtype
from gpu_dr.backend.device import Device
from gpu_dr.data.stack import Stack

_BYTES_AN_EDGE = 160  # the graph, the weights and their sparse factors
_WORK_A_SNAPSHOT_ON_GPU = 1024  # bytes, to find its paths or a few eigenvectors
_USUAL_LANDMARKS = 2000


def modes_bytes(n: int, p: int, dtype: Any, k: int) -> int:
    return (k + 1) * (2 * p * working_dtype(dtype).itemsize + 24 * n) + 16 * p


def matrix_bytes(n: int, dtype: Any, n_landmarks: int | None = None) -> int:
    return n * min(n, n_landmarks or n) * working_dtype(dtype).itemsize


def graph_bytes(n: int, n_neighbors: int) -> int:
    return n * n_neighbors * _BYTES_AN_EDGE


def memory_needed(shape: tuple[int, ...], dtype: Any) -> dict[str, int]:
    """The least bytes for each exact method with 3 components and 10 neighbours."""
    n, p = shape[0], math.prod(shape[1:])
    linear, matrix, graph = modes_bytes(n, p, dtype, 3), matrix_bytes(n, dtype), graph_bytes(n, 10)
    others = {"kpca": matrix, "isomap": matrix + graph, "lle": graph}
    origin = 16 * p  # the reference and the mean
    return {"pod": linear, "mds": linear} | {name: origin + own for name, own in others.items()}


def require_matrix(
    method: str, stack: Stack, device: Device, n_landmarks: int | None, dtype: Any = None
) -> None:
    """Refuse a kernel or path matrix that does not fit, naming the landmarks that would."""
    n, dtype = len(stack), dtype or stack.dtype
    fitting = min(_USUAL_LANDMARKS, n // 2, device.memory_limit // (2 * matrix_bytes(n, dtype, 1)))
    remedy = f"set n_landmarks={fitting}" if fitting >= 10 else "use fewer snapshots"
    n_bytes = matrix_bytes(n, dtype, n_landmarks) + _WORK_A_SNAPSHOT_ON_GPU * n * device.is_gpu
    device.require(n_bytes, f"{method} of {n:,} snapshots", remedy)
