"""A result depends on the frames and the settings, and on nothing else."""

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal

import gpu_dr as dr


def drawn(record, seed):
    """A recording of random length, size and depth."""
    rng = np.random.default_rng(seed)
    n_frames, *size = rng.integers((8, 40, 40), (40, 70, 70)).tolist()
    return record(n_frames, tuple(size), seed=seed, bits=(8, 12, 16)[seed % 3]).images


def cleaned(images, method, **settings):
    return np.asarray(dr.remove_background(images, method, dtype="f8", **settings))


def assert_same_to_rounding(found, expected, images):
    assert_allclose(found, expected, atol=2e-4 * float(images.max()), rtol=0)


@pytest.mark.parametrize("seed", range(3))
def test_budget_threads_and_files(record, method, seed, monkeypatch, tmp_path):
    images, rng = drawn(record, seed), np.random.default_rng(seed)
    expected = cleaned(images, method)
    cuts = np.sort(rng.choice(np.arange(1, len(images)), 3, replace=False))
    for number, part in enumerate(np.split(images, cuts)):
        compression = "zlib" if seed % 2 else None
        tifffile.imwrite(
            tmp_path / f"part{number}.tif", part, photometric="minisblack", compression=compression
        )
    monkeypatch.setenv("GPU_DR_THREADS", str((1, 3, 7)[seed]))
    budget = (2, 8, 24)[seed] * images.nbytes + 60 * images[0].size
    found = cleaned(dr.load(tmp_path, pairs="none"), method, memory_limit=budget)
    assert_same_to_rounding(found, expected, images)


@pytest.mark.parametrize("n_frames", [12, 40])  # few frames start from their neighbours' guess
def test_the_compiled_default_is_the_same_to_the_bit(record, n_frames, monkeypatch):
    images = record(n_frames, (2**20 // n_frames // 200 + 1, 200)).images
    expected = cleaned(images, "robust")
    monkeypatch.setenv("GPU_DR_THREADS", "3")
    assert_array_equal(cleaned(images, "robust", memory_limit=4e6), expected)


@pytest.mark.parametrize("seed", range(2))
def test_device(record, gpu, method, seed):
    images = drawn(record, seed)
    found = cleaned(images, method, device="cuda", memory_limit=(None, 1e6)[seed])
    expected = cleaned(images, method, device="cpu")
    if method == "robust":  # rounding may end the search of a rare pixel one step sooner
        assert_allclose(found, expected, atol=2e-3 * images.max(), rtol=0)
        assert np.std(found - expected) < 2e-5 * images.max()
    else:
        assert_same_to_rounding(found, expected, images)


@pytest.mark.parametrize("scale", [2.0**-66, 2.0**66])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_units(small, method, dtype, scale):
    images = small.images.astype(dtype)
    found = cleaned(images * dtype(scale), method) / scale
    assert_same_to_rounding(found, cleaned(images, method), images)


def test_memory_order(small, method):
    found = cleaned(np.asfortranarray(small.images.astype(">u2")), method)
    assert_same_to_rounding(found, cleaned(small.images, method), small.images)
