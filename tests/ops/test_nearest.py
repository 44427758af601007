import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from gpu_dr.backend.device import select_device
from gpu_dr.errors import InputError
from gpu_dr.ops.neighbours import nearest
from gpu_dr.ops.neighbours.nearest import PointIndex

ON_CPU = pytest.mark.parametrize("engine", ["library", "twin"], indirect=True)


def assert_nearest(index, points, queries, k):
    squared, indices = index.nearest(queries, k)
    expected = cdist(queries, points, "sqeuclidean")
    assert_allclose(squared, np.sort(expected)[:, :k], rtol=1e-12, atol=1e-13)
    assert_allclose(np.take_along_axis(expected, indices, 1), squared, rtol=1e-12, atol=1e-13)
    assert (np.diff(np.sort(indices)) > 0).all()


@ON_CPU
@pytest.mark.parametrize("on_a_grid", [False, True])
@pytest.mark.parametrize(
    ("n", "d", "k"), [(1, 1, 1), (32, 2, 32), (33, 3, 33), (129, 9, 5), (700, 3, 1), (700, 4, 300)]
)
def test_the_tree_finds_the_nearest(engine, n, d, k, on_a_grid):
    random = np.random.default_rng(n)
    points = random.integers(3, size=(n, d)) * 1.0 if on_a_grid else random.random((n, d))
    index = PointIndex(points.astype(np.float32), engine)
    points = points.astype(np.float32)
    assert_nearest(index, points, points, k)
    assert_nearest(index, points, 3 * random.standard_normal((40, d)), k)


@ON_CPU
def test_coordinates_that_are_not_finite_are_refused(engine):
    with pytest.raises(InputError, match="NaN"):
        PointIndex(np.eye(3), engine).nearest(np.array([[0, np.nan, 0]]), 1)


def test_blocks_of_products_share_their_transfers(simulated, monkeypatch):
    points = np.random.default_rng(0).random((50, 12))
    monkeypatch.setattr(nearest, "block_bytes", lambda _: 10 * points[:, 0].nbytes)
    index = PointIndex(points, select_device("cuda"))
    simulated.counts.clear()
    assert_nearest(index, points, points, 4)
    assert simulated.launched["smallest_k"] == 5
    assert (simulated.counts["uploads"], simulated.counts["waits"]) == (2, 2)
