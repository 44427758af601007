import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from gpu_dr.backend.arrays import to_host
from gpu_dr.ops.distances.pairs import pair_squared_distances


def check(engine, queries, points, rtol):
    rows, columns = np.nonzero(np.arange(len(queries))[:, None] != np.arange(len(points)) - 1)
    found = pair_squared_distances(*map(engine.put, (queries, points, rows, columns)))
    assert found.dtype == np.float64
    assert_allclose(to_host(found), cdist(queries, points, "sqeuclidean")[rows, columns], rtol=rtol)


@pytest.mark.parametrize("p", [1, 77, 5003])
@pytest.mark.parametrize(("real", "rtol"), [(np.float32, 3e-7), (np.float64, 1e-13)])
def test_floats_with_a_large_offset(engine, real, rtol, p):
    points = np.random.default_rng(p).normal(1e4, size=(5, p)).astype(real)
    check(engine, points[:3], points, rtol)


@pytest.mark.parametrize("stored", [np.uint8, np.int16])
def test_integers_are_exact_from_end_to_end_of_their_range(engine, stored):
    limits = np.iinfo(stored)
    points = np.random.default_rng(0).integers(limits.min, limits.max, (3, 40_001), stored)
    points[0], points[2] = limits.min, limits.max
    check(engine, points[:2], points, 0)


@pytest.mark.parametrize("unit", [1e-24, 1e24])
def test_squares_beyond_the_range_of_float32(engine, unit):
    points = (unit * np.random.default_rng(0).normal(size=(4, 90))).astype(np.float32)
    check(engine, points, points, 3e-7)


def test_rows_longer_than_the_cache(engine, monkeypatch):
    monkeypatch.setattr("gpu_dr.ops.distances.pairs_cpu._BYTES_IN_CACHE", 2**15)
    points = np.random.default_rng(0).normal(size=(4, 8500)).astype(np.float32)
    check(engine, points, points, 3e-7)
