"""The public ops, each beside the fastest of NumPy, SciPy, scikit-learn and exact FAISS."""

import numpy as np
import scipy.linalg
from scipy.sparse import csgraph
from scipy.sparse.linalg import eigsh
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import euclidean_distances, rbf_kernel
from sklearn.neighbors import NearestNeighbors, kneighbors_graph

import gpu_dr as dr
from bench.harness import optional_peer
from bench.race import race, relative_difference
from gpu_dr.datasets.particles import particle_images
from gpu_dr.datasets.wake import transient_wake


def noise(n, p, dtype):
    return np.random.default_rng([n, p]).standard_normal((n, p), dtype)


def wake(n, dtype=np.float32):
    return np.asarray(transient_wake(n, seed=1), dtype).reshape(n, -1)


def described(name, x):
    return f"{name} {len(x):,} x {x.shape[1]:,} {x.dtype}"


def as_floats(x):
    """The peers' time includes this, as they take no integers, or would overflow in them."""
    return x if x.dtype.kind == "f" else x.astype(np.float32)


def tolerance_for(x):
    return 1e-9 if x.dtype == np.float64 else 1e-3  # the peers' rounding, more than ours


def matrix_rows(name, x, device):
    name, tolerance = described(name, x), tolerance_for(x)
    gamma = 1 / float(((as_floats(x[0]) - as_floats(x[-1])) ** 2).sum())
    # NumPy's one call to BLAS is the hardware's limit, so nothing can be twice as fast.
    yield race(
        f"gram, {name}",
        lambda: dr.ops.gram(x, device=device),
        {"NumPy": lambda: (floats := as_floats(x)) @ floats.T},
        relative_difference,
        tolerance,
        target=1,
    )
    peers = {"scikit-learn": lambda: euclidean_distances(as_floats(x), squared=True)}
    if len(x) * x.size < 1e7:
        peers["SciPy"] = lambda: cdist(x, x, "sqeuclidean")
    yield race(
        f"squared_distances, {name}",
        lambda: dr.ops.squared_distances(x, device=device),
        peers,
        relative_difference,
        tolerance,
    )
    yield race(
        f"rbf_kernel, {name}",
        lambda: dr.ops.rbf_kernel(x, gamma, device=device),
        {"scikit-learn": lambda: rbf_kernel(as_floats(x), gamma=gamma)},
        relative_difference,
        tolerance,
    )


def knn_row(name, x, k, device):
    peers = {"scikit-learn": lambda: NearestNeighbors(n_neighbors=k).fit(x).kneighbors()[0]}
    if x.shape[1] <= 16:
        peers["SciPy"] = lambda: KDTree(x).query(x, k + 1, workers=-1)[0][:, 1:]
    elif x.dtype != np.float64 and (faiss := optional_peer("faiss")):
        peers["FAISS"] = lambda: faiss.knn(*[as_floats(x)] * 2, k + 1)[0][:, 1:] ** 0.5
        if x.shape[1] > 2**16:  # where scikit-learn takes ten times as long
            del peers["scikit-learn"]
    return race(
        f"knn, k = {k}, {described(name, x)}",
        lambda: dr.ops.knn(x, k, device=device)[0],
        peers,
        relative_difference,
        10 * tolerance_for(x),
    )


def knn_graph_row(name, x, k, device):
    return race(
        f"knn_graph, k = {k}, {described(name, x)}",
        lambda: dr.ops.knn_graph(x, k, device=device),
        {"scikit-learn": lambda: kneighbors_graph(x, k, mode="distance")},
        lambda found, expected: relative_difference(found.data, expected.data),
        tolerance_for(x),
    )


def eigh_row(name, matrix, k, which, device):
    n, is_dense, is_largest = matrix.shape[0], isinstance(matrix, np.ndarray), which == "largest"
    accuracy = 1e-5 if matrix.dtype == np.float32 else 1e-10  # what ours stops at
    settings = {"which": "LA"} if is_largest else {"sigma": -1e-6}
    peers = {"SciPy's eigsh": lambda: eigsh(matrix, k, tol=accuracy, **settings)[0]}
    if is_dense and n <= 2000:
        wanted = (n - k, n - 1) if is_largest else (0, k - 1)
        peers["SciPy's eigh"] = lambda: scipy.linalg.eigh(matrix, subset_by_index=wanted)[0]
    return race(
        f"eigh, {k} {which}, {name} {n:,} x {n:,} {matrix.dtype}",
        lambda: dr.ops.eigh(matrix, k, which, device=device)[0],
        peers,
        lambda found, expected: relative_difference(np.sort(found), np.sort(expected)),
        100 * accuracy,
    )


def eigh_rows(record, n_nodes, device):
    squared = dr.ops.squared_distances(record, device=device)
    kernel = np.exp(-squared / np.median(squared[0]))
    yield eigh_row("kernel", kernel[:100, :100].astype(np.float64), 3, "largest", device)
    yield eigh_row("kernel", kernel, 3, "largest", device)
    yield eigh_row("kernel", kernel.astype(np.float64), 3, "largest", device)
    yield eigh_row("kernel", kernel, min(100, len(kernel) // 20), "largest", device)
    white = noise(len(record) // 2, len(record) // 2, np.float32)
    yield eigh_row("white noise", white + white.T, 3, "largest", device)
    graph = dr.ops.knn_graph(noise(n_nodes, 2, np.float64), 10, device=device)
    laplacian = csgraph.laplacian(graph.maximum(graph.T)).tocsr()
    for which in ("largest", "smallest"):
        yield eigh_row("sparse Laplacian", laplacian, 4, which, device)


def rows(device, quick):
    small = noise(100, 50, np.float64)
    yield from matrix_rows("white noise", small, device)
    yield knn_row("white noise", small, 5, device)
    if quick:
        yield knn_graph_row("wake", record := wake(400), 10, device)
        yield from eigh_rows(record, 1000, device)
        return
    record, images = wake(4000), particle_images(100, (512, 512), seed=1).reshape(100, -1)
    yield from matrix_rows("wake", record, device)
    yield from matrix_rows("wake", record[:2000].astype(np.float64), device)
    yield from matrix_rows("images", images, device)
    yield from matrix_rows("white noise", noise(6000, 32, np.float32), device)
    for k in (5, 50):
        yield knn_row("wake", record, k, device)
        yield knn_row("white noise", noise(10_000, 128, np.float32), k, device)
        yield knn_row("white noise", noise(100_000, 3, np.float64), k, device)
    yield knn_row("wake", record.astype(np.float64), 10, device)
    yield knn_row("white noise", noise(2000, 4000, np.float32), 10, device)
    yield knn_row("images", images, 10, device)
    yield knn_row("images", images.astype(np.uint16) * 16, 10, device)
    yield knn_graph_row("wake", record, 10, device)
    yield from eigh_rows(record, 50_000, device)
