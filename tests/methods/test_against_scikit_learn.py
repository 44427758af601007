import pickle

import numpy as np
import pytest
from scipy.spatial.distance import pdist
from sklearn.base import clone
from sklearn.decomposition import PCA, KernelPCA
from sklearn.linear_model import Ridge
from sklearn.manifold import Isomap, LocallyLinearEmbedding
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import gpu_dr as dr
from tests.methods.cases import assert_close, every_method, flat, make, sheet, signs_between


def peer(method, x):
    """The fitted estimator, its embedding and its eigenvalues."""
    if method in ("POD", "MDS"):
        model = PCA(3, svd_solver="full")
        return model, model.fit_transform(x), model.singular_values_**2
    if method == "KernelPCA":
        gamma = -np.log(1e-3) / pdist(x, "sqeuclidean").max()
        model = KernelPCA(3, kernel="rbf", gamma=gamma, eigen_solver="dense")
        return model, model.fit_transform(x), model.eigenvalues_
    if method == "Isomap":
        model = Isomap(n_neighbors=10, n_components=3, eigen_solver="dense")
        return model, model.fit_transform(x), model.kernel_pca_.eigenvalues_
    model = LocallyLinearEmbedding(n_neighbors=10, n_components=3, eigen_solver="dense")
    return model, model.fit_transform(x), np.array([model.reconstruction_error_])


@every_method
@pytest.mark.parametrize(("n", "dtype", "tolerance"), [(70, "f8", 1e-7), (230, "f4", 2e-3)])
def test_fit_and_encode_agree(method, n, dtype, tolerance, device):
    x, new = sheet(n).astype(dtype), sheet(9, seed=1).astype(dtype)
    theirs, embedding, eigenvalues = peer(method, flat(x).astype("f8"))
    ours = make(method, 3, device=device).fit(x)
    signs = signs_between(ours.embedding_, embedding)
    assert ours.embedding_.dtype == dtype
    assert_close(ours.embedding_, embedding * signs, tolerance)
    found = ours.eigenvalues_.sum() if method == "LLE" else ours.eigenvalues_
    np.testing.assert_allclose(found, eigenvalues, rtol=tolerance)
    assert_close(ours.encode(new), theirs.transform(flat(new).astype("f8")) * signs, tolerance)


@pytest.mark.parametrize("method", ["Isomap", "LLE"])
def test_the_search_by_bounds_agrees(method, device, monkeypatch):
    monkeypatch.setattr("gpu_dr.backend.tuning.ALWAYS_GRAM", 0)
    monkeypatch.setattr("gpu_dr.backend.tuning.TO_SELECT", 1e6)
    x, new = sheet(260, (300,)), sheet(9, (300,), seed=1)
    theirs, embedding, _ = peer(method, x)
    ours = make(method, 3, device=device).fit(x)
    signs = signs_between(ours.embedding_, embedding)
    assert_close(ours.embedding_, embedding * signs, 1e-6)
    assert_close(ours.encode(new), theirs.transform(new) * signs, 1e-6)


def test_geodesics_are_those_of_scikit_learn(device):
    x = sheet(60)
    expected = peer("Isomap", flat(x))[0].dist_matrix_
    geodesics = dr.Isomap(3, device=device).fit(x).geodesics_
    assert_close(np.asarray(geodesics), expected, 1e-9)
    for index in (
        7,
        slice(40, 3, -5),
        [5, 2, 5],
        (slice(3), slice(4, 9)),
        (3, 8),
        ([1, 0], [4, 5]),
    ):
        assert_close(geodesics[index], expected[index], 1e-9)


@every_method
@pytest.mark.filterwarnings("ignore")
def test_estimator_checks(method):
    # The checks' data sets are as small as 10 rows by 2 columns.
    model = make(method, 1, **({"n_neighbors": 5} if method in ("Isomap", "LLE") else {}))
    results = check_estimator(model, on_fail=None)
    failures = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    assert len(results) > 40
    assert not failures


@every_method
def test_pipeline_search_clone_and_pickle(method):
    x = flat(sheet(120))
    pipeline = make_pipeline(make(method), Ridge(1e-9))
    search = GridSearchCV(pipeline, {f"{method.lower()}__n_components": [1, 3]}, cv=2)
    assert list(search.fit(x, x[:, 0]).best_params_.values()) == [3]
    by_own_score = GridSearchCV(make(method), {"n_components": [1, 2]}, cv=2).fit(x)
    model = by_own_score.best_estimator_
    assert model.n_components_ == 2
    assert not hasattr(clone(model), "embedding_")
    copy = pickle.loads(pickle.dumps(model))
    assert_close(copy.decode(copy.encode(x[:5])), model.decode(model.encode(x[:5])), 1e-9)


@pytest.mark.parametrize("method", ["Isomap", "LLE"])
def test_many_queries_get_the_coordinates_of_few(method):
    model, new = make(method).fit(sheet(900, (30, 30))), sheet(850, (30, 30), seed=1)
    by_few = np.concatenate([model.encode(piece) for piece in np.split(new, 2)])
    with dr.profile() as recorded:
        assert_close(model.encode(new), by_few, 1e-9)
    assert any("project" in row.path for row in recorded.rows)
