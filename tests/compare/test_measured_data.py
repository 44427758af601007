"""Comparisons of records with gaps, spurious vectors, lost frames and no time resolution."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter1d
from scipy.signal import lfilter

import gpu_dr as dr
from gpu_dr.data.metadata import Metadata
from gpu_dr.flow.spectra import main_frequencies

pytestmark = pytest.mark.filterwarnings("ignore::gpu_dr.errors.GpuDrWarning")


def wake(n=120):
    return np.array(dr.transient_wake(n))[:, :, ::2, ::3].copy()


@pytest.mark.parametrize("fill", ["interpolate", "gappy"])
def test_gaps_are_learned_from_the_training_set_and_never_scored(fill):
    x, random = wake(), np.random.default_rng(0)
    for frame, start in zip(x, random.integers(0, 15, len(x)), strict=True):
        frame[:, :, start : start + 9] = np.nan
    settings = {"fill": fill, "min_valid": 0.2}
    result = dr.compare(x, [4], ["pod"], **settings)
    whole, unseen = (dr.POD(4, **settings).fit(part) for part in (x, x[result.train]))
    assert result.rows[0]["held_out_error"] == pytest.approx(-unseen.score(x[result.test]), 1e-3)
    assert result.rows[0]["error"] == pytest.approx(-whole.score(x), 1e-3)


def test_lost_frames_and_spurious_vectors(tmp_path):
    x, random = wake(), np.random.default_rng(0)
    clean = dr.compare(np.delete(x, [3, 60], 0), [3], ["pod", "isomap"])
    x = np.where(random.random((120, 1, 15, 24)) < 0.01, 60, x).astype("f4")
    x[[3, 60]] = np.nan
    result = dr.compare(x, [3], ["pod", "isomap"], color=np.arange(120))
    assert not {3, 60} & {*result.train, *result.test} and result.train[-1] == 119
    for found, expected in zip(result.rows, clean.rows, strict=True):
        assert found["held_out_error"] == pytest.approx(expected["held_out_error"], rel=0.1)
    assert result.frequencies[1]["frequency_at_start"] == pytest.approx(
        clean.frequencies[1]["frequency_at_start"], 0.05
    )
    page = result.save(tmp_path / "report").read_text(encoding="utf-8")
    assert "2 snapshots are lost" in page and "median test" in page and "NaN," not in page


@pytest.mark.parametrize(("rank", "best", "largest"), [(4, 4, 10), (18, 20, 30)])
def test_by_default_the_sizes_go_on_until_the_error_levels_off(rank, best, largest):
    random = np.random.default_rng(0)
    x = random.standard_normal((300, rank)) @ random.standard_normal((rank, 900))
    result = dr.compare(x + 0.3 * random.standard_normal(x.shape), methods="pod")
    assert max(row["n_components"] for row in result.rows) == largest
    assert result.recommendation.startswith(f"Use POD with {best} ")


def test_the_headline_says_when_the_error_has_not_levelled_off():
    x = np.random.default_rng(0).standard_normal((200, 12))
    assert "not levelled off" in dr.compare(x, range(1, 6), "pod").recommendation.splitlines()[0]


@pytest.mark.parametrize("n", [100, 400, 4000])
def test_no_frequency_is_given_for_noise(n):
    white = np.random.default_rng(n).standard_normal((n, 200))
    for z in (white, lfilter([1], [1, -0.8], white, axis=0), gaussian_filter1d(white, 2, axis=0)):
        found = main_frequencies(z, Metadata(dt=1), 1, np.ones(n))
        assert np.mean([row["frequency"] is not None for row in found]) < 0.04
        assert all((row["frequency"] is None) == (row["strouhal"] is None) for row in found)
    tones = white + 2 * np.sin(2 * np.pi * 0.15 * np.arange(n))[:, None]
    found = [row["frequency"] or 0 for row in main_frequencies(tones, Metadata(dt=1), None, None)]
    assert np.mean(np.isclose(found, 0.15, atol=0.004)) > 0.95


def test_probes_avoid_edges_and_points_that_are_often_filled():
    x = wake()
    x[:, :, 0] *= 3 + np.sin(np.arange(120))[:, None, None]
    liveliest = dr.compare(x, [2], "pod").portrait.probes
    assert all(2 <= point // 24 < 13 and 2 <= point % 24 < 22 for point in liveliest)
    x.reshape(120, 2, -1)[::3, :, liveliest[0]] = np.nan
    assert liveliest[0] not in dr.compare(x, [2], "pod").portrait.probes
