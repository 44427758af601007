import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpu_dr as dr
from gpu_dr.backend import twins
from gpu_dr.background import robust
from gpu_dr.data.source import ComputedSource
from gpu_dr.data.stack import Stack
from gpu_dr.datasets.particles import background_error


@pytest.fixture(scope="module")
def drifting(record):
    """A thin reflection that wanders across the whole frame, and the particles."""
    rng, ideal = np.random.default_rng(0), record(1100, (12, 120)).ideal
    centres = np.linspace(10, 110, 1100)[:, None, None]
    light = 20 + 120 * np.exp(-(((np.arange(120) - centres) / 3) ** 2))
    return np.rint(ideal + light + rng.normal(size=ideal.shape)).astype(np.uint16), ideal


def counting(images, counts):
    def read(frames):
        counts.append(len(frames))
        return images[frames]

    return read


def test_drifting_light_is_followed(drifting):
    images, ideal = drifting
    model = dr.Background().fit(images)
    assert "stretch of up to 512" in model.reason_
    followed = background_error(np.asarray(model.transform(images)), ideal)
    assert followed < 2.5
    assert background_error(np.asarray(model.transform(images.copy())), ideal) > 1.5 * followed


@pytest.mark.parametrize("method", ["robust", "pod", "isomap"])
def test_each_stretch_is_cleaned_like_a_recording_of_its_own(small, device, method):
    clean = dr.remove_background(small.images, method, window=12, device=device)
    parts = [
        dr.remove_background(part, method, device=device) for part in np.split(small.images, 3)
    ]
    expected, order = np.concatenate(parts), [29, 0, 15, 9, 10]
    assert_array_equal(clean, expected)
    assert_array_equal(clean[order], expected[order])


def test_a_memory_map_is_known_again(small, tmp_path):
    np.save(tmp_path / "images.npy", small.images)
    images = np.load(tmp_path / "images.npy", mmap_mode="r")
    model = dr.Background(window=12).fit(images)
    assert_array_equal(model.transform(images), model.transform())


def test_stretches_can_be_pickled_and_cleaned_again(small):
    once = dr.remove_background(small.images, window=12)
    twice = dr.remove_background(pickle.loads(pickle.dumps(once)), window=8)
    assert_array_equal(twice, dr.remove_background(np.asarray(once), window=8))


def test_a_process_that_is_sent_the_result_often_fits_each_stretch_once(small, monkeypatch):
    sent, fit, fitted = (
        pickle.dumps(dr.remove_background(small.images, window=15)),
        robust.fit_robust,
        [],
    )
    monkeypatch.setattr(robust, "fit_robust", lambda *given: fitted.append(1) or fit(*given))
    for frame in range(12, 18):
        pickle.loads(sent)[frame]
    assert len(fitted) == 2


@pytest.mark.parametrize(("method", "window"), [("robust", 65), ("pod", 65), ("mean", None)])
def test_reads_grow_with_the_frames_and_memory_does_not(monkeypatch, method, window):
    monkeypatch.setenv("GPU_DR_THREADS", "1")
    monkeypatch.setattr(twins, "twin", lambda *_, **__: None)  # loading numba would count
    images, peaks = np.random.default_rng(0).normal(90, 1, (520, 24, 24)), []
    for n_frames in (8, 130, 520):  # the first loads the code
        counts = []
        stack = Stack(ComputedSource(counting(images, counts), (n_frames, 24, 24), float))
        tracemalloc.start()
        clean = dr.remove_background(stack, method, window=window, memory_limit=6e6)
        assert sum(len(block) for _, block in clean.blocks(2**16)) == n_frames
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert sum(counts) <= 2 * n_frames + 128 + 3 * (
            1 + n_frames // 65
        )  # and a glance a stretch
    assert peaks[2] < 1.2 * peaks[1]


def test_a_sliding_window_larger_than_the_budget(record, tmp_path):
    images = record(60, (128, 128), bits=16).images
    np.save(tmp_path / "images.npy", images)
    stack = dr.load(tmp_path / "images.npy")
    clean = dr.remove_background(stack, "median", window=59, memory_limit=1e6)
    tracemalloc.start()
    frame = clean[29]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e6 < images.nbytes
    assert_array_equal(frame, (images[29] - np.median(images[:59], axis=0)).clip(0))
