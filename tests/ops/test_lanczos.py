import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from gpu_dr.backend.device import Device
from gpu_dr.ops.eigen.lanczos import largest_with_arpack

HOST = Device("cpu", 10**8)


@pytest.mark.parametrize("scale", [1e-20, -1, 1e20])
def test_a_chain_has_its_closed_form(scale):
    n = 80
    chain = sparse.diags_array([scale, scale], offsets=[-1, 1], shape=(n, n), dtype=float).tocsr()
    expected = 2 * abs(scale) * np.cos(np.pi * np.arange(1, 4) / (n + 1))
    assert_allclose(largest_with_arpack(chain, 3, HOST).values, expected, rtol=1e-10)


def test_a_repeated_value_is_never_given_too_seldom():
    values = np.concatenate([[5.0, 5, 5, 4, 3, 2.5], np.linspace(0, 1, 200)])
    for k in range(2, 6):
        pairs = largest_with_arpack(sparse.diags_array(values).tocsr(), k, HOST)
        assert pairs is None or np.allclose(pairs.values, values[:k])


def test_a_matrix_of_zeros_is_left_to_the_block_solver():
    assert largest_with_arpack(sparse.csr_array((50, 50)), 2, HOST) is None
