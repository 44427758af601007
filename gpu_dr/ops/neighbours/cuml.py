"""cuML's exact search, which is float32 only, with a proof of which answers hold in float64."""

import numpy as np

from gpu_dr.backend import rapids
from gpu_dr.backend.arrays import Array, to_host
from gpu_dr.backend.device import Device
from gpu_dr.backend.stages import stage
from gpu_dr.backend.threads import spans
from gpu_dr.ops.distances.pairs import pair_squared_distances
from gpu_dr.ops.products.short_sums import Rounding

_SURPLUS = 6
_MOST_FUSED = 64  # up to this many neighbours cuML never stores the distances, and should gain
_SECONDS_SAVED_A_PAIR = 3e-12  # half the time to write and read a product, at 1.3 TB/s
_SECONDS_TO_CHECK_A_CANDIDATE = 5e-8
_STEPS_IN_CUML = 64  # in eps, beside those of its sums
_BYTES_A_CANDIDATE = 64


def search_with_cuml(
    points: np.ndarray,
    queries: np.ndarray,
    device: Device,
    has_tree: bool,
    squared: np.ndarray,
    indices: np.ndarray,
) -> np.ndarray:
    """Fill the (m, k) `squared` and `indices` if cuML is to run; gives the rows left to find."""
    k, left = indices.shape[1], np.ones(len(queries), bool)
    m = min(k + _SURPLUS, len(points))
    saved_a_query = _SECONDS_SAVED_A_PAIR * len(points) - _SECONDS_TO_CHECK_A_CANDIDATE * m
    saved = 0.0 if has_tree or m > _MOST_FUSED else saved_a_query * len(queries)
    if not (neighbors := rapids.library("cuml.neighbors", device, saved)):
        return np.flatnonzero(left)
    with stage("neighbours (cuML)"):
        points_there, centre = device.put(points), points.mean(axis=0, dtype=np.float64)
        slack = Rounding.of_sums(points.shape[1] + _STEPS_IN_CUML, np.float32).worst
        unit = np.abs(points - centre).max() or 1.0
        search = neighbors.NearestNeighbors(
            algorithm="brute", metric="sqeuclidean", output_type="cupy"
        ).fit(_handed_over((points - centre) / unit, device))
        for rows in spans(len(queries), device.spare // (4 * _BYTES_A_CANDIDATE * m)):
            # Far queries would overflow float32. Their norms leave them in doubt below.
            scaled = np.clip((queries[rows] - centre) / unit, -1e12, 1e12)
            estimates, found = map(to_host, search.kneighbors(_handed_over(scaled, device), m))
            pairs = np.repeat(np.arange(len(found)), m), found.ravel()
            exact = pair_squared_distances(
                device.put(queries[rows], points.dtype), points_there, *pairs
            )
            exact = to_host(exact).reshape(found.shape)
            order = np.lexsort((found, exact))[:, :k]
            squared[rows], indices[rows] = (np.take_along_axis(a, order, 1) for a in (exact, found))
            # As |b|² <= 2 |a|² + 2 |a - b|², nothing but a candidate lies within this floor.
            floor = estimates.max(axis=1) - 3 * slack * (scaled**2).sum(axis=1)
            left[rows] = ~(squared[rows, -1] / unit / unit * (1 + 2 * slack) <= floor)
    return np.flatnonzero(left)


def _handed_over(rows: np.ndarray, device: Device) -> Array:
    on_gpu = device.put(np.ascontiguousarray(rows, np.float32))
    rapids.hand_over()
    return on_gpu
