import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpu_dr.ops.products.byte_products import byte_products


@pytest.mark.parametrize(("m", "n", "p"), [(1, 1, 1), (15, 16, 33), (37, 5, 1000)])
def test_products_of_strided_rows_are_exact(gpu, m, n, p):
    frames = np.random.default_rng(p).integers(0, 256, (m + n + 1, p + 3), np.uint8)
    reference, on_gpu = frames[-1, 3:].astype(np.float32), gpu.asarray(frames)[:-1, 3:]
    centred = frames[:-1, 3:].astype(np.int64) - frames[-1, 3:]
    found = byte_products(on_gpu[:m], on_gpu[m:], reference)
    assert_array_equal(found.get(), centred[:m] @ centred[m:].T)


def test_long_black_and_white_frames_do_not_overflow(gpu):
    p = 140_001
    frames = gpu.asarray(np.repeat(np.uint8([[0], [255]]), p, axis=1))
    found = byte_products(frames, frames, np.ones(p))
    assert_array_equal(found.get(), p * np.outer([-1, 254], [-1, 254]))
