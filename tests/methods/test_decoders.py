import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn.kernel_ridge import KernelRidge
from sklearn.manifold._locally_linear import barycenter_weights

import gpu_dr as dr
from gpu_dr.methods.decoders.selection import time_folds
from tests.methods.cases import assert_close, flat, make, manifold_methods, sheet


def test_the_neighbour_decoder_is_the_papers(device):
    x = flat(sheet(60))
    model = dr.Isomap(decoder=dr.NeighborDecoder(), device=device).fit(x)
    z = model.embedding_
    others = np.argsort(cdist(z, z))[:, 1:11]
    expected = np.einsum("ij,ijk->ik", barycenter_weights(z, z, others, reg=1e-6), x[others])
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


@pytest.mark.parametrize("method", ["KernelPCA", "Isomap", "LLE"])
def test_auto_is_accurate_on_a_manifold_and_harmless_on_noise(method):
    x = sheet(400, noise=0)
    assert -make(method, 2).fit(x[:350]).score(x[350:]) < 0.05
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
    for use in (lambda: model.decode(model.embedding_), lambda: model.encode(x), lazy.__array__):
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
