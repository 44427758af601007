import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpu_dr.backend.arrays import to_host, working_dtype
from gpu_dr.ops.products.convert import convert_and_centre


@pytest.mark.parametrize("stored", ["bool", "uint8", "int32", "float16", "float32"])
def test_strided_blocks_match_numpy(engine, stored):
    rng = np.random.default_rng(0)
    whole = (rng.random((19, 400)) * 200 * (rng.random((19, 400)) < 0.7)).astype(stored)
    whole.flags.writeable = False
    real = working_dtype(stored)
    for part in np.s_[::2, 3:303], np.s_[:, 1:10:3]:
        block = whole[part]
        reference, scale = (50 * rng.random((2, block.shape[1]))).astype(real)
        arguments = engine.put(whole)[part], engine.put(reference), engine.put(scale)
        found = convert_and_centre(*arguments, real)
        assert found.dtype == real and found.flags.c_contiguous
        assert_array_equal(to_host(found), (block.astype(real) - reference) * scale)


def test_a_large_offset_is_removed_before_rounding(engine):
    steps = np.arange(2100.0).reshape(700, 3) / 8
    out = engine.xp.empty(steps.shape, np.float32)
    reference = engine.put(np.full(3, 1e12))
    assert convert_and_centre(engine.put(steps + 1e12), reference, None, np.float32, out) is out
    assert_array_equal(to_host(out), steps)


def test_steps_can_be_left_out(engine):
    block = np.array([[1, np.nan], [3, np.inf]], np.float32)
    scale = engine.put(np.array([2.0, -1.0]))
    for given, factor in (None, 1), (scale, [2, -1]):
        found = convert_and_centre(engine.put(block)[::-1], None, given, np.float32)
        assert_array_equal(to_host(found), block[::-1] * factor)
