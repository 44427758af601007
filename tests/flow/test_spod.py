import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter, welch

import gpu_dr as dr
from tests.flow.records import DT, overlaps, record, waves


@pytest.mark.parametrize("shape", [(2, 6, 8), (3,)])
@pytest.mark.parametrize(
    ("window", "size", "overlap"),
    [("hamming", 32, 0.5), (("tukey", 0.3), 25, 0.2), ("hann", 16, 0)],
)
def test_eigenvalues_sum_to_welchs_spectra(window, size, overlap, shape, device):
    x = waves(shape=shape, noise=0.3).astype("f4")
    spod = dr.SPOD(2, size, overlap, window, device=device).fit(record(x))
    rows = (x - x.mean(axis=0, dtype=float)).reshape(len(x), -1)
    f, density = welch(rows, 1 / DT, window, size, int(overlap * size), detrend=False, axis=0)
    assert_allclose(spod.frequencies_, f)
    assert_allclose(spod.eigenvalues_.sum(axis=1), density.sum(axis=1), rtol=1e-4)


def test_modes_are_pyspods(tmp_path):
    peer = pytest.importorskip("pyspod.spod.standard").Standard
    x = waves(400, (6, 8), noise=0.5)
    settings = {"time_step": DT, "n_space_dims": 2, "n_variables": 1, "n_dft": 32, "overlap": 50}
    settings |= {"mean_type": "longtime", "n_modes_save": 2, "savedir": str(tmp_path)}
    theirs = peer(settings).fit([x[..., None]])
    ours = dr.SPOD(2, 32, window=np.hamming(32)).fit(record(x))
    ratios = ours.eigenvalues_[1:-1, :2] / theirs.eigs[1:-1, :2].real
    assert_allclose(ratios, ratios.mean(), rtol=1e-6)
    for line in (2, 5, 9):
        expected = np.moveaxis(theirs.get_modes_at_freq(line), -1, 0)
        assert_allclose(overlaps(ours.modes_[line], expected), 1, atol=1e-6)


def test_modes_are_orthonormal_under_the_weights_of_a_stretched_grid():
    y = np.geomspace(1, 30, 6)
    spod = dr.SPOD(3, 32).fit(record(waves(noise=0.3), x=np.arange(8), y=y))
    modes = (spod.modes_[2] * np.sqrt(np.gradient(y) / np.gradient(y).mean())[:, None]).reshape(
        3, -1
    )
    assert_allclose(modes @ modes.conj().T, np.eye(3), atol=1e-8)


@pytest.mark.parametrize("n", [96, 103])
def test_all_modes_give_the_record_back_and_a_band_its_wave(n, device):
    x = waves(n, (4,), noise=0.1)
    spod = dr.SPOD(4, 32, device=device).fit(record(x))
    assert_allclose(spod.reconstruct(), x, atol=1e-7)
    slow = waves(n, (4,), lines=[(62.5, 0)], noise=0)
    assert np.std(np.asarray(spod.reconstruct((20, 100), [1]))[8:-8] - slow[8:-8]) < 0.07


def test_the_bounds_hold_the_true_spectrum_as_often_as_they_say():
    noise = np.random.default_rng(0).standard_normal((8000, 1))
    spod = dr.SPOD(1, 512, confidence=0.9).fit(record(lfilter([1], [1, -0.7], noise, axis=0)))
    true = 2 * DT / abs(1 - 0.7 * np.exp(-2j * np.pi * spod.frequencies_ * DT)) ** 2
    lower, upper = spod.confidence_[:, 0].T
    assert 0.84 < np.mean((lower < true) & (true < upper)) < 0.96


def test_modes_beyond_the_budget_are_computed_when_asked_for(tmp_path):
    stack = record(waves(256, (2, 40, 50), noise=0.3))
    whole, lazy = (dr.SPOD(6, 64, memory_limit=limit).fit(stack) for limit in (None, 30e6))
    assert "on demand" in lazy.route_ and lazy.modes_.shape == whole.modes_.shape
    assert_allclose(lazy.modes_[4], whole.modes_[4], atol=1e-9)
    lazy.save(tmp_path / "spod.h5")
    assert_allclose(dr.load_model(tmp_path / "spod.h5").modes_[7], whole.modes_[7], atol=1e-9)


def test_no_block_reaches_across_a_join_or_a_long_gap():
    a, b = waves(80, seed=1), waves(70, seed=2)
    runs = dr.SPOD(2, 32).fit(dr.load({"a": a, "b": b}, dt=DT))
    with pytest.warns(dr.GpuDrWarning) as said:
        gap = dr.SPOD(2, 32).fit(record(np.concatenate([a, np.full_like(a[:3], np.nan), b])))
    assert "2 stretches" in " ".join(str(each.message) for each in said)
    assert runs.n_blocks_ == gap.n_blocks_ == 4 + 3
    assert_allclose(runs.eigenvalues_, gap.eigenvalues_, atol=1e-12)


def test_two_lost_frames_are_interpolated():
    x = waves()
    lost, filled = x.copy(), x.copy()
    lost[50:52], filled[50:52] = np.nan, np.linspace(x[49], x[52], 4)[1:3]
    with pytest.warns(dr.GpuDrWarning):
        found = dr.SPOD(2, 32).fit(record(lost))
    expected = dr.SPOD(2, 32).fit(record(filled))
    assert (found.n_bridged_, found.n_blocks_) == (2, expected.n_blocks_)
    assert_allclose(found.eigenvalues_[2:, 0], expected.eigenvalues_[2:, 0], rtol=1e-3)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"block_size": 128}, "Too few blocks"),
        ({"overlap": 50}, "share of a block"),
        ({"window": "hammock"}, "window cannot"),
        ({"window": np.ones(7), "block_size": 16}, "16 finite"),
    ],
)
def test_refusals(settings, message):
    with pytest.raises(dr.InputError, match=message):
        dr.SPOD(**settings).fit(record())


@pytest.mark.parametrize("noise", [1e-2, 1e-3, 1e-5])
def test_weak_modes_at_a_strong_tone_are_as_right_in_float32(noise, device):
    x = waves(400, noise=noise).astype("f4")
    found, expected = (
        dr.SPOD(3, 32, device=device).fit(record(x)),
        dr.SPOD(3, 32).fit(record(x.astype(float))),
    )
    assert_allclose(found.eigenvalues_[:, :3], expected.eigenvalues_[:, :3], rtol=5e-3)
