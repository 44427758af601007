"""Coordinates from a kernel matrix: the step that kernel PCA and Isomap share."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpu_dr.backend.arrays import Array, to_device_of, to_host
from gpu_dr.backend.device import Device
from gpu_dr.data.planner import bands
from gpu_dr.methods import checks
from gpu_dr.methods.landmarks import compared_snapshots, landmark_error
from gpu_dr.ops.eigen.largest import Eigenpairs, krylov_bytes, matrix_eigenpairs, matrix_operator
from gpu_dr.ops.snapshots.view import Snapshots

# The least eigenvalue, as a share of the uncentred matrix's size, that each precision resolves.
_RESOLVED = {"float32": 5e-6, "float64": 1e-13}


@dataclass(frozen=True)
class KernelEmbedding:
    """`coordinates = kernel_rows @ projection - offset`, for fitted and new snapshots alike."""

    coordinates: np.ndarray
    eigenvalues: np.ndarray
    next_eigenvalue: float
    projection: np.ndarray
    offset: np.ndarray
    landmark_error: float | None = None


def apply_projection(
    kernel_rows: Array, projection: np.ndarray, offset: Any, device: Device
) -> np.ndarray:
    projection = to_device_of(kernel_rows, projection)
    rows = bands(len(kernel_rows), kernel_rows.shape[1], device)
    parts = [to_host(kernel_rows[band].astype(np.float64) @ projection) for band in rows]
    return np.concatenate(parts) - offset


def embed_kernel(
    kernel: Array,
    landmarks: np.ndarray | None,
    k: int,
    data: Snapshots,
    *,
    centre: bool = True,
    factor: float = 1.0,
    landmark_rank: int = 0,
) -> KernelEmbedding:
    """Embed `factor * kernel`, which has a row for each landmark, or else for each snapshot.

    It asks for float64 where float32 cannot resolve the k-th eigenvalue.
    """
    settings = k, data, centre, factor, landmark_rank
    found = _embedded(kernel, landmarks, *settings)
    if isinstance(found, int):
        data.ask_for_float64()
        raise checks.too_few_eigenvalues(k, found)
    if landmarks is None:
        return found
    compared = compared_snapshots(data.n)

    def from_some(places: np.ndarray) -> np.ndarray | None:
        if len(places) <= k:
            return None
        columns = np.concatenate([landmarks[places], compared])
        part = kernel[to_device_of(kernel, places[:, None]), to_device_of(kernel, columns)]
        half = _embedded(part, np.arange(len(places)), *settings, first_judged=len(places))
        return None if isinstance(half, int) else half.coordinates

    return replace(found, landmark_error=landmark_error(len(landmarks), from_some))


def _embedded(
    kernel: Array,
    landmarks: np.ndarray | None,
    k: int,
    data: Snapshots,
    centre: bool,
    factor: float,
    landmark_rank: int,
    first_judged: int = 0,
) -> KernelEmbedding | int:
    """Or the number of eigenvalues, if under k. Coordinates start at column `first_judged`."""
    square = kernel if landmarks is None else kernel[:, to_device_of(kernel, landmarks)]
    size = len(square)
    means = to_host(matrix_operator(square, factor / size)(data.device.xp.ones((1, size))))[0]
    rank = k if landmarks is None else min(max(k, landmark_rank), size - 1)
    data.make_room(krylov_bytes(size, rank, data.device))
    pairs = matrix_eigenpairs(square, rank, data.device, data.eps, centre, factor)
    floor = _RESOLVED[data.dtype.name] * max(abs(means.sum()), pairs.values[0])
    pairs = pairs.first(int((pairs.values > floor).sum()))
    if len(pairs.values) < k:
        return len(pairs.values)
    vectors = pairs.vectors - centre * pairs.vectors.mean(axis=1, keepdims=True)
    projection = vectors.T / np.sqrt(pairs.values)
    offset = means @ projection * centre
    if landmarks is None:
        coordinates = vectors.T * np.sqrt(pairs.values)
        return KernelEmbedding(
            coordinates, pairs.values, pairs.next_eigenvalue, factor * projection, offset
        )
    features = apply_projection(kernel.T[first_judged:], factor * projection, offset, data.device)
    shift, axes = principal_axes(features, k, centre)
    turn = axes.vectors.T
    return KernelEmbedding(
        features @ turn - shift @ turn,
        *(axes.values, axes.next_eigenvalue),
        *(factor * projection @ turn, (offset + shift) @ turn),
    )


def principal_axes(features: np.ndarray, k: int, centre: bool) -> tuple[np.ndarray, Eigenpairs]:
    """The mean and the axes of all snapshots, where the features are those of the landmarks."""
    mean = features.mean(axis=0) * centre
    values, vectors = np.linalg.eigh(features.T @ features - len(features) * np.outer(mean, mean))
    return mean, Eigenpairs(values[::-1], vectors.T[::-1]).first(k)
