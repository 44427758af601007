"""The sweep's shortcuts against the plain way: fit, encode and decode at each size."""

import pickle

import numpy as np
import pytest
from scipy.spatial.distance import pdist, squareform
from sklearn.decomposition import PCA
from sklearn.manifold import Isomap

import gpu_dr as dr
from gpu_dr.comparison.recommendation import advice, recommended
from gpu_dr.models import method_named, methods_of
from gpu_dr.profiling.timeline import timing_stages
from tests.methods.cases import flat, sheet

pytestmark = pytest.mark.filterwarnings("ignore::gpu_dr.GpuDrWarning")


def plain_errors(x, row, result, weights=None, **settings):
    def model():
        made = method_named(row["method"])(row["n_components"], weights=weights, device="cpu")
        given = {name: row[name] for name in ("n_neighbors", "kernel_floor")} | settings
        return made.set_params(**{k: v for k, v in given.items() if k in made.get_params()})

    def relative(truth, guess, mean):
        roots = 1 if weights is None else np.sqrt(weights)
        wrong, size = (roots * (truth.astype("f8") - other) for other in (guess, mean))
        return np.sqrt(np.nansum(wrong**2) / np.nansum(size**2))

    train, test = x[result.train], x[result.test]
    partial = model().fit(train)
    return (
        relative(x, np.asarray(model().fit(x).reconstruct()), x.mean(0, "f8")),
        relative(test, partial.decode(partial.encode(test)), train.mean(0, "f8")),
    )


def assert_plain(x, result, tolerance, **settings):
    assert result.rows
    for row in result.rows:
        expected = plain_errors(x, row, result, **settings)
        assert (row["error"], row["held_out_error"]) == pytest.approx(expected, tolerance), row


@pytest.mark.parametrize("shape", [(4, 6), (8, 9)], ids=["by a pass", "by the Gram matrix"])
def test_errors_are_those_of_fit_encode_and_decode(shape, device):
    x = sheet(70, shape, noise=0.1) + 50
    assert_plain(x, dr.compare(x, (1, 3), methods_of("compare"), device=device), 1e-5)


@pytest.mark.parametrize("decoder", ["neighbor", "taylor", "linear", dr.KernelRidgeDecoder(1, 0.1)])
def test_with_each_decoder_and_weights(decoder):
    x, weights = sheet(70, (8, 9), noise=0.1), np.linspace(0, 2, 9)
    result = dr.compare(x, (1, 2), ["kpca", "lle"], decoder=decoder, weights=weights)
    assert_plain(x, result, 1e-5, decoder=decoder, weights=weights)


def test_sweeping_the_neighbours_and_the_kernel_floor():
    x = sheet(70, noise=0.1)
    result = dr.compare(x, 2, n_neighbors=[8, 14], kernel_floor=np.array([0.01, 0.3]))
    assert [(row["method"], row["n_neighbors"] or row["kernel_floor"]) for row in result.rows] == [
        *[("pod", None), ("kpca", 0.01), ("kpca", 0.3)],
        *[("isomap", 8), ("isomap", 14), ("lle", 8), ("lle", 14)],
    ]
    assert_plain(x, result, 1e-5)


def test_errors_below_the_gram_matrixs_rounding_are_measured_on_the_data():
    x = sheet(120, (16, 16), noise=2e-4).astype("f4")
    result = dr.compare(x, (2, 5), "pod")
    assert result.rows[1]["error"] < 1e-3
    assert_plain(x, result, 2e-3)


def test_a_masked_body_is_left_out():
    x = sheet(70, (8, 9), noise=0.1).copy()
    x[:, 2:4, 3] = np.nan
    result = dr.compare(x, 2)
    assert_plain(x, result, 1e-5)
    assert any("left out" in note for note in result.notes)
    for view in result.portrait.views.values():
        assert (np.isnan(view.snapshot) == np.isnan(x[0])).all()


def test_pod_and_residual_variance_are_those_of_scikit_learn():
    x = flat(sheet(90, noise=0.05))
    peer, left = Isomap(n_neighbors=10).fit(x), 1 - PCA(2).fit(x).explained_variance_ratio_.sum()
    paths = squareform(peer.dist_matrix_, checks=False)
    pod, isomap = dr.compare(x, 2, ["pod", "isomap"]).rows
    assert pod["error"] == pytest.approx(left**0.5)
    for row, z in ((pod, PCA(2).fit_transform(x)), (isomap, peer.embedding_)):
        expected = 1 - np.corrcoef(paths, pdist(z))[0, 1] ** 2
        assert row["residual_variance"] == pytest.approx(expected, rel=1e-5)


def test_neighbours_in_time_flatter_only_the_fitted_error():
    noise = np.random.default_rng(0).standard_normal((150, 300))
    result = dr.compare(np.repeat(noise, 2, axis=0), (2, 6))  # each frame twice
    assert min(row["held_out_error"] for row in result.rows) > 0.99
    assert "No method" in result.recommendation
    leaky = dr.compare(np.repeat(noise, 2, axis=0), 2, "isomap", decoder="taylor").rows[0]
    assert leaky["error"] < 0.1 and leaky["held_out_error"] > 1


@pytest.mark.parametrize(
    ("n", "gap", "expected"), [(20, None, 1), (100, 0, 0), (600, None, 6), (450, 7, 7)]
)
def test_held_out_blocks_are_a_fifth_and_lie_apart_from_the_rest(n, gap, expected):
    result = dr.compare(sheet(n), 1, "pod", gap=gap)
    assert len(result.test) == pytest.approx(n / 5, abs=3)
    assert np.abs(result.train[:, None] - result.test).min() == expected + 1


def test_one_gram_matrix_serves_the_whole_sweep():
    with timing_stages() as timeline:
        dr.compare(sheet(90, (10, 12), noise=0.1), (1, 2), n_neighbors=(8, 12))
    names = [span.stage.name for span in timeline.spans]
    assert names.count("Gram matrix") == 1 and "errors" not in names


def test_out_of_core(tmp_path, device):
    x = sheet(60, (60, 100), noise=0.1).astype("f4")
    np.save(tmp_path / "x.npy", x)
    small = dr.compare(dr.load(tmp_path / "x.npy"), 2, memory_limit=x.nbytes, device=device)
    for row, expected in zip(small.rows, dr.compare(x, 2, device="cpu").rows, strict=True):
        for name in ("error", "held_out_error", "residual_variance"):
            assert row[name] == pytest.approx(expected[name], 2e-3)


def test_data_that_is_on_the_gpu_already(gpu):
    x = sheet(50, (8, 9), noise=0.1)
    result = dr.compare(gpu.asarray(x), 2, ["pod", "isomap"], color=gpu.arange(50))
    assert_plain(x, result, 1e-5)


def test_a_size_that_splits_a_periodic_pair_is_noted():
    phase = np.arange(120) * 2 * np.pi / 12
    x = np.column_stack([f(h * phase) / h for h in (1, 2) for f in (np.cos, np.sin)])
    notes = " ".join(dr.compare(x, (1, 2, 4), "pod").notes)
    assert "POD: Eigenvalues 1 and 2 are equal" in notes and "2 and 3" not in notes


def test_landmarks_serve_where_no_square_matrix_fits():
    x = sheet(1500, noise=0.05)
    settings = {"methods": ["pod", "kpca", "isomap"], "decoder": "taylor", "memory_limit": 1.2e7}
    with pytest.raises(MemoryError, match="n_landmarks"):
        dr.compare(x, 2, **settings)
    result = dr.compare(x, 2, n_landmarks=100, **settings)
    assert_plain(x, result, 1e-5, n_landmarks=100, decoder="taylor")


@pytest.mark.parametrize("method", ["pod", "isomap"])
def test_stored_bytes_are_about_those_of_the_saved_model(method, tmp_path):
    x = sheet(60, (100, 200), noise=0.1).astype("f4")
    model = method_named(method)(30 if method == "pod" else 2).fit(x)
    (model if method == "pod" else model.compact(16)).save(tmp_path / "model.h5")
    row = dr.compare(x, 30 if method == "pod" else 2, method).rows[0]
    assert row["stored_bytes"] == pytest.approx((tmp_path / "model.h5").stat().st_size, rel=0.15)


def test_sizes_beyond_the_rank_are_left_out_with_a_note():
    x = flat(sheet(60, noise=0))
    with pytest.warns(dr.GpuDrWarning, match="POD: Only 5 components"):
        result = dr.compare(x, range(4, 8), "pod")
    assert [row["n_components"] for row in result.rows] == [4, 5]
    assert result.best["n_components"] == 5 and result.best["held_out_error"] < 1e-9


def test_the_result_holds_no_data_and_can_be_pickled():
    x = sheet(400, (30, 30))
    result = dr.compare(x, 2, ["pod", "lle"], decoder="linear")
    assert len(pickled := pickle.dumps(result)) < x.nbytes / 10
    assert pickle.loads(pickled).rows == result.rows


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_components": []}, "n_components takes one value or"),
        ({"n_components": [0, 1]}, "whole number"),
        ({"n_components": 0.9}, "whole number"),
        ({"n_components": 30, "methods": "pod"}, "fewer than 30 components"),
        ({"methods": "pca"}, "no method 'pca'"),
        ({"n_neighbors": 40}, "leaves 34 of the 50 snapshots"),
        ({"held_out": 1}, "held_out"),
        ({"gap": -1}, "gap"),
        ({"kernel_floor": [0.1, 2]}, "kernel_floor"),
        ({"decoder": "magic"}, "decoder must be"),
        ({"shown": 11}, "not among the sizes"),
        ({"color": np.arange(49)}, "50 snapshots"),
        ({"color": ["a"] * 50}, "must hold numbers"),
        ({"probes": [(1, 9)]}, "whose y runs from 0 to 3"),
        ({"probes": [1, 2]}, "pairs"),
        ({"length": 1, "speed": 1}, "time between snapshots"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(dr.GpuDrError, match=message):
        dr.compare(sheet(50), **settings)


def rows_of(**errors):
    return [
        {"method": method, "n_components": size, "held_out_error": error}
        | {"stored_bytes": 10 * size if method == "pod" else 999, "residual_variance": 1 - error}
        | {"n_neighbors": None, "kernel_floor": None}
        for method, series in errors.items()
        for size, error in enumerate(series, start=1)
    ]


def test_the_recommendation_is_the_smallest_that_is_nearly_as_good():
    rows = rows_of(pod=[0.9, 0.5, 0.201, 0.2], isomap=[0.8, 0.203, 0.2, 0.2])
    assert recommended(rows) is rows[5]
    assert "POD with 3 components does as well in 30 bytes" in " ".join(advice(rows, 999))
    tied = rows_of(isomap=[0.8, 0.2], pod=[0.9, 0.203])
    assert recommended(tied) is tied[3]
    assert "favours Isomap" in advice(tied, 999)[-1]
    later = advice(rows_of(pod=[0.9, 0.6, 0.1], lle=[0.8, 0.2, 0.2]), 999)
    assert "not levelled off" in later[0] and "POD with 3" in later[0]
    assert advice(rows_of(pod=[0.9, 0.6, 0.1, 0.1, 0.1]), 999)[0].startswith("Use POD with 3")
    assert "LLE with 2 components reaches 0.2, where POD with as many reaches 0.6." in later[1]


def test_the_real_jet(data_dir):
    result = dr.compare(dr.load(data_dir / "jet" / "jet.npz", variable="velocity"))
    largest = {row["method"]: row for row in result.rows if row["n_components"] == 10}
    assert largest["pod"]["error"] == pytest.approx(0.774, abs=1e-3)
    assert largest["pod"]["residual_variance"] == pytest.approx(0.641, abs=1e-3)
    assert largest["isomap"]["residual_variance"] == pytest.approx(0.438, abs=1e-3)
    assert result.best["method"] == "pod" and result.best["n_components"] >= 200  # its rank
    assert max(max(row["error"], row["held_out_error"]) for row in result.rows) <= 1.01
