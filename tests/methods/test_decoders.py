import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn.base import clone
from sklearn.kernel_ridge import KernelRidge
from sklearn.manifold._locally_linear import barycenter_weights

import gpu_dr as dr
from gpu_dr.methods.decoders.validation import time_folds
from tests.methods.cases import assert_close, flat, make, manifold_methods, sheet


@pytest.mark.parametrize(("k", "reg"), [(10, 1e-6), (10, 1e-4), (30, 0.1), (2, 1e-3)])
def test_the_neighbour_decoder_is_the_papers(k, reg, device):
    x = flat(sheet(60))
    model = dr.Isomap(decoder=dr.NeighborDecoder(k, reg), device=device).fit(x)
    z = model.embedding_
    others = np.argsort(cdist(z, z))[:, 1 : k + 1]
    expected = np.einsum("ij,ijk->ik", barycenter_weights(z, z, others, reg=reg), x[others])
    assert_close(model.reconstruct(), expected, 1e-7)


@pytest.mark.parametrize("count", [3, 80])
def test_kernel_ridge_is_that_of_scikit_learn(count, device):
    x = flat(sheet(50))
    model = dr.Isomap(decoder=dr.KernelRidgeDecoder(0.05, 0.01), device=device).fit(x)
    z = np.random.default_rng(0).normal(0, 2, (count, 2))
    peer = KernelRidge(alpha=0.01, kernel="rbf", gamma=0.05).fit(model.embedding_, x - x.mean(0))
    assert_close(model.decode(z), peer.predict(z) + x.mean(0), 1e-6)


def test_the_taylor_decoder_is_exact_on_a_plane(device):
    random = np.random.default_rng(0)
    x = random.standard_normal((60, 2)) @ random.standard_normal((2, 9)) + 5
    model = dr.MDS(decoder=dr.TaylorDecoder(), device=device).fit(x[:50])
    assert_close(model.decode(model.encode(x[50:])), x[50:], 1e-6)


@pytest.mark.parametrize("n", [40, 300])
@pytest.mark.parametrize(
    "decoder", ["neighbor", "taylor", dr.KernelRidgeDecoder(0.5, 1e-4), "auto"]
)
def test_no_snapshot_decodes_from_itself(decoder, n):
    marks = 1e-3 * np.eye(n)  # each snapshot has a point of its own
    x = np.column_stack([marks, flat(sheet(n))])
    rebuilt = np.asarray(dr.Isomap(decoder=decoder).fit(x).reconstruct())
    assert np.abs(np.diag(rebuilt[:, :n])).max() < 1e-10
    assert_close(rebuilt[:, :n].sum(axis=1), np.full(n, 1e-3), 1e-6)


# Kernel PCA's first two coordinates fold this sheet onto itself, which no decoder can undo.
@pytest.mark.parametrize(("method", "size"), [("KernelPCA", 3), ("Isomap", 2), ("LLE", 2)])
def test_auto_is_accurate_on_a_manifold_and_harmless_on_noise(method, size):
    x = sheet(400, noise=0)
    assert -make(method, size).fit(x[:350]).score(x[350:]) < 0.05
    noise = np.random.default_rng(0).standard_normal((300, 200))
    assert -make(method, 5).fit(noise[:250]).score(noise[250:]) < 1.01


@pytest.mark.parametrize("n", [2, 3, 17, 1000])
def test_folds_keep_neighbours_in_time_apart(n):
    for fold in time_folds(n):
        assert np.abs(fold.train[:, None] - fold.test).min() > n // 180


@manifold_methods
def test_a_model_notices_that_its_training_data_changed(method, device):
    x = sheet(40).copy()
    model = make(method, device=device).fit(x)
    lazy = model.reconstruct()
    x[31, 2, 2] += 1e-9
    uses = [lambda: model.decode(model.embedding_), lazy.__array__]
    if method != "MDS":  # which encodes with its own axes
        uses.append(lambda: model.encode(x))
    for use in uses:
        with pytest.raises(ValueError, match="changed since fit"):
            use()


def test_reconstruction_error_is_a_ratio_of_norms(device):
    x = flat(sheet(30))
    guess = x + np.random.default_rng(0).normal(0, 0.1, x.shape)
    for name, order in (("frobenius", "fro"), ("spectral", 2)):
        expected = np.linalg.norm(x - guess, order) / np.linalg.norm(x, order)
        assert dr.reconstruction_error(x, guess, name, device=device) == pytest.approx(expected)
    assert dr.reconstruction_error(x, x, "spectral") == 0
    unsigned = np.array([[3, np.uint8(4)]], "u1")
    assert dr.reconstruction_error(unsigned, unsigned + 1) == pytest.approx(2**0.5 / 5)
    assert dr.reconstruction_error([[3.0, np.nan, 7]], [[4.0, 1, np.nan]]) == pytest.approx(1 / 3)


def test_residual_variance_is_one_less_the_squared_correlation():
    model = dr.Isomap(1).fit(sheet())
    paths = np.asarray(model.geodesics_)
    expected = 1 - np.corrcoef(squareform(paths, checks=False), pdist(model.embedding_))[0, 1] ** 2
    for given in (paths, model.geodesics_):
        assert dr.residual_variance(given, model.embedding_) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_residual_variance_keeps_its_digits_where_distances_are_nearly_equal(dtype, device):
    x = np.random.default_rng(0).standard_normal((300, 2000)) * np.geomspace(5, 1, 2000)
    distances, z = pdist(x) * 1e12, x[:, :40] + 1e3
    expected = 1 - np.corrcoef(distances, pdist(z))[0, 1] ** 2
    found = dr.residual_variance(squareform(distances).astype(dtype), z, device=device)
    assert found == pytest.approx(expected, abs=1e-4 if dtype == "f4" else 1e-9)


def test_residual_variance_of_a_long_record_comes_from_a_sample(monkeypatch):
    monkeypatch.setattr("gpu_dr.methods.metrics._MOST_ENTRIES", 10_000)
    x = flat(sheet(400))
    with pytest.warns(dr.GpuDrWarning, match="100 of 400 rows"):
        found = dr.residual_variance(cdist(x, x), x[:, :2])
    assert found == pytest.approx(1 - np.corrcoef(pdist(x), pdist(x[:, :2]))[0, 1] ** 2, abs=0.01)


def test_the_choice_does_not_depend_on_the_units():
    x = sheet(200, noise=0.2)
    small, large = (dr.Isomap().fit(x * scale).reconstruct() for scale in (2.0**-20, 2.0**20))
    assert_close(np.asarray(small) * 2.0**40, np.asarray(large), 1e-6)


@pytest.mark.parametrize("count", [5, 300], ids=["few rows", "more rows than centres"])
@pytest.mark.parametrize(
    "decoder", [dr.KernelRidgeDecoder(0.05, 1e-7), dr.NeighborDecoder(), dr.TaylorDecoder()]
)
def test_beyond_max_gain_the_nearest_snapshots_are_averaged(decoder, count, device):
    x = flat(sheet(60, noise=0.1))
    model = dr.MDS(decoder=decoder, device=device).fit(x)
    z = np.resize(model.embedding_, (count, 2))
    z[1] = 1.5 * z.max(axis=0)
    expected = model.decode(z)
    assert (
        np.abs(expected[1] - x[np.argsort(cdist(z, model.embedding_)[1])[:8]].mean(0)).max() > 0.1
    )
    expected[1] = x[np.argsort(cdist(z, model.embedding_)[1])[:8]].mean(axis=0)
    model.set_params(decoder=clone(decoder).set_params(max_gain=1.05))
    assert_close(model.decode(z), expected, 1e-7)


def test_the_default_decoder_is_tame_in_a_hole_of_the_training_data():
    turn = np.linspace(0, 60 * np.pi, 900)
    cone = np.column_stack([np.cos(turn), np.sin(turn), turn / 30])
    random = np.random.default_rng(0)
    x = cone @ random.standard_normal((3, 100)) + 0.3 * random.standard_normal((900, 100))
    train, hole = np.delete(x, np.s_[350:550], axis=0), x[400:500]
    with pytest.warns(dr.GpuDrWarning, match="pieces"):
        model = dr.LLE(4).fit(train)
    unlimited = clone(model.decoder_).set_params(max_gain=None)
    assert -model.score(hole) < 1.2
    assert -model.set_params(decoder=unlimited).score(hole) > 2
