import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

import gpu_dr as dr
from gpu_dr.backend.arrays import is_on_gpu, to_host
from gpu_dr.datasets.particles import background_error

STATISTICS = {"min": np.nanmin, "mean": np.nanmean, "median": np.nanmedian}


def light_of(images, *arguments, **settings):
    return np.asarray(dr.Background(*arguments, **settings).fit(images).background())


def rms(difference):
    return np.sqrt(np.mean(np.square(difference, dtype=float)))


def test_every_method_cleans(small, method, device):
    clean = dr.remove_background(small.images, method, device=device)
    assert (clean.shape, clean.dtype) == (small.images.shape, np.uint8)
    before = background_error(small.images, small.ideal)
    assert background_error(clean, small.ideal) < (0.45 if method == "min" else 0.2) * before


@pytest.mark.parametrize("offset", [0, 60000])
def test_pod_is_the_truncated_svd_of_the_uncentred_frames(small, device, offset):
    images = small.images + np.uint16(offset)
    left, sizes, right = np.linalg.svd(images.reshape(30, -1).astype(float), full_matrices=False)
    expected = (left[:, :3] * sizes[:3]) @ right[:3]
    found = light_of(images, "pod", 3, device=device).reshape(30, -1)
    assert_allclose(found, expected, atol=0.01 + 5e-6 * offset)


@pytest.mark.parametrize("method", ["pod", "kpca", "isomap", "lle"])
def test_large_8_bit_recordings_take_a_shorter_way_to_the_same(small, monkeypatch, method):
    expected = light_of(small.images, method, 3)
    monkeypatch.setattr("gpu_dr.backend.tuning.WORTH_A_TWIN", 0)
    assert_allclose(light_of(small.images, method, 3), expected, atol=0.02)


@pytest.mark.parametrize("method", ["kpca", "isomap", "lle"])
def test_no_frame_decodes_from_itself(small, method):
    images = small.images.copy()
    images[:, 3, 4] = 20
    images[7, 3, 4] = 120
    assert light_of(images, method, 3)[7, 3, 4] == pytest.approx(20, abs=1)


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize("window", [None, 4, 9, 99])
@pytest.mark.parametrize("method", STATISTICS)
def test_baselines_match_numpy(small, device, method, window, gaps):
    images = small.images[:, :9]
    if gaps:
        images = images.astype(np.float32)
        images[::3, 2, 5:9] = np.nan
    length = min(window or 30, 30)
    each = STATISTICS[method](sliding_window_view(images, length, axis=0), axis=-1)
    expected = each[(np.arange(30) - length // 2).clip(0, 30 - length)]
    model = dr.Background(method, window=window, device=device, memory_limit=3e5).fit(images)
    assert_allclose(model.background(), expected, rtol=1e-6)
    order = [29, 3, 4, 3, 17, 15]
    assert_allclose(model.transform(dtype="f4")[order], (images - expected)[order], atol=1e-4)


def test_the_default_is_near_the_true_background_and_halves_the_error_of_pod(record):
    made = record(60, (192, 192), density=0.05)
    error = background_error(dr.remove_background(made.images), made.ideal)
    best_possible = np.rint(made.images - made.background).clip(0)
    assert error < 1.1 * background_error(best_possible, made.ideal)
    for count in range(1, 6):
        pod = dr.remove_background(made.images, "pod", count)
        assert error < 0.5 * background_error(pod, made.ideal)


@pytest.mark.parametrize("method", ["robust", "pod"])
@pytest.mark.parametrize("count", [1, 3])
def test_auto_finds_the_number_of_lamps(record, method, count):
    rng, ideal = np.random.default_rng(count), record(60, (64, 64)).ideal
    lamps = np.arange(64) * count // 64 == np.arange(count)[:, None]
    light = (rng.uniform(20, 90, (60, count)) @ lamps)[:, None]
    model = dr.Background(method).fit(ideal + light + rng.normal(size=ideal.shape))
    assert model.n_components_ == count
    assert model.reason_.startswith(f"{count} mode")


def test_slow_particles_are_not_taken_for_light(record):
    rng, wide = np.random.default_rng(0), record(1, (64, 200)).ideal[0]
    particles = np.stack([wide[:, n : n + 96] for n in range(90)])
    light = rng.uniform(20, 40, (90, 1, 1)) * np.linspace(1, 2, 96)
    assert rms(light_of(particles + light + rng.normal(size=particles.shape)) - light) < 0.7


@pytest.mark.parametrize("method", ["robust", "isomap"])
def test_a_repeated_frame_keeps_its_particles(small, method):
    order = [*range(8), 7, 7, *range(8, 30)]
    expected = light_of(small.images, method)[order]
    assert_allclose(light_of(small.images[order], method), expected, atol=0.5)


@pytest.mark.parametrize("reach", [1, 8])
def test_a_thin_reflection_that_shakes_is_no_particle(record, reach):
    rng, ideal = np.random.default_rng(0), record(100, (40, 96)).ideal
    centres = 48 + reach * np.sin(rng.uniform(0, 7, (100, 1, 1)))
    light = 20 + 120 * np.exp(-(((np.arange(96) - centres) / 2) ** 2))
    assert rms(light_of(ideal + light + rng.normal(size=ideal.shape)) - light) < 2


def test_saturation_does_not_bias_the_fit(record, device):
    rng, ideal = np.random.default_rng(0), record(60, (40, 48)).ideal
    light = rng.uniform(0.4, 1.4, (60, 1, 1)) * np.linspace(30, 240, 48)
    images = np.rint(light + ideal + rng.normal(size=ideal.shape)).clip(0, 255).astype(np.uint8)
    error = light_of(images, device=device) - np.minimum(light, 255)
    assert (images[..., -6:] == 255).mean() > 0.25
    assert abs(error[..., -6:].mean()) < 0.3
    assert rms(error[..., -6:]) < 0.8


@pytest.mark.parametrize("method", ["robust", "pod", "lle", "median"])
def test_each_laser_has_its_own_background(record, device, method):
    pairs = record(12, (24, 32), pairs=True).images
    apart = [dr.remove_background(pairs[:, side], method, device=device) for side in (0, 1)]
    expected = np.stack(apart, axis=1)
    assert_array_equal(dr.remove_background(pairs, method, pairs=True, device=device), expected)
    in_turn = dr.remove_background(pairs.reshape(24, 24, 32), method, pairs=True, device=device)
    order = [9, 0, 1, 2, 23, 14, 3]
    assert_array_equal(in_turn[order], expected.reshape(24, 24, 32)[order])


@pytest.mark.parametrize("dtype", ["u1", "i2", "u2", "u4", "i8", "f2", "f4", "f8"])
def test_frames_keep_their_type_and_never_wrap(small, dtype):
    images = small.images.astype(dtype)
    model = dr.Background().fit(images)
    clean, exact = np.asarray(model.transform()), images - np.asarray(model.background())
    assert clean.dtype == dtype
    assert exact.min() < -1
    assert_allclose(clean, exact.clip(0) if dtype[0] == "u" else exact, atol=0.501)


@pytest.mark.filterwarnings("ignore::gpu_dr.GpuDrWarning")
def test_masked_pixels_spoil_no_others(small, method, device):
    images = small.images.astype(np.float32)
    images[:, :3, :4] = images[6, 9, 9] = np.nan
    if method == "robust" or method in STATISTICS:  # the others refuse it by name
        images[5, 20, 20] = np.inf
    clean = np.asarray(dr.remove_background(images, method, device=device))
    valid = np.isfinite(images)
    assert_array_equal(np.isfinite(clean), valid)
    whole = np.asarray(dr.remove_background(small.images, method, dtype="f4"))
    assert rms((clean - small.ideal)[valid]) < 1.1 * rms(whole - small.ideal)


@pytest.mark.parametrize("level", [0, 40])
def test_blank_frames_come_out_black(level):
    for method in ("robust", "pod", "median"):
        assert_array_equal(dr.remove_background(np.full((9, 5, 6), level, np.uint8), method), 0)


@pytest.mark.parametrize("shape", [(3, 1, 1), (3, 1, 40), (4, 33, 2), (7, 16, 16)])
def test_the_smallest_recordings(method, shape):
    images = np.random.default_rng(0).normal(100, 1, shape)
    assert np.abs(dr.remove_background(images, method)).max() < 10


def test_frames_on_the_gpu_stay_there(small, gpu, method):
    block = dr.remove_background(gpu.asarray(small.images), method).read(slice(3, 6))
    assert is_on_gpu(block)
    expected = dr.remove_background(small.images, method, device="cpu").read(slice(3, 6))
    assert_allclose(to_host(block).astype(int), expected, atol=1)
