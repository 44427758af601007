from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpu_dr.backend import tuning
from gpu_dr.backend.arrays import to_host
from gpu_dr.backend.device import select_device
from gpu_dr.background import mode_sums
from gpu_dr.background.mode_sums import mode_strengths, store_less_modes

PIXELS = 2048 + 37
UNBOUNDED = (-np.inf, np.inf)


@pytest.fixture(params=["library", "compiled", pytest.param("cuda", marks=pytest.mark.cuda)])
def put(request, monkeypatch):
    if request.param == "cuda":
        request.getfixturevalue("gpu")
        return select_device("cuda").put
    monkeypatch.setattr(tuning, "ON_CPU", replace(tuning.ON_CPU, image_pixels=1000))
    if request.param == "compiled":
        monkeypatch.setattr(mode_sums, "_PIXELS_WORTH_COMPILING", 0)
    return np.asarray


def operands(n_modes):
    rng = np.random.default_rng(n_modes)
    images = rng.integers(0, 256, (5, PIXELS), np.uint8)
    return images, rng.normal(0, 90, (5, n_modes)), rng.normal(size=(n_modes, PIXELS)).astype("f4")


@pytest.mark.parametrize("n_modes", [1, 4, 7])
def test_strengths(put, n_modes):
    images, _, modes = operands(n_modes)
    found = to_host(mode_strengths(put(images), put(modes)))
    assert_allclose(found, images.astype(float) @ modes.T, atol=0.05)


@pytest.mark.parametrize("n_modes", [1, 4, 7])
def test_images_less_bounded_light_round_and_stop_at_the_ends(put, n_modes):
    images, strengths, modes = operands(n_modes)
    out = put(np.full((5, 2 * PIXELS), 7, np.uint8))
    store_less_modes(out[:, PIXELS:], *map(put, (images, strengths, modes)), (-50, 200))
    expected = (images - (strengths @ modes).clip(-50, 200)).clip(0, 255)
    assert_allclose(to_host(out)[:, PIXELS:], expected, atol=0.501)
    assert_array_equal(to_host(out)[:, :PIXELS], 7)


def test_the_light_alone_keeps_its_sign_as_floats(put):
    _, strengths, modes = operands(6)
    out = put(np.empty((5, PIXELS), np.float32))
    store_less_modes(out, None, put(strengths), put(modes), UNBOUNDED)
    assert_allclose(to_host(out), strengths @ modes, atol=1e-3)


@pytest.mark.parametrize("dtype", [np.int16, np.uint32, np.int64])
def test_no_value_wraps_around(put, dtype):
    images = np.array([[np.nan, np.inf, -np.inf, 1e30, -1e30, 3.4]], np.float32)
    out, limits = put(np.empty(images.shape, dtype)), np.iinfo(dtype)
    nothing = np.zeros((1, 1)), np.zeros((1, 6), np.float32)
    store_less_modes(out, put(images), *map(put, nothing), UNBOUNDED)
    assert_allclose(to_host(out)[0], [0, *[limits.max, limits.min] * 2, 3], rtol=1e-6)
