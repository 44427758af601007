import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.manifold._locally_linear import barycenter_weights

from gpu_dr.backend.arrays import to_host, working_dtype
from gpu_dr.ops.neighbours.local_weights import barycentre_weights
from gpu_dr.ops.products.combine_rows import combine_rows


def local_gram(points, indices):
    differences = points[indices] - points[: len(indices), None]
    return differences @ differences.transpose(0, 2, 1)


@pytest.mark.parametrize(("k", "reg"), [(1, 1e-3), (10, 1e-6), (37, 1e-3), (130, 1e-3)])
def test_weights_match_scikit_learn(engine, k, reg):
    rng = np.random.default_rng(k)
    points, indices = rng.normal(size=(200, 6)), rng.integers(0, 200, (3, k))
    indices[1] = 1  # every neighbour repeats the point
    found = barycentre_weights(engine.put(local_gram(points, indices)), reg)
    assert_allclose(to_host(found), barycenter_weights(points[:3], points, indices, reg), atol=1e-8)


def test_singular_matrices_without_regularisation_still_rebuild_the_point(engine):
    rng = np.random.default_rng(0)
    points, indices = rng.normal(size=(50, 2)), rng.integers(20, 50, (20, 9))
    indices[:, 1], indices[0] = indices[:, 0], 0
    weights = to_host(barycentre_weights(engine.put(local_gram(points, indices)), 0.0))
    assert_allclose(weights.sum(axis=1), 1)
    assert_allclose(np.einsum("ij,ijp->ip", weights, points[indices]), points[:20], atol=1e-8)


def test_a_matrix_that_rounding_made_indefinite(engine):
    gram = np.array([[[1, 1.001, 0], [1.001, 1, 0.2], [0, 0.2, 2]]])
    expected = np.linalg.solve(gram[0] + 4e-6 * np.eye(3), np.ones(3))
    found = barycentre_weights(engine.put(gram), 1e-6)
    assert_allclose(to_host(found)[0], expected / expected.sum(), rtol=1e-9)


@pytest.mark.parametrize("stored", [np.float32, np.float64, np.uint8])
@pytest.mark.parametrize(("m", "k", "p"), [(11, 10, 2101), (70, 3, 5)])
def test_combined_rows(engine, stored, m, k, p):
    rng = np.random.default_rng(0)
    rows = (200 * rng.random((13, p))).astype(stored)
    indices, weights = rng.integers(0, 13, (m, k)), rng.normal(size=(m, k))
    found = to_host(combine_rows(*map(engine.put, (rows, indices, weights))))
    assert found.dtype == working_dtype(stored)
    expected = np.einsum("ij,ijp->ip", weights, rows[indices])
    assert_allclose(found, expected, atol=4000 * np.finfo(found.dtype).eps)
