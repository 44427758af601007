import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpu_dr.background.mode_sums import store_on_gpu


@pytest.mark.parametrize("has_images", [True, False])
@pytest.mark.parametrize("stored", [np.uint8, np.float32])
@pytest.mark.parametrize("p", [300, 77])
def test_light_is_clipped_subtracted_and_rounded(thread_order, gpu, stored, has_images, p):
    random = np.random.default_rng(0)
    images = random.integers(0, 256, (11, p), np.uint8)
    strengths = random.integers(-3, 9, (11, 3)).astype(np.float32) / 4  # so that sums are exact
    modes = random.integers(0, 120, (3, p)).astype(np.float32)
    modes[1, 7] = np.nan
    light = (strengths @ modes).clip(-20, 300)
    expected, limits = images - light if has_images else light, None
    if stored == np.uint8:
        expected, limits = np.rint(np.nan_to_num(expected).clip(0, 255)), np.float32([0, 255])
    out = gpu.empty(images.shape, stored)
    rows = gpu.asarray(images) if has_images else None
    store_on_gpu(out, rows, *map(gpu.asarray, (strengths, modes)), np.float32([-20, 300]), limits)
    assert_array_equal(out.get(), expected)
