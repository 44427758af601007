import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpu_dr.backend.device import select_device
from gpu_dr.io.stack import as_stack
from gpu_dr.ops.byte_gram import byte_gram


@pytest.mark.parametrize("shape", [(1, 1), (4, 2048), (7, 40_001), (30, 4100)])
@pytest.mark.parametrize("memory_limit", [None, 1e6])
def test_every_product_is_exact(shape, memory_limit):
    rows = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    rows[0] = 255  # the longest row's sum passes 2**31
    found = byte_gram(as_stack(rows), select_device("cpu", memory_limit))
    assert_array_equal(found, rows.astype(np.int64) @ rows.T)
