"""The public ops, against SciPy."""

import numpy as np
import pytest
import scipy.sparse as sparse
from scipy.sparse.csgraph import laplacian
from scipy.spatial.distance import cdist

import gpu_dr as dr
from gpu_dr.backend import tuning
from gpu_dr.backend.device import select_device
from gpu_dr.ops.eigen.smallest import smallest_singular_pairs

pytestmark = pytest.mark.filterwarnings("ignore:Snapshot")
both_precisions = pytest.mark.parametrize(("dtype", "tolerance"), [("f4", 1e-4), ("f8", 1e-9)])


def cloud(kind, n=120, p=40):
    random = np.random.default_rng(1)
    x = random.standard_normal((n, 4)) @ random.standard_normal((4, p))
    x += (5 if kind == "noise" else 0.05) * random.standard_normal((n, p))
    if kind == "offset":
        x += 1e5
    if kind == "outliers":
        x[[3, 50, 51], [0, 7, 7]] = 9.99e9, -1e7, 1e30
    if kind == "far clusters":
        x[::2] += 3e4
    if kind == "repeats":
        x[10:30] = x[10]
    return x


every_cloud = pytest.mark.parametrize(
    "kind", ["smooth", "noise", "offset", "outliers", "far clusters", "repeats"]
)


@both_precisions
@pytest.mark.parametrize("memory_limit", [None, 3e5])
def test_gram(dtype, tolerance, memory_limit, device):
    x = cloud("noise", 130, 70).astype(dtype) + 2
    expected = x.astype("f8") @ x.T.astype("f8")
    found = dr.ops.gram(x, device=device, memory_limit=memory_limit)
    assert found.dtype == dtype
    np.testing.assert_allclose(found, expected, atol=tolerance * expected.max() / 10)


@every_cloud
@both_precisions
def test_distances_and_kernel(kind, dtype, tolerance, device):
    x = cloud(kind, 60).astype(dtype)
    expected = cdist(x, x, "sqeuclidean")
    np.testing.assert_allclose(dr.ops.squared_distances(x, device=device), expected, tolerance)
    kernel = dr.ops.rbf_kernel(x, 0.01, device=device)
    np.testing.assert_allclose(kernel, np.exp(-0.01 * expected), atol=tolerance)


@every_cloud
@pytest.mark.parametrize("route", ["gram", "bounds", "blocks"])
def test_knn_in_float32_is_that_of_float64(kind, route, device, monkeypatch):
    if route != "gram":
        monkeypatch.setattr(tuning, "ALWAYS_GRAM", 0)
        monkeypatch.setattr(tuning, "TO_SELECT", 1e6)
    if route == "bounds":
        monkeypatch.setattr(tuning, "CANDIDATE", -40 * tuning.EXACT_TERM)
    if route == "blocks":
        monkeypatch.setattr(tuning, "CANDIDATE", 1e12)
    x = cloud(kind).astype("f4")
    expected = cdist(x, x)
    np.fill_diagonal(expected, np.inf)
    limit = 2e5 if route == "blocks" else None
    distances, indices = dr.ops.knn(x, 5, device=device, memory_limit=limit)
    np.testing.assert_allclose(distances, np.sort(expected)[:, :5], rtol=1e-6)
    np.testing.assert_allclose(np.take_along_axis(expected, indices, 1), distances, rtol=1e-6)


@pytest.mark.parametrize("seed", range(12))
def test_knn_on_random_shapes(seed):
    random = np.random.default_rng(seed)
    n, p = random.integers(2, 200), random.choice([1, 2, 7, 30, 500])
    x = random.integers(0, random.choice([2, 256]), (n, p), np.uint8)
    k = int(random.integers(1, n))
    expected = np.sort(cdist(x, x))[:, 1 : k + 1]
    np.testing.assert_allclose(dr.ops.knn(x, k)[0], expected, rtol=1e-6)


def test_a_dominant_snapshot_is_named():
    with pytest.warns(dr.GpuDrWarning, match="Snapshot 51 holds 100%"):
        dr.ops.knn(cloud("outliers"), 3)


def test_the_graph_keeps_edges_of_length_zero():
    paths = dr.ops.shortest_paths(dr.ops.knn_graph(np.array([[0.0], [0], [3]]), 1))
    np.testing.assert_array_equal(paths, [[0, 0, 3], [0, 0, 3], [3, 3, 0]])


@both_precisions
@pytest.mark.parametrize("which", ["largest", "smallest"])
@pytest.mark.parametrize("spectrum", ["indefinite", "repeated", "low rank"])
@pytest.mark.parametrize("n", [30, 260])
def test_eigh(n, spectrum, which, dtype, tolerance, device):
    random = np.random.default_rng(0)
    values = random.standard_normal(n)
    values[:5] = [9, 9, 9, -50, -50] if spectrum == "repeated" else [4, 5, 6, -50, -7]
    values[5:] *= spectrum != "low rank"
    q = np.linalg.qr(random.standard_normal((n, n)))[0]
    matrix = ((q * values) @ q.T).astype(dtype)
    found, vectors = dr.ops.eigh(matrix, 4, which, device=device)
    expected = np.sort(values)[:: -1 if which == "largest" else 1][:4]
    np.testing.assert_allclose(found, expected, atol=50 * tolerance)
    np.testing.assert_allclose(matrix @ vectors, vectors * found, atol=50 * tolerance)
    np.testing.assert_allclose(vectors.T @ vectors, np.eye(4), atol=tolerance)


@pytest.mark.parametrize(("which", "shift"), [("largest", 0), ("smallest", 0), ("smallest", -1)])
def test_eigh_of_a_sparse_matrix(which, shift):
    n = 300
    matrix = laplacian(sparse.eye_array(n, k=1) + sparse.eye_array(n, k=-1))
    matrix = matrix + shift * sparse.eye_array(n)
    expected = 2 - 2 * np.cos(np.pi * np.arange(n) / n) + shift
    found, _ = dr.ops.eigh(matrix, 3, which)
    np.testing.assert_allclose(found, expected[:: -1 if which == "largest" else 1][:3], atol=1e-9)


def test_eigh_refuses_what_it_cannot_solve():
    for matrix, message in ((np.triu(np.ones((5, 5))), "symmetric"), (np.eye(5) * np.nan, "NaN")):
        with pytest.raises(ValueError, match=message):
            dr.ops.eigh(matrix, 2)
    with pytest.raises(ValueError, match="k=6.* 5 rows"):
        dr.ops.eigh(np.eye(5), 6)


@pytest.mark.parametrize("rings", [1, 3])
def test_smallest_singular_pairs_with_one_null_vector_or_several(rings):
    sizes = [210 + 20 * ring for ring in range(rings)]
    steps = sparse.block_diag([sparse.csr_array(np.roll(np.eye(n), 1, 1)) for n in sizes])
    matrix = sparse.csr_array(sparse.eye_array(sum(sizes)) - 0.6 * steps - 0.4 * steps.T)
    expected = np.linalg.svd(matrix.toarray(), compute_uv=False)[::-1][1:5] ** 2
    found = smallest_singular_pairs(matrix, 4, select_device("cpu"))
    np.testing.assert_allclose(found.values, expected, rtol=1e-6, atol=1e-14)
    np.testing.assert_allclose(found.vectors.sum(axis=1), 0, atol=1e-7)


@pytest.mark.parametrize("copies", [15, 16, 25])
def test_eigh_finds_every_copy_of_a_repeated_value(copies):
    values = np.concatenate([[9.0] * copies, 8 * 0.97 ** np.arange(700 - copies)])
    axes = np.linalg.qr(np.random.default_rng(copies).standard_normal((700, 700)))[0]
    found, _ = dr.ops.eigh(axes * values @ axes.T, 30, device="cpu")
    np.testing.assert_allclose(found, values[:30], rtol=1e-9)


@pytest.mark.filterwarnings("ignore::gpu_dr.errors.GpuDrWarning")
def test_gram_stays_about_zero_when_a_gap_turns_up_late(device):
    x = np.random.default_rng(0).normal(5, 1, (200, 6))
    x[1, 2] = np.nan
    filled = np.where(np.isnan(x), np.nanmean(x, axis=0), x)
    np.testing.assert_allclose(dr.ops.gram(x, device=device), filled @ filled.T, rtol=1e-12)
