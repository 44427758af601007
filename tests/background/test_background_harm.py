"""The default must never do worse than the minimum image."""

import numpy as np
import pytest

import gpu_dr as dr
from bench.suites.background_accuracy import drifting
from gpu_dr.errors import OutputError

Y, X = np.mgrid[:48, :96]


@pytest.mark.parametrize(
    ("n", "speed"), [(10, 0.1), (30, 0.03), (30, 0.1), (100, 0.05), (200, 0.3), (20, 5)]
)
def test_slow_particles_keep_their_light(n, speed):
    light, frames = drifting(n, speed, np.random.default_rng(n))
    frames, bright = frames.astype("u2"), light > 300
    kept = np.asarray(dr.remove_background(frames, device="cpu"))[bright].mean()
    assert kept > 0.85 * (frames - frames.min(0))[bright].mean()


@pytest.mark.parametrize("kind", ["pitching", "oblique", "flickering"])
def test_a_reflection_goes_and_the_slow_particles_stay(kind):
    rng, time = np.random.default_rng(1), np.arange(80)[:, None, None]
    light, frames = drifting(80, 0.15, rng)
    reflection = (
        2500
        * {
            "pitching": np.exp(-((Y - 4 - 0.15 * time) ** 2) / 10),
            "oblique": np.exp(-((X + 0.3 * Y - 30 - 0.05 * time) ** 2) / 3),
            "flickering": np.exp(-((Y - 8) ** 2) / 20)
            * rng.random(X.shape)
            * rng.random(time.shape),
        }[kind]
    )
    clean = np.asarray(dr.remove_background((frames + reflection).astype("u2"), device="cpu"))
    away = (light > 300) & (reflection.max(0) < 1)
    assert clean[away].mean() > 0.85 * light[away].mean()
    assert clean[(light < 5) & (reflection > 500)].mean() < 80


def test_the_gpu_keeps_slow_particles_alike(gpu):
    frames = drifting(16, 0.1, np.random.default_rng(0))[1][:, :20, :30]
    frames += 900 * np.exp(-((Y - 4 - 0.2 * np.arange(16)[:, None, None]) ** 2) / 10)[:, :20, :30]
    on_cpu, on_gpu = (
        np.asarray(dr.remove_background(frames, n_components=3, device=d)) for d in ("cpu", "cuda")
    )
    assert np.median(np.abs(on_gpu - on_cpu)) < 0.01


@pytest.mark.parametrize("wild", [9.99e9, -9999.0, 3e38])
@pytest.mark.parametrize("method", ["robust", "pod", "min", "mean"])
@pytest.mark.parametrize("on_disk", [False, True])
def test_one_wild_pixel_spoils_no_other_frame(small, tmp_path, method, wild, on_disk):
    frames = np.asarray(small.images).astype("f4")
    expected = np.asarray(dr.remove_background(frames, method, device="cpu"))
    frames[0, 20, 20] = wild
    np.save(tmp_path / "frames.npy", frames)
    given = dr.load(tmp_path / "frames.npy") if on_disk else frames
    found = np.asarray(dr.remove_background(given, method, device="cpu")[1:])
    assert np.abs(found - expected[1:]).mean() < 0.05
    assert np.abs(found - expected[1:]).max() < 60


def test_overwriting_never_mixes_two_runs(small, tmp_path):
    dr.remove_background(small.images).save(tmp_path / "out")
    with pytest.raises(OutputError, match="would mix"):
        dr.remove_background(small.images[:10]).save(tmp_path / "out", overwrite=True)
    np.testing.assert_array_equal(dr.load(tmp_path / "out"), dr.remove_background(small.images))
