import importlib

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.manifold._locally_linear import barycenter_kneighbors_graph

from gpu_dr.backend import tuning, twins
from gpu_dr.backend.device import select_device
from gpu_dr.ops.eigen import smallest, sparse_factors


def residual_matrix(points, k=8):
    """LLE's I - W."""
    return sparse.csr_array(sparse.eye_array(len(points)) - barycenter_kneighbors_graph(points, k))


def assert_smallest_pairs(matrix, k):
    pairs = smallest.smallest_singular_pairs(matrix, k, select_device("cpu"))
    singular = np.linalg.svd(matrix.toarray(), compute_uv=False)[::-1]
    assert_allclose(pairs.values, singular[1 : k + 1] ** 2, rtol=1e-6, atol=1e-16)
    assert_allclose(((matrix @ pairs.vectors.T) ** 2).sum(axis=0), pairs.values, atol=1e-14)
    assert_allclose(pairs.vectors @ pairs.vectors.T, np.eye(k), atol=1e-10)
    assert_allclose(pairs.vectors.sum(axis=1), 0, atol=1e-7)


@pytest.fixture(params=["SuperLU", "lanes", "dense", "filter, else factor", "SciPy's filter"])
def way(request, monkeypatch):
    allowed = {
        "lanes": "ops.eigen.sparse_factors",
        "filter, else factor": "ops.eigen.smallest",
    }.get(request.param)
    monkeypatch.setattr(
        twins,
        "twin",
        lambda name, *_, **__: name == allowed and importlib.import_module(f"gpu_dr.{name}_cpu"),
    )
    monkeypatch.setattr(smallest, "fill_of", lambda _: 2 if request.param == "dense" else 1)
    monkeypatch.setattr(tuning, "TO_FACTOR", 1e-9)
    worth = 0 if request.param == "SciPy's filter" else np.inf
    monkeypatch.setattr(tuning, "WORTH_FILTERING", worth)
    return request.param


@pytest.mark.parametrize(("dimensions", "k"), [(2, 3), (30, 3), (30, 20)])
def test_the_smallest_pairs_match_a_dense_svd(way, dimensions, k):
    assert_smallest_pairs(residual_matrix(np.random.default_rng(0).random((301, dimensions))), k)


def test_further_null_vectors_are_found(way):
    points = np.random.default_rng(0).random((300, 12))
    points[:40] += 10
    points[40:80] -= 10
    assert_smallest_pairs(residual_matrix(points), 4)


def test_equal_pairs_of_a_ring_are_both_found(way):
    angles = np.linspace(0, 2 * np.pi, 240, endpoint=False)
    assert_smallest_pairs(residual_matrix(np.column_stack([np.cos(angles), np.sin(angles)]), 4), 4)


@pytest.mark.parametrize("way", ["filter, else factor"], indirect=True)
def test_a_graph_in_many_dimensions_is_not_factored(way, monkeypatch):
    monkeypatch.delattr(smallest, "solver")
    assert_smallest_pairs(residual_matrix(np.random.default_rng(1).random((400, 30))), 2)


def test_a_curve_does_not_fill_in_and_noise_does():
    random = np.random.default_rng(0)
    curve = np.cumsum(random.random((600, 3)), axis=0)
    assert sparse_factors.fill_of(residual_matrix(random.permutation(curve), 30)) == 0
    assert sparse_factors.fill_of(residual_matrix(random.random((600, 40)), 30)) > 1


@pytest.mark.parametrize("way", ["SuperLU", "lanes"], indirect=True)
@pytest.mark.parametrize("transposed", [False, True])
def test_a_matrix_that_needs_pivoting_is_solved(way, transposed):
    random = np.random.default_rng(0)
    dense = random.random((50, 50)) * (random.random((50, 50)) < 0.1) + np.eye(50)[::-1]
    rows = random.random((19, 50))
    found = sparse_factors.solver(sparse.csr_array(dense), 0, select_device("cpu"))(
        rows, transposed
    )
    assert_allclose(found @ (dense if transposed else dense.T), rows, atol=1e-10)
