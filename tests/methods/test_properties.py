"""What must not matter, on seeded random cases."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import ortho_group

import gpu_dr as dr
from tests.methods.cases import assert_close, every_method, flat, make, sheet

pytestmark = pytest.mark.filterwarnings("ignore::gpu_dr.errors.GpuDrWarning")
seeds = pytest.mark.parametrize("seed", range(6))


def random_record(seed, gaps=True):
    """Any shape, type, scale and offset; floats get gaps."""
    random = np.random.default_rng(seed)
    shape = tuple(random.integers(3, 9, random.integers(1, 4)) + np.array([3]))
    x = sheet(int(random.integers(40, 130)), shape, seed, noise=0.05)
    dtype = ["f4", "f8", "i2", "f4", "u2", "f8"][seed % 6]
    if dtype[0] != "f":
        return np.round(x * 500 + 15_000).astype(dtype)
    x = ((x + random.choice([0, 300])) * 10.0 ** random.integers(-20, 21)).astype(dtype)
    if gaps:
        x[random.random(x.shape) < 0.002] = np.nan
        flat(x)[:, 1] = np.nan
    return x


def outcome(model, x):
    model.fit(x)
    z = model.encode(x[:7])
    return model.embedding_, model.eigenvalues_, z, model.decode(z) - model.mean_


def assert_same(ours, theirs):
    for one, other in zip(ours, theirs, strict=True):
        assert_close(np.asarray(one, np.float64), other, 5e-3)


@every_method
@seeds
def test_budget_threads_and_files_do_not_matter(method, seed, tmp_path, monkeypatch):
    x, random = random_record(seed), np.random.default_rng(seed)
    expected = outcome(make(method), x)
    cuts = np.sort(random.choice(np.arange(1, len(x)), 3, replace=False))
    for i, piece in enumerate(np.split(x, cuts)):
        np.save(tmp_path / f"part{i}.npy", piece)
    monkeypatch.setenv("GPU_DR_THREADS", str(random.choice([1, 3, 5])))
    model = make(method, memory_limit=random.uniform(1e6, 3e6))
    assert_same(outcome(model, dr.load(tmp_path)), expected)


@every_method
@seeds
def test_the_device_and_a_saved_file_do_not_matter(method, seed, gpu, tmp_path):
    x = random_record(seed + 100)
    live = make(method, device="cpu")
    expected = outcome(live, x)
    assert_same(outcome(make(method, device="cuda"), x), expected)
    live.save(tmp_path / "model.h5")
    loaded = dr.load_model(tmp_path / "model.h5")
    z = loaded.encode(x[:7])
    results = loaded.embedding_, loaded.eigenvalues_, z, loaded.decode(z) - loaded.mean_
    assert_same(results, expected)


@seeds
def test_distances_and_neighbours_are_those_of_float64(seed, device):
    x = random_record(seed + 200, gaps=False)
    exact = cdist(*[flat(x).astype("f8")] * 2)
    squared = dr.ops.squared_distances(x, device=device)
    np.testing.assert_allclose(squared.astype("f8"), exact**2, rtol=3e-4)
    distances, indices = dr.ops.knn(x, 6, device=device)
    np.testing.assert_allclose(distances, np.sort(exact)[:, 1:7], rtol=1e-5)
    np.testing.assert_allclose(np.take_along_axis(exact, indices, 1), distances, rtol=1e-5)


@every_method
@seeds
def test_shifting_and_rotating_leave_the_embedding_alone(method, seed):
    x, random = flat(sheet(80, seed=seed)), np.random.default_rng(seed)
    moved = x @ ortho_group.rvs(24, random_state=seed) + random.normal(0, 1e4, 24)
    assert_close(make(method).fit_transform(moved), make(method).fit_transform(x), 1e-5)


@every_method
@pytest.mark.parametrize("damage", ["coordinates", "eigenvalues", "space"])
def test_a_state_whose_parts_do_not_fit_is_refused(method, damage):
    model = make(method).fit(sheet(30))
    state = model._state()
    other = make(method, 3).fit(sheet(31, (5, 6)))._state()
    type(model).from_state(state)
    with pytest.raises(ValueError, match="not valid"):
        type(model).from_state(state | {damage: other[damage]})
