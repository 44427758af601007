"""Kernels read global memory in whole sectors, and shared memory without bank conflicts."""

from collections import Counter

import numpy as np
import pytest
from sklearn.neighbors import kneighbors_graph

from gpu_dr.backend.device import select_device
from gpu_dr.backend.kernel_source import KERNEL_FOLDER
from gpu_dr.background.mode_sums import store_on_gpu
from gpu_dr.background.robust_fit import robust_fit
from gpu_dr.ops.batched_lasso.solve import lasso
from gpu_dr.ops.distances.kernel_matrix import distances_to_kernel, gram_to_squared_distances
from gpu_dr.ops.distances.pairs import pair_squared_distances
from gpu_dr.ops.neighbours.local_weights import barycentre_weights
from gpu_dr.ops.neighbours.topk import smallest_k
from gpu_dr.ops.paths.lengths import path_lengths
from gpu_dr.ops.products.byte_products import SplitRows
from gpu_dr.ops.products.combine_rows import combine_rows
from gpu_dr.ops.products.convert import convert_and_centre

SOME = np.arange(16)


def paths(x, method, n):
    graph = kneighbors_graph(x.get().reshape(-1, 2)[:n], 8, mode="distance")
    path_lengths(graph.maximum(graph.T), select_device("cuda"), x.dtype, method=method)


def fit_robustly(x):
    basis = select_device("cuda").put(np.linalg.qr(x[:, :3].get())[0])
    robust_fit(x[:, :128], basis, x[:, 0] + 100, 0.1)


def multiply_bytes(x):
    rows = x.astype(np.uint8 if x.dtype == np.float32 else np.uint16)
    split = SplitRows.of(rows, rows[0], 512)
    split.add_products(split, x[:, :16])


JOBS = {  # on 16 rows of 512
    "byte_products": multiply_bytes,
    "combine_rows": lambda x: combine_rows(x, SOME.reshape(4, 4), x[:4, :4]),
    "convert": lambda x: convert_and_centre(x.astype(np.uint8), x[0], x[1], x.dtype),
    "floyd": lambda x: paths(x, "floyd", 64),
    "kernel_matrix": lambda x: distances_to_kernel(gram_to_squared_distances(x, x[:, 0], x[0]), 1),
    "lasso": lambda x: lasso(x[:, :64], x[:1, -16:], 0.5),
    "local_weights": lambda x: barycentre_weights((x.T[:32] @ x[:, :32])[None], 1e-3),
    "mode_sums": lambda x: store_on_gpu(x + 0, x, x[:, :2] + 0, x[:2], x[0, :2].get(), None),
    "pair_distances": lambda x: pair_squared_distances(x, x, SOME, SOME[::-1]),
    "relaxation": lambda x: paths(x, "dijkstra", 32),
    "robust_fit": fit_robustly,
    "topk": lambda x: smallest_k(x, 10),
}
# Reading by columns would cost 4 to 8 times the least.
SCATTERED = {
    "floyd": 1.5,  # stores only the entries that fell
    "lasso": 1.3,  # fetches the columns that enter
    "relaxation": 1.3,  # follows edges
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("stem", sorted(path.stem for path in KERNEL_FOLDER.glob("*.cu")))
def test_traffic_is_near_the_least_possible(simulated, gpu, stem, dtype):
    simulated.traffic = []
    JOBS[stem](gpu.asarray(np.random.default_rng(0).random((16, 512)), dtype))
    cost, least = Counter(), Counter()
    for _, arrays in simulated.traffic:
        for traffic in arrays.values():
            memory = "shared" if traffic.is_shared else "global"
            cost[memory] += traffic.cost
            least[memory] += traffic.least_cost
    assert 0 < cost["global"] <= SCATTERED.get(stem, 1.1) * least["global"], simulated.traffic
    assert cost["shared"] <= 1.05 * least["shared"], simulated.traffic
