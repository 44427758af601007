import copy
import pickle
import tracemalloc

import numpy as np
import pytest
from scipy.stats import multivariate_normal

from gpu_dr import load_model
from gpu_dr.backend.arrays import is_on_gpu
from gpu_dr.errors import GpuDrWarning, InputError, MemoryLimitError
from gpu_dr.regimes.broadband import covariance
from gpu_dr.regimes.classifier import RegimeClassifier

LABELS = ["slow", "fast", "torus"]


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


@pytest.mark.parametrize("method", ["auto", "gaussian", "lasso"])
def test_each_method_classifies_and_reconstructs(flows, device, method):
    records = {label: flows.records(300)[label] for label in ("slow", "fast")}
    model = RegimeClassifier(method, device=device).fit(records, flows.dt)
    at = np.linspace(501, 509, 9)
    for label in records:
        query = flows.query(label, (2, 40))
        found = model.classify(*query, noise=0.02)
        assert found.label.tolist() == [label] * 2
        assert found.known.all()
        np.testing.assert_allclose(found.scores.sum(1), 1)
        assert rms(model.reconstruct(*query, at) - flows.state(label, at)) < 0.06


@pytest.mark.parametrize("label", LABELS)
def test_forecast_at_unix_time_with_phases_never_seen(flows, model, label):
    times, sensors, values = flows.query(label, 30, phase=2.0)
    at = np.array([470.0, 505.0, 540.0])
    found = model.classify(times + 1.7e9, sensors, values)
    assert (found.label, found.known) == (label, True)
    assert found.noise < 0.03
    state = model.reconstruct(times + 1.7e9, sensors, values, at + 1.7e9)
    assert rms(state - flows.state(label, at, phase=2.0)) < 0.04


@pytest.mark.parametrize("span", [10, 300])
@pytest.mark.parametrize("label", LABELS)
def test_drift_in_gain_offset_and_frequency(flows, model, label, span):
    times, sensors, values = flows.query(label, (10, 40), span=span)
    drifted = times / 1.02, sensors, 1.15 * values - 0.3
    found = model.classify(*drifted, noise=0.025)
    assert (found.label == label).all()
    assert found.known.all()
    at = 500 + span * np.array([0.3, 0.9])
    state = model.reconstruct(*(column[0] for column in drifted), at / 1.02)
    assert rms(state - (1.15 * flows.state(label, at) - 0.3)) < 0.04


def test_what_no_regime_explains_is_unknown(flows, model):
    times, sensors, values = flows.query("slow", (20, 40))
    assert not model.classify(times / 1.1, sensors, values, noise=0.02).known.any()
    assert not model.classify(times, sensors, 2 * values, noise=0.02).known.any()
    assert not model.classify(times, sensors, 0 * values).known.any()
    stranger = flows.query("other", (20, 40))
    assert not model.classify(*stranger, noise=0.02).known.any()
    assert model.classify(*stranger).known.mean() < 0.2
    with pytest.warns(GpuDrWarning, match="No regime explains"):
        model.reconstruct(*(column[0] for column in stranger), at=[0], noise=0.02)


def test_with_an_estimated_noise_a_stray_wave_is_told_from_noise(flows, model, device):
    model = copy.copy(model)
    model.device = device
    times, sensors, values = flows.query("slow", (10, 60))
    wave = 0.3 * np.cos(2 * np.pi * 0.9 * times - flows.x[sensors])
    assert not model.classify(times, sensors, values + wave, "estimate").known.any()
    shuffled = np.random.default_rng(0).permuted(wave, axis=1)
    assert model.classify(times, sensors, values + shuffled, "estimate").known.all()


def test_answers_do_not_depend_on_the_rest_of_the_batch(flows, model):
    times, sensors, values = flows.query("torus", (12, 30), noise=0.8)
    times[::3] = 500 + 20 * (times[::3] - 500)
    missing = np.random.default_rng(1).random(values.shape) < np.linspace(0, 0.6, 12)[:, None]
    values[missing] = np.nan
    sensors[np.isnan(values)] = -1
    batch = model.classify(times, sensors, values)
    for row, valid in enumerate(~np.isnan(values)):
        alone = model.classify(times[row, valid], sensors[row, valid], values[row, valid])
        np.testing.assert_allclose(alone.scores, batch.scores[row], atol=1e-4)


def test_samples_at_one_instant(flows, model):
    state = flows.state("torus", 77.7)
    assert model.classify(77.7, np.arange(12), state[:12]).label == "torus"
    assert rms(model.reconstruct(77.7, np.arange(12), state[:12], at=77.7) - state) < 0.03


def test_names_dates_and_masked_values(flows, model):
    times, sensors, values = flows.query("fast", noise=0.7)
    expected = model.classify(times[1:], sensors[1:], values[1:]).scores
    dates = np.datetime64("2031-05-01") + (times * 1e9).astype("timedelta64[ns]")
    masked = np.ma.array(values, mask=np.arange(len(values)) == 0)
    found = model.classify(dates, [f"P{n}" for n in sensors], masked)
    np.testing.assert_allclose(found.scores, expected, atol=1e-4)


def test_a_query_too_long_for_phases_still_gets_an_answer(flows, model):
    bursts = [flows.query("fast", 20, start=start, span=4) for start in (0, 1e7)]
    assert model.classify(*np.concatenate(bursts, axis=1)).label == "fast"


@pytest.fixture(scope="module")
def turbulent(flows):
    shapes = {"left": (0.5, 1), "right": (0.5, -1), "quick": (1.2, 1)}
    series = {k: flows.turbulence(*s, 3000, seed) for seed, (k, s) in enumerate(shapes.items())}
    early = {label: values[:1500] for label, values in series.items()}
    return RegimeClassifier("gaussian", device="cpu").fit(early, flows.dt), series


@pytest.mark.parametrize("m", [40, 500])
def test_broadband_regimes(flows, turbulent, m):
    model, series = turbulent
    rng = np.random.default_rng(0)
    frames = rng.integers(1600, 2200, (6, 1)) + rng.integers(m, size=(6, m))
    sensors = rng.integers(flows.n_sensors, size=frames.shape)
    for label, truth in series.items():
        query = frames * flows.dt, sensors, rng.normal(truth[frames, sensors], 0.05)
        found = model.classify(*query, noise=0.05)
        assert (found.label == label).all()
        assert found.known.sum() >= 5  # a few in a hundred are unknown by chance
        at = np.append(frames[0], 10**5)
        state = model.reconstruct(*(column[0] for column in query), at * flows.dt, noise=0.05)
        assert rms(state[:-1] - truth[at[:-1]]) < 0.45  # the mean alone would give 1
        assert rms(state[-1]) < 0.3  # far ahead, only the mean is known


def test_scores_are_gaussian_probabilities(flows, turbulent):
    records = {label: values[:1500] for label, values in turbulent[1].items()}
    model = RegimeClassifier("gaussian", gain_drift=0, offset_drift=0).fit(records, flows.dt)
    times, sensors = np.array([-0.4, -0.1, 0, 0.2, 0.3, 0.4]), np.array([0, 3, 3, 8, 1, 15])
    values, densities = np.random.default_rng(0).normal(size=6), []
    for run in model.runs_:
        patterns = run.modes[:, sensors].T @ run.whole.patterns
        matrix = covariance(run.whole.correlation, run.whole.tick, times, patterns) + np.eye(6)
        densities.append(multivariate_normal(run.mean[sensors], matrix).pdf(values))
    found = model.classify(times, sensors, values, noise=1)
    np.testing.assert_allclose(found.scores, densities / np.sum(densities), rtol=0.01)


def test_auto_gives_up_phases_that_do_not_last(flows):
    """Two waves whose relative phase holds at first, and has jumped by the end of the record."""
    time = flows.dt * np.arange(600)
    jump = np.pi * (time > 42)[:, None]
    records = {
        name: flows.wave(time, 0.4, 1) + size * flows.wave(time, 0.8, 2, phase + jump)
        for name, size, phase in (("a", 1.0, 0), ("b", 0.3, np.pi))
    }
    model = RegimeClassifier().fit(records, flows.dt)
    assert model.validation_["phase"] < 0.7
    assert model.method_ != "phase"
    assert model.validation_[model.method_] > 0.9


def test_runs_that_share_a_label_and_steady_regimes(flows):
    records, time = flows.records(), 0.05 * np.arange(700)
    steady = np.tile(1 + np.cos(flows.x), (50, 1))
    given = {7: [records["slow"], flows.state("fast", time)], 8: records["torus"], 9: steady}
    model = RegimeClassifier("phase").fit(given, {7: [0.1, 0.05], 8: 0.1, 9: 1})
    assert [model.classify(*flows.query(label)).label for label in LABELS] == [7, 7, 8]
    assert model.classify(np.arange(16), np.arange(16), steady[0] + 0.01).label == 9


def test_fields_with_a_body_gaps_and_a_large_mean(flows):
    records = {k: 101325 + v.reshape(-1, 2, 2, 4) for k, v in flows.records().items()}
    for fields in records.values():
        fields[:, 0, 0, 0] = fields[17, 1, 1, 1] = np.nan
    with pytest.warns(GpuDrWarning):
        model = RegimeClassifier("phase").fit(records, flows.dt)
    times, sensors, values = flows.query("torus", 40)
    state = model.reconstruct(times, sensors, 101325 + values, at=[512.0])
    assert state.shape == (1, 2, 2, 4)
    assert np.isnan(state.flat[0])
    assert rms(state.ravel()[1:] - 101325 - flows.state("torus", 512.0)[1:]) < 0.05


def test_saved_and_pickled_libraries_answer_alike(flows, model, turbulent, tmp_path):
    query = flows.query("torus", noise=0.5)
    for number, fitted in enumerate((model, turbulent[0])):
        expected = fitted.classify(*query)
        fitted.save(tmp_path / f"{number}.h5")
        for again in (load_model(tmp_path / f"{number}.h5"), pickle.loads(pickle.dumps(fitted))):
            assert again.sensor_names_ == fitted.sensor_names_
            np.testing.assert_allclose(again.classify(*query).scores, expected.scores, atol=1e-9)


def test_gpu_arrays_stay_on_the_gpu_and_agree(flows, model, gpu):
    on_gpu = copy.copy(model)
    on_gpu.device = "cuda"
    query = flows.query("torus", (3, 12), noise=0.7)
    found = on_gpu.classify(*map(gpu.asarray, query))
    np.testing.assert_allclose(found.scores.get(), model.classify(*query).scores, atol=1e-4)
    assert is_on_gpu(on_gpu.reconstruct(*map(gpu.asarray, flows.query("slow")), at=[1.0]))


def test_a_large_batch_keeps_to_the_memory_limit(flows, model):
    limited = copy.copy(model)
    limited.memory_limit = 3e6
    query = flows.query("fast", (1500, 20))
    tracemalloc.start()
    found = limited.classify(*query)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3e6
    assert (found.label == "fast").all()
    with pytest.raises(MemoryLimitError, match="result"):
        limited.reconstruct(*flows.query("fast"), at=np.arange(1e5))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sensors": [0, 1, 2, 3, 16]}, "Unknown sensor 16.*0 to 15"),
        ({"sensors": [0, 1, 2, 3, -1]}, "Unknown sensor -1"),
        ({"sensors": [0, 1, 2, 3, 0.5]}, "Unknown sensor 0.5"),
        ({"sensors": ["p0", "p1", "p2", "p3", "q15"]}, "Unknown sensor 'q15'.*p15"),
        ({"values": [1, 2, 3, np.nan, np.nan]}, "Too few samples: the query has 3"),
        ({"values": [[1] * 5, [np.nan] * 5]}, "query 1 has 0"),
        ({"values": [1, 2, 3, 4, np.inf]}, "finite"),
        ({"values": [[1, 2], [3]]}, "NaN"),
        ({"times": [1, 2]}, r"\(2,\), \(5,\)"),
        ({"noise": -1}, "standard deviation"),
    ],
)
def test_bad_queries(model, change, message):
    query = {"times": np.arange(5), "sensors": np.arange(5), "values": np.ones(5)}
    with pytest.raises(InputError, match=message):
        model.classify(**query | change)


def test_not_fitted():
    with pytest.raises(InputError, match="Call fit"):
        RegimeClassifier().classify(range(5), range(5), range(5))
