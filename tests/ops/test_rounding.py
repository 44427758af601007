"""Rounding bounds, and the neighbours that rest on them, hold for any order of summation.

The simulated GPU keeps one running sum for each product. Where all terms have one size, the errors
of such a sum do not cancel.
"""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import gpu_dr as dr
from gpu_dr.backend.arrays import to_host
from gpu_dr.backend.device import select_device
from gpu_dr.io.arrays import as_stack
from gpu_dr.ops.distances.snapshots import squared_distances_between
from gpu_dr.ops.neighbours import candidates
from gpu_dr.ops.neighbours.search import nearest_neighbours
from gpu_dr.ops.products.short_sums import LONGEST_SUM, inner_products
from gpu_dr.ops.snapshots.view import Snapshots

EPS = np.finfo(np.float32).eps


def two_levels(n, p, seed=0):
    """Light that is on or off, with a gain for each frame."""
    random = np.random.default_rng(seed)
    return ((random.random((n, p)) < 0.4) * random.uniform(1, 1.3, (n, 1))).astype(np.float32)


def near_ties(n, p, seed=0):
    """Three patterns, each at many gains and with a few points flipped: crowded neighbours."""
    random = np.random.default_rng(seed)
    signs = random.choice([-1.0, 1.0], (3, p))[np.arange(n) % 3]
    for row in signs:
        row[random.choice(p, p // 40, replace=False)] *= -1
    return (signs * (1.1 + 1e-4 * random.standard_normal((n, 1)))).astype(np.float32)


def prepared(x, device, memory_limit=None):
    return Snapshots(as_stack(x), select_device(device, memory_limit))


def beside_points(x, points):
    return Snapshots.in_space(as_stack(x), points.device, points.space, points.dtype, None)


@pytest.mark.parametrize("length", [5, LONGEST_SUM, 2 * LONGEST_SUM, 9 * LONGEST_SUM + 1])
@pytest.mark.parametrize("shapes", [[(3,), (4,)], [(2, 1), (2, 1)], [(1030,), (1025,)]])
def test_the_error_of_a_product_does_not_grow_with_its_length(device, shapes, length):
    length = min(length, 10**7 // shapes[0][0] ** 2 + 1100)
    put = select_device(device).put
    left, right = (np.full((*shape, length), 1.1, np.float32) for shape in shapes)
    found = to_host(inner_products(put(left), put(right)))
    assert found.shape == (*shapes[0], shapes[1][-1])
    assert_allclose(found, length * float(left.flat[0]) ** 2, rtol=LONGEST_SUM * EPS / 8)


@pytest.mark.parametrize(
    ("n", "p", "memory_limit"), [(30, 20_000, None), (800, 2100, None), (800, 600, 6e6)]
)
def test_distances_from_products_stay_within_their_bound(device, n, p, memory_limit):
    x = two_levels(n, p)
    points = prepared(x, device, memory_limit)
    gram, some = to_host(points.gram()).astype(float), slice(0, 10)
    norms, exact = points.norms[some, None] + points.norms, cdist(x[some], x, "sqeuclidean")
    assert (np.abs(norms - 2 * gram[some] - exact) <= points.rounding.worst * norms).all()
    assert points.rounding.worst < 1.1 * LONGEST_SUM * EPS

    points = prepared(x, device, memory_limit)
    found = to_host(squared_distances_between(beside_points(x[some], points), points))
    assert (np.abs(found - exact) <= points.rounding.worst * norms).all()


def test_exact_products_of_bytes_leave_little_in_doubt(gpu):
    points = prepared(np.random.default_rng(0).integers(0, 256, (20, 5000), np.uint8), "cuda")
    points.gram()
    assert points.rounding.worst < 10 * EPS


def assert_nearest(found, queries, points, k, among_themselves):
    exact = cdist(queries, points, "sqeuclidean")
    if among_themselves:
        np.fill_diagonal(exact, np.inf)
    squared, indices = found
    chosen, best = np.sort(np.take_along_axis(exact, indices, 1)), np.sort(exact)[:, :k]
    assert_allclose(chosen, best, rtol=20 * EPS)  # the rounding of a distance itself
    assert_allclose(np.sort(squared), best, rtol=2e-3)


@pytest.mark.parametrize("search", ["products", "projections"])
@pytest.mark.parametrize(("n", "p"), [(150, 4260), (900, 1000)])
def test_crowded_neighbours_are_exact(device, search, n, p):
    x, further = np.split(near_ties(n + 20, p), [n])
    points = prepared(x, device)
    if search == "projections":
        points.kept(candidates.SearchNotes).search = candidates._best_projections(points, 5, np.inf)
    assert_nearest(nearest_neighbours(points, 5), x, x, 5, True)
    points.release_gram()
    found = nearest_neighbours(points, 5, beside_points(further, points))
    assert_nearest(found, further, x, 5, False)


def test_both_devices_give_one_graph(gpu):
    x = near_ties(150, 4260, seed=1).astype(np.float64) + two_levels(150, 4260) / 50
    found = [dr.ops.knn(x.astype(np.float32), 5, device=name)[1] for name in ("cpu", "cuda")]
    assert_array_equal(*found)
