import numpy as np
import pytest

from gpu_dr.errors import InputError
from gpu_dr.regimes.broadband import covariance, learn_broadband
from gpu_dr.regimes.classifier import RegimeClassifier
from gpu_dr.regimes.tones import find_peaks, find_tones


def tones_of(series, dt=1.0):
    series = series - series.mean(0)
    return find_tones(series, find_peaks(series), dt)[0]


def test_frequencies_and_kinds(model):
    slow, _, torus = model.runs_
    assert slow.frequencies == pytest.approx([0.31], rel=1e-5)
    assert slow.tones.orders.tolist() == [[1], [2]]
    assert torus.frequencies == pytest.approx([0.31, 0.31 * 2**0.5], rel=1e-5)
    assert [run.kind for run in model.runs_] == ["periodic", "periodic", "quasi-periodic"]


@pytest.mark.parametrize("seed", range(8))
def test_a_noisy_tone_is_found_far_within_a_bin(seed):
    rng = np.random.default_rng(seed)
    n, omega = rng.integers(150, 900), rng.uniform(0.2, 2.5)
    series = rng.normal(np.cos(omega * np.arange(n)[:, None] + rng.uniform(0, 6, 3)), 0.2)
    assert tones_of(series).bases == pytest.approx([omega], abs=0.02 * 2 * np.pi / n)


@pytest.mark.parametrize(
    ("parts", "bases", "orders"),
    [
        ({0.4: 1, 0.2: 0.4}, [0.2], [[2], [1]]),  # the harmonic is the stronger
        ({1.9: 1, 3.8: 0.4}, [1.9], [[1], [2]]),  # the harmonic lies beyond Nyquist
        ({0.5: 1, 0.73: 0.7, 0.23: 0.3}, [0.5, 0.73], [[1, 0], [0, 1], [-1, 1]]),
    ],
)
def test_lines_are_traced_to_their_bases(parts, bases, orders):
    time = np.arange(500)[:, None]
    tones = tones_of(sum(size * np.cos(omega * time + [0, 1]) for omega, size in parts.items()))
    assert tones.bases == pytest.approx(bases, rel=1e-5)
    assert tones.orders.tolist() == orders


def test_a_record_longer_than_a_block():
    series = np.cos(0.003 * np.arange(40_000)[:, None] + [0, 1])
    assert tones_of(series, dt=0.5).bases == pytest.approx([0.006], rel=1e-6)


@pytest.mark.parametrize("seed", range(6))
def test_broadband_has_no_tones(flows, seed):
    assert len(tones_of(flows.turbulence(0.5, 1, 1000, seed)[:, :4]).bases) == 0


def test_broadband_covariance_matches_the_process(flows):
    part = learn_broadband(flows.turbulence(0.5, 1, 30_000, 0), flows.dt)
    steps, sensors = np.array([0, 0, 3, 7, 12, 400]), np.array([0, 4, 1, 9, 2, 0])
    found = covariance(part.correlation, part.tick, steps * flows.dt, part.patterns[sensors])
    lags, angles = (np.subtract.outer(a, a) for a in (steps, flows.x[sensors]))
    expected = 0.95 ** np.abs(lags) * np.cos(0.1 * np.pi * lags - angles)
    np.testing.assert_allclose(found, expected, atol=0.08)


def test_waves_of_equal_energy_keep_their_own_frequencies(flows):
    time = flows.dt * np.arange(2000)
    part = learn_broadband(flows.wave(time, 0.4, 1) + flows.wave(time, 0.9, 2), flows.dt)
    times, sensors = np.array([0, 0.3, 0.7, 1.1]), np.array([0, 4, 9, 2])
    found = covariance(part.correlation, part.tick, times, part.patterns[sensors])
    lags, angles = (np.subtract.outer(a, a) for a in (times, flows.x[sensors]))
    expected = sum(np.cos(2 * np.pi * f * lags - k * angles) / 2 for f, k in ((0.4, 1), (0.9, 2)))
    np.testing.assert_allclose(found, expected, atol=0.03)


@pytest.mark.parametrize(("n_modes", "expected"), [(0.8, 2), (0.999, 4), ("auto", 4), (3, 3)])
def test_mode_counts_leave_out_sensor_noise(flows, n_modes, expected):
    noisy = np.random.default_rng(0).normal(flows.records()["slow"], 0.1)
    (run,) = RegimeClassifier(n_modes=n_modes).fit({"slow": noisy}, flows.dt).runs_
    assert len(run.modes) == expected
    if expected == 4:
        assert run.leftover.mean() == pytest.approx(0.01 * 12 / 16, rel=0.15)


@pytest.mark.parametrize(
    ("records", "settings", "message"),
    [
        ([np.ones((20, 3))], {"dt": 1}, "dict"),
        ({"a": np.ones((20, 3))}, {}, "Give dt"),
        ({"a": np.ones((20, 3))}, {"dt": -1}, "positive"),
        ({"a": np.ones((5, 3))}, {"dt": 1}, "has 5"),
        ({"a": np.ones((20, 3)), "b": np.ones((20, 4))}, {"dt": 1}, r"\(4,\).*\(3,\)"),
        ({"a": np.full((20, 3), np.nan)}, {"dt": 1}, "no valid"),
        ({"a": np.full((20, 3), 1e37)}, {"dt": 1}, "about 1e.37"),
        ({"a": np.ones((20, 3))}, {"dt": 1, "sensor_names": "aab"}, "3 different names"),
    ],
)
def test_bad_records(records, settings, message):
    with pytest.raises(InputError, match=message):
        RegimeClassifier().fit(records, **settings)


@pytest.mark.parametrize("setting", [{"method": "svm"}, {"n_modes": 0}, {"gain_drift": -1}])
def test_bad_settings(flows, setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        RegimeClassifier(**setting).fit(flows.records(), flows.dt)
