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


def test_large_holes_and_blank_snapshots_are_filled():
    x = sheet(40, (9, 9)).copy()
    x[4, 1:8, :6] = x[9] = np.nan
    pod = dr.POD().fit(x)
    assert pod.n_filled_ == 42 + 81
    assert np.abs(pod.embedding_[9]).max() < 0.05 * np.abs(pod.embedding_).max()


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
