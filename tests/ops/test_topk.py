import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpu_dr.backend.arrays import to_host
from gpu_dr.errors import InputError
from gpu_dr.ops.neighbours.topk import smallest_k


def awkward_rows(n):
    """Whole numbers, so that every engine's scores are exact."""
    rng, ramp = np.random.default_rng(n), np.arange(n)
    gaps = rng.choice([np.inf, np.nan, -np.inf, 3.0], n, p=[0.5, 0.49, 0.005, 0.005])
    rows = rng.permutation(n), ramp, -ramp, abs(ramp - n // 2), rng.integers(0, 4, n), 0 * ramp
    return np.array([*rows, gaps])


def check(found, scores, k, exclude):
    for values, indices, row, skipped in zip(*map(to_host, found), scores, exclude, strict=True):
        ranked = sorted(
            (np.inf if np.isnan(s) else s, j) for j, s in enumerate(row) if j != skipped
        )
        assert list(zip(values, indices, strict=True)) == ranked[:k]


@pytest.mark.parametrize(
    ("n", "k"), [(1, 1), (9, 9), (700, 1), (1301, 10), (333, 32), (900, 200), (1030, 1026)]
)
def test_rows_in_any_order_with_ties_and_gaps(engine, n, k):
    rows = awkward_rows(n)
    found = smallest_k(engine.put(rows, np.float32), k)
    assert (found[0].dtype, found[1].dtype) == (np.float32, np.int64)
    check(found, rows, k, [-1] * len(rows))


@pytest.mark.parametrize(("n", "k"), [(11, 10), (523, 7), (200, 31)])
def test_offsets_factor_and_exclusion(engine, n, k):
    rows = awkward_rows(n)
    offsets = 2.0**40 + np.random.default_rng(1).integers(0, 3, n)  # beyond float32
    scores = offsets - 2 * rows
    exclude = np.nanargmin(scores, axis=1)
    exclude[1] = -1
    matrix = engine.put(rows, np.float32)
    check(smallest_k(matrix, k, engine.put(offsets), -2.0, engine.put(exclude)), scores, k, exclude)
    assert_array_equal(to_host(matrix), rows)


def test_distinct_scores(engine):
    rows = np.random.default_rng(2).normal(size=(9, 410)).astype(np.float32)
    check(smallest_k(engine.put(rows), 12), rows, 12, [-1] * 9)


def test_too_many_are_refused():
    with pytest.raises(InputError, match="5 of 4"):
        smallest_k(np.zeros((2, 4)), 5)
    with pytest.raises(InputError, match="leave one out"):
        smallest_k(np.zeros((2, 4)), 4, exclude=np.array([-1, 2]))
