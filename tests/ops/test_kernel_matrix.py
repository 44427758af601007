import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from gpu_dr.backend.arrays import to_host
from gpu_dr.ops.distances.kernel_matrix import distances_to_kernel, gram_to_squared_distances

pytestmark = pytest.mark.parametrize("real", [np.float32, np.float64])


def test_distances_match_scipy_and_are_never_negative(engine, real):
    b = np.random.default_rng(0).normal(size=(301, 5))
    a = b[:43]
    gram = engine.put(a @ b.T, real)
    norms = (engine.put((x * x).sum(axis=1)) for x in (a, b))
    assert gram_to_squared_distances(gram, *norms) is gram
    assert_allclose(to_host(gram), cdist(a, b, "sqeuclidean"), atol=64 * np.finfo(real).eps)
    assert to_host(gram).min() == 0


def test_the_kernel_is_right_to_rounding_over_the_whole_range(engine, real):
    limits = np.finfo(real)
    squared = np.append(np.geomspace(1e-12, 5000, 5000), [0, 1e30, np.inf, np.nan]).astype(real)
    matrix = engine.put(squared.reshape(-1, 36).copy())
    assert distances_to_kernel(matrix, 0.25) is matrix
    expected = np.exp(-0.25 * squared.astype(float))
    assert_allclose(to_host(matrix).ravel(), expected, rtol=3 * limits.eps, atol=2 * limits.tiny)
    assert to_host(matrix).ravel()[5000] == 1


def test_a_view_is_changed_in_place_and_nothing_around_it(engine, real):
    whole = engine.xp.zeros((6, 9), real)
    distances_to_kernel(whole[:, 2:5], 1.0)
    gram_to_squared_distances(whole[:, 7:], engine.xp.ones(6), engine.xp.ones(2))
    assert_array_equal(to_host(whole), np.tile([0, 0, 1, 1, 1, 0, 0, 2, 2], (6, 1)))
