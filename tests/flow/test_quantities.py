"""Statistics, vorticity, spectra, pairs, phases and convergence, against closed forms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter, welch

import gpu_dr as dr
from tests.flow.records import DT, record, waves


@pytest.mark.parametrize("shape", [(2, 6, 8), (3, 4, 4, 5)])
def test_statistics_are_over_the_valid_vectors(shape, device):
    x = (1e3 + waves(shape=shape, noise=0.3)).astype("f4")
    x[np.random.default_rng(1).random(x.shape) < 0.1] = np.nan
    x[..., 0, 0] = np.nan
    found = dr.statistics(x, outliers="keep", device=device)
    whole = np.ma.masked_array(
        x, np.broadcast_to(np.isnan(x).any(1, keepdims=True), x.shape), float
    )
    rest = whole - whole.mean(axis=0)
    stresses = (rest[:, :, None] * rest[:, None]).mean(axis=0).filled(np.nan)
    assert_allclose(found.mean, whole.mean(axis=0).filled(np.nan), rtol=1e-6)
    assert_allclose(found.stresses, stresses, atol=1e-4)
    assert_allclose(found.rms, rest.std(axis=0).filled(np.nan), atol=1e-4)
    assert_allclose(found.tke, np.trace(stresses) / 2, atol=1e-4)
    assert_allclose(found.valid, whole[:, 0].count(axis=0))


@pytest.mark.parametrize("memory", [0, 0.9])
def test_standard_errors_allow_for_correlation_in_time(memory):
    noise = np.random.default_rng(0).standard_normal((4000, 2, 12, 12))
    found = dr.statistics(lfilter([(1 - memory**2) ** 0.5], [1, -memory], noise, axis=0))
    of_mean, of_product = (((1 + r) / (1 - r) / 4000) ** 0.5 for r in (memory, memory**2))
    assert found.standard_error.mean() == pytest.approx(of_mean, rel=0.1)
    assert found.stress_error[0, 1].mean() == pytest.approx(of_product, rel=0.1)


def test_stresses_and_modes_rest_on_the_same_vectors(noisy_jet):
    clean, random = np.asarray(noisy_jet[:400]), np.random.default_rng(0)
    bad = random.random(clean[:, :1].shape) < 0.01
    dirty = np.where(bad, random.uniform(-15, 15, clean.shape).astype("f4"), clean)
    found, expected = dr.statistics(dirty), dr.statistics(clean)
    assert found.n_outliers == dr.POD(2).fit(dirty).n_outliers_ > 0
    assert found.tke.mean() == pytest.approx(expected.tke.mean(), rel=0.08)
    assert dr.statistics(dirty, outliers="keep").tke.mean() > 2 * expected.tke.mean()


@pytest.mark.parametrize("way", [1, -1])
def test_vorticity_on_a_stretched_grid_in_either_direction(way):
    x, y = np.meshgrid(np.geomspace(1, 9, 8), np.geomspace(1, 5, 6)[::way])
    stack = dr.load(np.array([[y**2, x**2 * y]]), x=x, y=y, units="m/s", length_units="mm")
    curl = dr.vorticity(stack)
    x, y = np.meshgrid(curl.x, curl.y)
    assert_allclose(curl[0][1:-1, 1:-1], 1e3 * (2 * x * y - 2 * y)[1:-1, 1:-1])


def test_vorticity_of_a_volume_beside_an_invalid_vector():
    z, y, x = np.meshgrid(*map(np.arange, (4.0, 5.0, 6.0)), indexing="ij")
    flow = np.array([[2 * z - 3 * y, 3 * x - z, y - 2 * x]])
    flow[0, :, 1, 2, 3] = flow[0, :, 0, 2, 3] = np.nan
    curl = dr.vorticity(dr.load(flow, axes="tczyx"))[0]
    assert np.isnan(curl).sum() == 6
    assert_allclose(np.nanmax(abs(curl.T - [2, 4, 6])), 0, atol=1e-12)


def test_a_probes_spectrum_is_welchs(device):
    x = waves(512, noise=0.3)
    stack = record(x, x=10 + np.arange(8), y=np.arange(6))
    f, density = dr.probe_spectrum(stack, [(13.2, 1.9)], block_size=64, device=device)
    series = x[:, :, 2, 3]
    lines, expected = welch(series - series.mean(0), 1 / DT, nperseg=64, detrend=False, axis=0)
    assert_allclose(f, lines[1:])
    assert_allclose(density[:, 0], expected[1:], rtol=1e-6)


def test_pairs_their_phase_and_the_phase_average(device):
    lines = (61.0, 0), (157.0, 0)
    stack = record(waves(1000, lines=lines))
    pod = dr.POD(6).fit(stack)
    assert [pair[:2] for pair in pod.pairs()] == [(1, 2), (3, 4)]
    assert_allclose([pair.frequency for pair in pod.pairs()], [61, 157], atol=1)
    phase = pod.phase(1, 2)
    assert_allclose(np.diff(np.unwrap(phase)), 2 * np.pi * 61 * DT, atol=0.05)
    found, bins = dr.phase_average(stack, phase, 8, device=device), phase // (np.pi / 4)
    assert_allclose(found, [np.asarray(stack)[bins == b].mean(axis=0) for b in range(8)], 1e-6)
    assert_allclose(pod.reconstruct([1, 2]), waves(1000, lines=lines[:1], noise=0), atol=0.06)


def test_waves_converge_and_noise_does_not():
    found = dr.mode_convergence(waves(400, noise=0.3), 8)
    assert found.with_neighbours[:4].min() > 0.99 and found.with_neighbours[4:].max() < 0.7


@pytest.mark.parametrize("method", [dr.MDS, dr.KernelPCA, dr.Isomap, dr.LLE])
def test_any_model_reconstructs_from_chosen_components(method):
    x = np.asarray(dr.transient_wake(150))[..., ::3, ::3]
    model = method(3).fit(x)
    errors = [dr.reconstruction_error(x, model.reconstruct(modes)) for modes in ([1], [1, 2, 3])]
    assert errors[1] < 0.8 * errors[0]
    assert_allclose(model.reconstruct([1, 2, 3]), model.reconstruct(), atol=1e-4)


def test_each_run_can_lose_its_own_mean(device):
    a, b = waves(50), 5 + waves(70, seed=1)
    found = dr.fluctuations(dr.load({"a": a, "b": b}, dt=DT), device=device)
    assert_allclose(found, np.concatenate([a - a.mean(0), b - b.mean(0)]), atol=1e-6)
    assert found.runs[50] == "b" and found.times[50] == 0
