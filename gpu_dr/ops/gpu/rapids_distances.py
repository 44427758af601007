"""RAFT's pairwise distances, which RAPIDS ships in cuVS."""

import numpy as np

from gpu_dr.backend.arrays import Array
from gpu_dr.backend.stages import stage
from gpu_dr.backend.threads import spans
from gpu_dr.ops.data.snapshots import Snapshots
from gpu_dr.ops.gpu import rapids

_MOST_ENTRIES = 2**31 - 1  # cuVS counts in 32 bits


def distances_with_cuvs(data: Snapshots) -> Array | None:
    """All squared distances, good to rounding of the norms; None if cuVS is not to run.

    It saves only one sweep over the result and sums long rows in their own precision, so it runs
    only when forced.
    """
    device, n = data.device, data.n
    if not (distance := rapids.library("cuvs.distance", device, seconds_saved=0)):
        return None
    data.check()
    n_bytes = n * (n + 2 * data.p) * np.dtype(data.dtype).itemsize
    device.require(n_bytes, "Finding distances with cuVS", f"unset {rapids.SETTING}")
    with stage("distances (cuVS)"):
        rows, squared = data.rows(slice(None), weighted=True), device.xp.empty((n, n), data.dtype)
        bands = spans(n, _MOST_ENTRIES // max(n, data.p))
        rapids.hand_over()
        for band in bands:
            distance.pairwise_distance(rows[band], rows, out=squared[band], metric="sqeuclidean")
    return squared
