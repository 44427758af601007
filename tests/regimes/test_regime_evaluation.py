import numpy as np
import pytest
from scipy.linalg import qr

from gpu_dr.datasets.cylinder import cylinder_pressure
from gpu_dr.errors import GpuDrWarning, InputError
from gpu_dr.regimes.classifier import RegimeClassifier
from gpu_dr.regimes.evaluation import evaluate_regimes


def test_accuracy_on_the_cylinder():
    records, dt = cylinder_pressure()
    stranger = records.pop("Re250")
    result = evaluate_regimes(records, dt, samples=[20, 40], noise=[0.05, 0.1], span=20)
    assert result.accuracy[0, 0] >= 0.98
    assert result.accuracy[1, 1] >= 0.95
    assert (result.confusion.sum(3) == 100).all()
    rng = np.random.default_rng(0)
    frames = rng.integers(650, 900, (100, 1)) + rng.integers(100, size=(100, 40))
    sensors = rng.integers(64, size=frames.shape)
    new, known = (
        result.model.classify(
            frames * dt, sensors, rng.normal(p[frames, sensors], 0.02), 0.02
        ).known
        for p in (stranger, records["Re200"])
    )
    assert new.mean() <= 0.1
    assert known.mean() >= 0.95


def test_accuracy_on_another_solvers_cylinder(data_dir):
    with np.load(data_dir / "cylinder_pressure" / "cylinder_pressure.npz") as data:
        records = dict(zip(data["regime"], 2 * data["pressure"][:, 400:], strict=True))
    result = evaluate_regimes(records, 0.01, samples=[20], noise=[0.05], n_queries=50)
    assert result.accuracy.item() >= 0.98
    found = [run.frequencies[0] for run in result.model.runs_]
    assert found == pytest.approx([3.0, 7.1, 3.0], abs=0.06)


def test_queries_come_from_after_the_training(flows):
    slow, fast, _ = flows.records().values()
    swapped = {"a": np.r_[slow[:240], fast[240:]], "b": np.r_[fast[:240], slow[240:]]}
    result = evaluate_regimes(swapped, flows.dt, samples=[20], noise=[0], n_queries=10)
    assert result.confusion[0, 0].tolist() == [[0, 10], [10, 0]]


def test_proposed_sensors_are_the_pivots_of_qr(flows, device):
    rng = np.random.default_rng(0)
    series = rng.normal(size=(300, 5)) @ rng.normal(size=(5, 30))
    model = RegimeClassifier(n_modes=5, device=device).fit({"a": series}, 1)
    pivots = qr(series - series.mean(0), mode="r", pivoting=True)[1]
    assert model.propose_sensors(5).tolist() == pivots[:5].tolist()
    assert sorted(model.propose_sensors(30)) == list(range(30))
    with pytest.raises(InputError, match="1 to 30"):
        model.propose_sensors(31)


def test_proposed_sensors_beat_random_ones(flows):
    local = np.exp(-((flows.x - 2) ** 2) * 4)
    records = {label: local * series for label, series in flows.records().items()}
    placed = evaluate_regimes(
        records, flows.dt, samples=[12], noise=[0.15], n_queries=24, n_sensors=2
    ).placement
    assert placed.accuracy > placed.random_accuracies.mean() + 0.25


def test_following_a_log_through_changes_and_a_pause(flows, model):
    parts = [("slow", 0), ("other", 20), ("fast", 50)]
    log = np.concatenate([flows.query(k, 300, start=t, span=20) for k, t in parts], axis=1)
    log[0, 0] = 0
    with pytest.warns(GpuDrWarning, match="Left out 1 windows"):
        timeline = model.follow(*log, window=10, noise=0.02)
    assert timeline.start == pytest.approx([0, 10, 20, 30, 50, 60])
    found = np.where(timeline.known, timeline.label, "?").tolist()
    assert found == ["slow", "slow", "?", "?", "fast", "fast"]
    with pytest.raises(InputError, match="longer window"):
        model.follow(*log, window=1e-3)
