import numpy as np
import pytest

import gpu_dr as dr
from tests.methods.cases import assert_close, every_method, flat, make, sheet

pytestmark = pytest.mark.filterwarnings("ignore::gpu_dr.errors.GpuDrWarning")


@every_method
@pytest.mark.parametrize("masked", [False, True])
def test_a_body_is_left_out_and_comes_back_as_nan(method, masked, device):
    x, body = sheet(50), np.zeros((4, 6), bool)
    body[1:3, 2:4] = True
    hidden = np.broadcast_to(body, x.shape).copy()
    hidden[:10, 1, 2] = False  # valid now and then, but under min_valid
    given = np.ma.array(x, mask=hidden) if masked else np.where(hidden, np.nan, x)
    with pytest.warns(dr.GpuDrWarning, match="4 of 24 points"):
        model = make(method, device=device).fit(given)
    expected = make(method, device="cpu").fit(x[:, ~body])
    assert (model.n_left_out_, model.n_filled_) == (4, 0)
    assert_close(model.embedding_, expected.embedding_, 1e-7)
    assert_close(model.encode(x[:5]), expected.encode(x[:5, ~body]), 1e-7)
    decoded = model.decode(model.embedding_[:5])
    assert np.isnan(decoded[:, body]).all() and np.isnan(model.mean_[body]).all()
    assert_close(decoded[:, ~body], expected.decode(expected.embedding_[:5]), 1e-6)


@every_method
def test_gaps_in_planar_fields_are_filled_exactly(method, device):
    y, x = np.mgrid[:5, :7]
    planes = np.einsum("tck,kyx->tcyx", sheet(60, (2, 3)), [x, y, np.ones_like(x)])
    given = planes.copy()
    given[3, :, 2, 2] = given[41, 0, 1, 5] = given[41, 1, 3, 1] = np.nan
    with pytest.warns(dr.GpuDrWarning, match="4 missing values"):
        model = make(method, device=device).fit(given)
    whole = make(method, device=device).fit(planes)
    assert model.n_filled_ == 4
    assert_close(model.embedding_, whole.embedding_, 1e-7)
    assert_close(whole.encode(given[[3, 41]]), whole.encode(planes[[3, 41]]), 1e-7)


@pytest.mark.parametrize("method", ["POD", "Isomap"])
def test_plain_rows_take_the_mean_in_time(method):
    x = flat(sheet(40)).copy()
    x[7, 3] = np.nan
    filled = np.where(np.isnan(x), np.nanmean(x, axis=0), x)
    whole = make(method).fit(filled)
    assert_close(make(method).fit(x).embedding_, whole.embedding_, 1e-9)
    assert_close(whole.encode(x[7:8]), whole.encode(filled[7:8]), 1e-9)


def test_large_holes_are_filled():
    x = sheet(40, (9, 9)).copy()
    x[4, 1:8, :6] = np.nan
    pod = dr.POD().fit(x)
    assert pod.n_filled_ == 42 and np.isfinite(pod.embedding_).all()


@every_method
def test_lost_frames_take_no_part(method, tmp_path):
    x, lost = sheet(70, (9, 9)).copy(), [0, 17, 18, 69]
    x[:, :3] = np.nan  # a body, whose points do not count
    x[[0, 17, 69]] = x[18, 3:8] = x[18, 8, 4:] = np.nan
    x[18, :3] = 1
    kept = np.delete(np.arange(70), lost)
    with pytest.warns(dr.GpuDrWarning, match="are lost: 0, 17, 18, 69"):
        model = make(method).fit(x)
    expected = make(method).fit(x[kept])
    model.save(tmp_path / "model.h5")
    for each in (model, dr.load_model(tmp_path / "model.h5")):
        assert each.lost_.tolist() == lost
        for z in (each.embedding_, each.encode(x)):
            assert np.isnan(z[lost]).all()
            assert_close(z[kept], expected.embedding_, 1e-6)
        pairs = (
            (each.decode(z), expected.decode(z[kept])),
            (each.reconstruct(), expected.reconstruct()),
        )
        for found, wanted in pairs:
            assert np.isnan(np.asarray(found)[lost]).all()
            assert_close(np.asarray(found)[kept], wanted, 1e-6)
        assert each.score(x) == pytest.approx(expected.score(x[kept]))


def test_most_frames_may_be_lost(device):
    x = sheet(60).copy()
    x[20:] = np.nan
    assert_close(
        dr.POD(device=device).fit(x).embedding_[:20], dr.POD().fit(x[:20]).embedding_, 1e-9
    )
    with pytest.raises(ValueError, match="only 19 are available.*40 snapshots are lost"):
        dr.POD(22, device=device).fit(x)


def test_a_lost_frame_goes_through_the_commands(run_cli, tmp_path):
    x = sheet(40).copy()
    x[7] = np.nan
    np.save(tmp_path / "x.npy", x)
    out = tmp_path / "out"
    assert (
        run_cli("embed", tmp_path / "x.npy", "--save-model", "--export", "mat", "-o", out)[0] == 0
    )
    assert run_cli("decode", out / "model.h5", out / "embedding.csv", "-o", out / "x.npy")[0] == 0
    assert np.isnan(np.load(out / "x.npy")).any(axis=(1, 2)).nonzero()[0].tolist() == [7]


@pytest.mark.parametrize("center", [True, False])
def test_partial_fit_follows_the_share_of_valid_times(center, tmp_path):
    x = sheet(120, (5, 6), noise=0).copy()
    x[:10, 0, 0] = x[15:, 4, 5] = x[:, 2, 2] = x[50:55] = x[71] = np.nan
    pod = dr.POD(3, center)
    for start in range(0, 120, 5):
        pod.partial_fit(x[start : start + 5])
        if start == 30:
            pod.save(tmp_path / "pod.h5")
            pod = dr.load_model(tmp_path / "pod.h5")
    whole = dr.POD(3, center).fit(x)
    assert np.isnan(pod.mean_).nonzero()[0].tolist() == [2, 4]
    assert pod.lost_.tolist() == whole.lost_.tolist() == [50, 51, 52, 53, 54, 71]
    assert_close(pod.singular_values_, whole.singular_values_, 0.01)
    assert_close(pod.embedding_[20:], whole.embedding_[20:], 0.03)


def test_gappy_pod_recovers_data_of_low_rank(device):
    x = sheet(80, (6, 8), noise=0)
    given = np.where(np.random.default_rng(0).random(x.shape) < 0.15, np.nan, x)
    pod = dr.POD(5, fill="gappy", device=device).fit(given)
    assert_close(pod.reconstruct(), x, 0.01)
    assert_close(pod.decode(pod.encode(given[:5])), x[:5], 0.01)


def test_infinity_and_data_without_valid_points_are_named():
    x = sheet(30).copy()
    x[17, 0, 0] = np.inf
    with pytest.raises(ValueError, match="Snapshot 17 holds infinity"):
        dr.POD().fit(x)
    with pytest.raises(ValueError, match="No point is valid"):
        dr.POD().fit(np.full((9, 4), np.nan))


@pytest.mark.parametrize("axis", [1, 3])
def test_a_gap_takes_nothing_from_another_component(axis):
    x = np.random.default_rng(0).normal([10, 0], 0.1, (30, 8, 9, 2))
    x = x if axis == 3 else x.reshape(30, 72, 2).swapaxes(1, 2).copy()
    place = (3, 4, 4, 0) if axis == 3 else (3, 0, 40)
    x[place] = np.nan
    assert np.asarray(dr.POD(29).fit(x).reconstruct())[place] == pytest.approx(10, abs=0.1)
