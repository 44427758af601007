"""Pressure taps as a wind tunnel has them: turbulent, drifting, and now and then broken."""

import warnings

import numpy as np
import pytest

import gpu_dr as dr
from bench.rigs import DT, KNOWN, RIGS, queries, training
from gpu_dr.data.metadata import Metadata
from gpu_dr.data.source import ArraySource
from gpu_dr.errors import GpuDrWarning, InputError

pytestmark = pytest.mark.filterwarnings("ignore:.*unknown at the noise of the records")
RIG, NAMES = RIGS["aerofoil"], list("abcdefgh")


@pytest.fixture
def rng():
    return np.random.default_rng(5)


@pytest.fixture(scope="module")
def records():
    return training(RIG, np.random.default_rng(4))


def fit(records, **settings):
    return dr.RegimeClassifier("phase", device="cpu", **settings).fit(records, DT, NAMES)


@pytest.fixture(scope="module")
def library(records):
    return fit(records)


def burst_of(regime, rng, n=30):
    """All taps, every 5 ms."""
    return (
        5 * DT * np.arange(n).repeat(8),
        np.tile(range(8), n),
        RIG.record(regime, 5 * n, rng)[::5],
    )


@pytest.mark.parametrize("zeros", [0, 15])
def test_known_regimes_stay_known_while_zeros_drift(library, rng, zeros):
    found = [library.classify(*queries(RIG, k, 60, 20, rng, zeros)) for k in KNOWN]
    assert np.mean([f.label == k for f, k in zip(found, KNOWN, strict=True)]) > 0.97
    assert np.mean([f.known for f in found]) > 0.93
    assert not any(any(f.faulty) for f in found)


@pytest.mark.parametrize(("regime", "m"), [("buffet", 40), ("burst", 40), ("midway", 150)])
def test_a_regime_that_was_not_learned_is_unknown(library, rng, regime, m):
    assert library.classify(*queries(RIG, regime, 30, m, rng)).known.mean() < 0.2


def test_a_flow_can_be_too_quiet(library, records, rng):
    times, taps, values = queries(RIG, "stall", 20, 40, rng)
    mean = records["stall"].mean(0)[taps]
    assert not library.classify(times, taps, mean + (values - mean) / 4).known.any()


def test_windows_a_quarter_as_long_as_the_records_stay_known(library, rng):
    assert library.classify(*queries(RIG, "bubble", 12, 500, rng, span=1000)).known.mean() > 0.9


def test_a_query_that_needs_more_noise_is_unknown_and_says_how_much(flows, model):
    query = flows.query("slow", 60, noise=0.2)
    with pytest.warns(GpuDrWarning, match=r'noise=0\.(1[6-9]|2[0-4]?), or noise="estimate"'):
        assert not model.classify(*query).known
    assert model.classify(*query, noise="estimate").known
    assert model.classify(*query, noise=0.2).known
    with pytest.raises(InputError, match="estimate"):
        model.classify(*query, noise="auto")


def test_pascals_or_millipascals(library, records, rng):
    scaled = fit({k: 1000 * series for k, series in records.items()})
    assert scaled.drift_.zero == pytest.approx(1000 * library.drift_.zero)
    assert library.drift_.offset < 60  # the mean's pattern, of 150 Pa, is no drift
    times, taps, values = queries(RIG, "midway", 40, 40, rng, zeros=10)
    expected, found = (
        library.classify(times, taps, values),
        scaled.classify(times, taps, 1e3 * values),
    )
    assert 0 < expected.known.sum() < 40
    assert found.known.tolist() == expected.known.tolist()
    np.testing.assert_allclose(found.scores, expected.scores, atol=1e-3)


@pytest.mark.parametrize(
    "fault",
    [
        lambda tap, rng: 0 * tap,
        lambda tap, rng: np.full_like(tap, tap[0]),
        lambda tap, rng: rng.normal(0, 0.3, tap.shape),
        lambda tap, rng: rng.normal(tap.mean(), 0.3, tap.shape),
        lambda tap, rng: rng.normal(tap, 400),
        lambda tap, rng: tap + 900,
        lambda tap, rng: np.where(np.arange(len(tap)) == 7, -9999, tap),
    ],
    ids=["zero", "stuck", "unplugged", "blocked", "wild", "shifted", "code"],
)
def test_a_faulty_sensor_is_named_and_the_rest_classify(library, rng, fault):
    times, taps, values = burst_of("bubble", rng)
    values[:, 2] = fault(values[:, 2], rng)
    with pytest.warns(GpuDrWarning, match="dead, stuck or wild: the sensors c\\."):
        found = library.classify(times, taps, values.ravel())
    assert (found.label, found.known, found.faulty) == ("bubble", True, ["c"])


@pytest.mark.parametrize(("factor", "shift"), [(1e-3, 293.0), (1e4, 0.0)])
def test_sensors_may_differ_in_unit(records, rng, factor, shift):
    factors, shifts = np.where(np.isin(range(8), [1, 4]), [[factor], [shift]], [[1], [0]])
    mixed = fit({k: series * factors + shifts for k, series in records.items()})
    for regime, is_known in (("bubble", True), ("buffet", False)):
        times, taps, values = queries(RIG, regime, 30, 40, rng)
        found = mixed.classify(times, taps, values * factors[taps] + shifts[taps])
        assert np.mean((found.known == is_known) & (found.label == "bubble")) > 0.8
    times, taps, values = burst_of("bubble", rng)
    state = mixed.reconstruct(times, taps, (values * factors + shifts).ravel(), times[::8])
    assert np.abs((state - shifts) / factors - values).mean() < 2


def test_one_noisy_sensor_is_neither_faulty_nor_proposed(records, rng):
    noise = np.where(np.arange(8) == 4, 80, 0)
    noisy = fit({k: rng.normal(series, noise) for k, series in records.items()})
    times, taps, values = queries(RIG, "bubble", 40, 40, rng)
    found = noisy.classify(times, taps, rng.normal(values, noise[taps]))
    assert np.mean(found.known & (found.label == "bubble")) > 0.9
    assert not any(found.faulty)
    assert 4 not in noisy.propose_sensors(2)


def test_a_code_in_a_record_does_not_ruin_the_library(library, records):
    dirty = records | {"bubble": records["bubble"].copy()}
    dirty["bubble"][1234, 4] = -9999
    with pytest.warns(GpuDrWarning, match="A record of 'bubble'"):
        found = fit(dirty)
    np.testing.assert_allclose(found.runs_[1].variance, library.runs_[1].variance, rtol=0.01)


def test_a_wandering_tone_has_a_frequency_and_a_width(library):
    bubble = library.runs_[1]
    assert bubble.kind == "wandering tone"
    assert bubble.frequencies == pytest.approx([42], abs=1)
    assert 1.5 < bubble.widths[0] < 6  # a jitter of 3% spreads it over 2.35 * 0.03 * 42


@pytest.mark.parametrize("regime", KNOWN)
def test_the_band_of_a_forecast_holds_the_truth(library, rng, regime):
    inside, shares, at = [], [], np.append(np.arange(0, 400, 10), 3000)
    for _ in range(15):
        series, rows, taps = (
            RIG.record(regime, 3001, rng),
            rng.integers(150, size=60),
            rng.choice(RIG.taps, 60),
        )
        with warnings.catch_warnings(action="ignore"):  # one in fifty is unknown
            mean, std = library.reconstruct(
                rows * DT, taps, series[rows, taps], at * DT, return_std=True
            )
        inside.append(np.abs(series[at] - mean) < 1.96 * std)
        shares.append(library.explained_share(std, regime))
    assert 0.9 < np.mean(inside) < 0.98
    assert np.mean(shares, axis=0)[2:13].min() > 0.25
    assert np.mean(shares, axis=0)[-1] < 0.05


def test_the_gpu_answers_alike(library, rng, gpu):
    on_gpu = dr.RegimeClassifier.__new__(dr.RegimeClassifier)
    vars(on_gpu).update(library.__getstate__(), device="cuda")
    query = queries(RIG, "midway", 3, 20, rng, zeros=10)
    expected, found = (model.engine.answer(query, None) for model in (library, on_gpu))
    np.testing.assert_allclose(found.strangeness, expected.strangeness, atol=0.01)
    deviations = [
        m.reconstruct(*(c[0] for c in query), [0], "estimate", return_std=True)[1]
        for m in (library, on_gpu)
    ]
    np.testing.assert_allclose(*deviations, rtol=1e-3)


def test_sensors_of_a_field_go_by_component_and_position(flows):
    grid = Metadata(
        "fields", np.array([10.0, 12.5, 15, 17.5]), np.array([3.0, 1]), flows.dt, ("u", "v")
    )
    fields = {
        k: dr.Stack(ArraySource(s.reshape(-1, 2, 2, 4)), grid) for k, s in flows.records().items()
    }
    model = dr.RegimeClassifier("phase", device="cpu").fit(fields)
    assert model.name_sensors([0, 13]) == ["u(10, 3)", "v(12.5, 1)"]
    times, sensors, values = flows.query("fast")
    names = [name.upper().replace(".5", ".4") for name in model.name_sensors(sensors)]
    expected = model.classify(times, sensors, values).scores
    np.testing.assert_array_equal(model.classify(times, names, values).scores, expected)
    assert set(model.propose_sensors(4, (14, 20, 0, 2))) == {6, 7, 14, 15}
    for name, message in (("u(40, 1)", "x runs from 10 to 17.5"), ("w(10, 1)", "are u, v")):
        with pytest.raises(InputError, match=message):
            model.classify(times, name, values)
    with pytest.raises(InputError, match="no valid point"):
        model.propose_sensors(1, (0, 1, 0, 1))
