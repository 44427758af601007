import copy

import numpy as np
import pytest

import gpu_dr as dr
from gpu_dr.errors import GpuDrWarning, InputError
from gpu_dr.io.stored.model_file import read_model, write_model

METHODS = ["phase", "gaussian", "lasso"]


class Case:
    """A random library of a periodic, a quasi-periodic and a broadband regime, and hard queries."""

    def __init__(self, flows, method):
        self.method, self.dt = method, flows.dt
        rng = np.random.default_rng(METHODS.index(method))
        n, mixing = rng.integers(200, 320), np.eye(16) + 0.2 * rng.normal(size=(16, 16))
        records = flows.records(n) | {"fast": 1 + flows.turbulence(0.4, 1, n, rng)}
        self.records = {label: series @ mixing for label, series in records.items()}
        frames = rng.integers(n - 80, size=(12, 1)) + rng.integers(80, size=(12, 14))
        self.sensors, self.times = rng.integers(16, size=frames.shape), frames * self.dt
        series = np.stack(list(self.records.values()))
        self.values = rng.normal(series[np.arange(12)[:, None] % 3, frames, self.sensors], 0.4)
        self.values[rng.random(frames.shape) < 0.1] = np.nan
        self.model = self.fit()
        self.scores, self.states = self.answers(self.model)

    def fit(self, scale=1, offset=0, unit=1, **settings):
        records = {label: scale * series + offset for label, series in self.records.items()}
        model = dr.RegimeClassifier(self.method, **{"device": "cpu"} | settings)
        return model.fit(records, unit * self.dt)

    def answers(self, model, scale=1, offset=0, unit=1, origin=0):
        times, values = unit * self.times + origin, scale * self.values + offset
        scores = model.classify(times, self.sensors, values).scores
        at = times[:3, :2] + 0.3 * unit
        states = model.reconstruct(times[:3], self.sensors[:3], values[:3], at, 0.5 * scale)
        return scores, (states - offset) / scale

    def check(self, model, tolerance, **changes):
        scores, states = self.answers(model, **changes)
        np.testing.assert_allclose(scores, self.scores, atol=tolerance)
        np.testing.assert_allclose(states, self.states, atol=3 * tolerance)


@pytest.fixture(scope="module", params=METHODS)
def case(request, flows):
    return Case(flows, request.param)


def test_the_cases_are_not_clear_cut(case):
    assert ((case.scores > 0.02) & (case.scores < 0.98)).sum() >= 4


@pytest.mark.parametrize(("scale", "unit"), [(1e-20, 1e9), (1e20, 1e-9), (3e-4, 1e20)])
def test_units_do_not_matter(case, scale, unit):
    case.check(case.fit(scale, unit=unit), 2e-3, scale=scale, unit=unit)


@pytest.mark.parametrize("offset", [-40.0, 101325.0])
def test_an_offset_of_records_and_queries_alike_does_not_matter(case, offset):
    still = {"gain_drift": 0, "offset_drift": 0.5}  # a gain would act on the offset too
    expected, found = (case.answers(case.fit(offset=o, **still), offset=o) for o in (0, offset))
    np.testing.assert_allclose(found[1], expected[1], atol=0.01)
    np.testing.assert_allclose(found[0], expected[0], atol=2e-3)


@pytest.mark.parametrize("origin", [-1e4 / 3, 1.9e9])
def test_the_origin_of_time_does_not_matter(case, origin):
    case.check(case.model, 2e-3, origin=origin)


def test_order_and_splits_of_a_batch_do_not_matter(case):
    rng = np.random.default_rng(0)
    for rows in np.split(rng.permutation(12), [1, 5]):
        places = np.ix_(rows, rng.permutation(14))
        found = case.model.classify(case.times[places], case.sensors[places], case.values[places])
        np.testing.assert_allclose(found.scores, case.scores[rows], atol=1e-4)


@pytest.mark.parametrize(("threads", "budget"), [(1, 3e6), (3, 6e6)])
def test_threads_and_budget_do_not_matter(case, monkeypatch, threads, budget):
    monkeypatch.setenv("GPU_DR_THREADS", str(threads))
    case.check(case.fit(memory_limit=budget), 2e-3)


def test_the_device_does_not_matter(case, gpu):
    case.check(case.fit(device="cuda"), 2e-3)


def test_a_saved_library_gives_what_the_live_one_gave(case, tmp_path):
    case.model.save(tmp_path / "library.h5")
    case.check(dr.load_model(tmp_path / "library.h5", device="cpu"), 1e-9)


def places_in(node, path=()):
    items = node.items() if isinstance(node, dict) else enumerate(node)
    for key, item in items:
        yield (*path, key), item
        if isinstance(item, dict) or key == "runs":
            yield from places_in(item, (*path, key))


def test_a_garbled_state_is_refused_or_still_answers(flows, model, tmp_path):
    model.save(tmp_path / "library.h5")
    state, query, refused = read_model(tmp_path / "library.h5")[1], flows.query("slow"), 0
    state["runs"] = state["runs"][:1]
    for path, value in list(places_in(state)):
        wrong = [None, "text", -1, 1e300, []]
        if isinstance(value, np.ndarray):
            wrong = [None, value[1:], value[..., None], value * np.nan, value + np.float64(1e300)]
        for replacement in wrong:
            node = garbled = copy.deepcopy(state)
            for key in path[:-1]:
                node = node[key]
            node[path[-1]] = replacement
            try:
                restored = dr.RegimeClassifier.from_state(garbled)
            except (ValueError, KeyError, TypeError):
                refused += 1
            else:
                assert restored.classify(*query).scores.tolist() == [1], path
    assert refused > 150


def test_a_damaged_or_foreign_library_gets_our_own_error(run_cli, flows, model, tmp_path):
    model.save(tmp_path / "library.h5")
    (tmp_path / "cut.h5").write_bytes((tmp_path / "library.h5").read_bytes()[:9000])
    (tmp_path / "text.h5").write_text("time,p0\n")
    dr.POD(2).fit(flows.records()["slow"]).save(tmp_path / "pod.h5")
    state = read_model(tmp_path / "library.h5")[1]
    write_model(tmp_path / "odd.h5", "RegimeClassifier", state | {"shape": (17,)})
    for name, cause in {"cut": "damaged", "text": "damaged", "pod": "POD", "odd": "mean"}.items():
        status, _, error = run_cli("regimes", "sensors", tmp_path / f"{name}.h5", "-n", 2)
        assert status == 1
        assert cause in error


def test_unix_time_in_float32_is_refused(flows, model):
    times, sensors, values = flows.query("slow", start=1.7e9)
    with pytest.raises(InputError, match="float32 moves in steps of 1.3e"):
        model.classify(times.astype(np.float32), sensors, values)
    with pytest.raises(InputError, match="float32"):
        model.follow(times.astype(np.float32), sensors, values, window=500)
    with pytest.raises(InputError, match="^at reach"):
        model.reconstruct(times, sensors, values, at=times.astype(np.float32))
    with pytest.raises(InputError, match="unit of the records"):
        model.classify((1e9 * times).astype(np.int64), sensors, values)


def test_regimes_that_cannot_be_told_apart_get_a_warning(flows):
    series = flows.records()["slow"]
    with pytest.warns(GpuDrWarning, match="regimes are alike"):
        dr.RegimeClassifier().fit({"a": series, "b": series[7:]}, flows.dt)


def test_the_sparse_method_tells_two_regimes_by_their_means(flows):
    """Their own means are each other's negatives, so either atom may stand for either regime."""
    shape = np.cos(flows.x)
    records = {k: np.tile(5 + sign * shape, (20, 1)) for k, sign in (("up", 1), ("down", -1))}
    model = dr.RegimeClassifier("lasso").fit(records, 1)
    for label, series in records.items():
        assert model.classify(0, np.arange(9), series[0, :9], noise=0.01).label == label
