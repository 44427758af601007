"""What SPOD, DMD, multiscale and filtered POD all take, and all refuse."""

import pickle

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import gpu_dr as dr
from tests.flow.records import DT, TIMED, record, summary, waves


@pytest.fixture(params=TIMED)
def make(request):
    return TIMED[request.param]


def test_layouts_and_devices_agree(make, device):
    x = waves(shape=(2, 4, 4, 4))
    expected = summary(make(device="cpu").fit(record(x.reshape(200, -1))))
    places = dict(zip("xy", np.random.default_rng(0).random((2, 64)), strict=True))
    for stack in (
        record(x, axes="tczyx"),
        record(x.reshape(200, 2, 64).astype("f4"), axes="tcp", **places),
    ):
        assert_allclose(summary(make(device=device).fit(stack)), expected, rtol=2e-3, atol=2e-4)


def test_weights_act_as_a_scale_on_the_points(make):
    x, weights = waves(shape=(30,)), np.linspace(0.2, 3, 30)
    found, expected = make(weights=weights).fit(record(x)), make().fit(record(x * weights**0.5))
    assert_allclose(np.ravel(found.eigenvalues_)[:4], np.ravel(expected.eigenvalues_)[:4], 1e-5)
    assert_allclose(found.reconstruct() * weights**0.5, expected.reconstruct(), atol=1e-4)


def test_a_record_beyond_the_budget(make, tmp_path):
    np.save(tmp_path / "x.npy", x := waves(shape=(2, 100, 120)).astype("f4"))
    found = make(memory_limit=16e6).fit(record(tmp_path / "x.npy"))
    assert_allclose(summary(found), summary(make().fit(record(x))), rtol=2e-3, atol=2e-4)


def test_dask(make):
    chunks = pytest.importorskip("dask.array").from_array(waves(), (50, -1, -1, -1))
    assert_allclose(summary(make().fit(record(chunks))), summary(make().fit(record())), 1e-5, 1e-6)


@pytest.mark.filterwarnings("ignore::gpu_dr.GpuDrWarning")
def test_gaps_spurious_vectors_and_lost_frames(make):
    t, c, y, x = np.ogrid[:200, :2, :16, :20]
    clean = 2 + np.cos(0.39 * t - 0.3 * x + c) + 0.6 * np.cos(0.98 * t - 0.3 * y + c)
    random = np.random.default_rng(0)
    clean += 0.02 * random.standard_normal(clean.shape)
    luck = random.random((200, 1, 16, 20))
    dirty = np.where(luck < 0.01, random.uniform(-30, 30, clean.shape), clean)
    dirty = np.where(luck > 0.98, np.nan, dirty)
    dirty[77] = np.nan
    found = make().fit(record(dirty))
    assert found.n_outliers_ > 500 and found.n_bridged_ == 1
    assert_allclose(summary(found), summary(make().fit(record(clean))), rtol=0.05, atol=0.01)


def test_saved_pickled_cloned_and_exported(make, tmp_path):
    model = make().fit(record(x=np.arange(8), y=np.arange(6.0) ** 2, units="m/s"))
    model.save(tmp_path / "model.h5")
    for again in (dr.load_model(tmp_path / "model.h5"), pickle.loads(pickle.dumps(model))):
        assert_allclose(summary(again), summary(model))
        assert_allclose(again.reconstruct()[:5], model.reconstruct()[:5])
        assert again.metadata_.units == "m/s" and again.route_.startswith("cpu")
    assert clone(model).get_params() == model.get_params()
    for suffix in ("h5", "mat", "dat", "vtkhdf"):
        model.export(tmp_path / f"modes.{suffix}")
    with h5py.File(tmp_path / "modes.h5") as file:
        modes = file["modes_real" if "modes_real" in file else "modes"][()]
    assert_allclose(modes, np.real(model.modes_).reshape(modes.shape))


def test_what_is_wrong_with_the_times_is_named(make):
    if not isinstance(make(), dr.FilteredPOD):
        with pytest.raises(dr.InputError, match="no dt"):
            make().fit(waves())
    with pytest.raises(dr.InputError, match="runs have dt from"):
        make().fit(dr.load({"a": waves(), "b": waves()}, dt={"a": DT, "b": 2 * DT}))
    xarray = pytest.importorskip("xarray")
    times = np.random.default_rng(0).uniform(0.5, 1.5, 200).cumsum()
    with pytest.raises(dr.InputError, match="uneven"):
        make().fit(xarray.DataArray(waves(shape=(6, 8)), {"time": times}, ("time", "y", "x")))


def test_shuffled_snapshots_are_said_not_to_be_time_resolved(make):
    assert make().fit(record()).time_resolved_
    with pytest.warns(dr.GpuDrWarning, match="not time-resolved"):
        model = make().fit(record(np.random.default_rng(0).permutation(waves())))
    assert not model.time_resolved_
