import math

import numpy as np
import pytest

from gpu_dr.ops.products.thin_products_cpu import times_transposed


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("k, m, p", [(1, 1, 1), (3, 7, 33), (8, 12, 1024), (13, 20, 16_385)])
def test_edges_and_long_sums_are_right_to_a_few_roundings(k, m, p, dtype):
    random = np.random.default_rng(p)
    vectors, rows = (random.uniform(1, 2, (count, p)).astype(dtype) for count in (k, m))
    out = np.full((k, m), np.nan, dtype)
    times_transposed(vectors, rows, out)
    exact = [[math.fsum(vector.astype(float) * row) for row in rows] for vector in vectors]
    np.testing.assert_allclose(out, exact, rtol=4 * np.finfo(dtype).eps)
