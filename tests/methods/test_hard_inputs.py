"""Inputs that break other packages."""

import numpy as np
import pytest
from sklearn.manifold import Isomap

import gpu_dr as dr
from tests.methods.cases import assert_close, every_method, flat, make, sheet, signs_between


def layouts():
    counts = np.round(sheet(50) * 12 + 128).clip(0, 255)
    padded = np.zeros((100, 4, 12))
    padded[::2, :, ::2] = counts
    yield from (counts.astype(dtype) for dtype in ("u1", "u2", ">u2", "i8", "f2"))
    yield np.asfortranarray(counts)
    yield padded[::2, :, ::2]
    yield counts[::-1].copy()[::-1]


@every_method
def test_types_and_layouts_give_the_result_of_a_float_copy(method, device):
    expected = make(method, device="cpu").fit(next(layouts()).astype("f8"))
    for x in layouts():
        before = x.copy()
        x.flags.writeable = False
        assert_close(make(method, device=device).fit(x).embedding_, expected.embedding_, 2e-3)
        np.testing.assert_array_equal(x, before)


@every_method
def test_a_large_mean_costs_no_digits_and_comes_back(method, device):
    x = (sheet() + 2e4).astype("f4")
    model = make(method, device=device).fit(x)
    plain = make(method, device="cpu").fit(x - 2e4)
    assert_close(model.embedding_, plain.embedding_, 2e-3)
    assert_close(model.decode(model.embedding_) - 2e4, plain.decode(plain.embedding_), 5e-3)


@every_method
@pytest.mark.parametrize("scale", [1e-20, 1e20])
def test_extreme_units_only_rescale(method, scale):
    x = sheet().astype("f4")
    plain, scaled = make(method).fit(x), make(method).fit(x * np.float32(scale))
    unit = 1 if method in ("KernelPCA", "LLE") else scale
    assert_close(scaled.embedding_ / unit, plain.embedding_, 2e-3)
    assert_close(
        scaled.decode(scaled.encode(x[:3] * scale)) / scale, plain.decode(plain.encode(x[:3])), 1e-2
    )


@every_method
@pytest.mark.filterwarnings("ignore:The graph")
def test_repeated_snapshots_share_their_coordinates(method, device):
    x = sheet(70)[np.r_[0:70, [5] * 3, 20]]
    model = make(method, device=device).fit(x)
    assert_close(model.embedding_[70:], model.embedding_[[5, 5, 5, 20]], 0.02)
    assert np.isfinite(model.reconstruct()).all()
    if method == "Isomap":
        assert model.geodesics_[5][70] == 0


@pytest.mark.filterwarnings("ignore::UserWarning:sklearn", "ignore:Changing the sparsity")
@pytest.mark.parametrize("pieces", [2, 3])
def test_a_graph_in_pieces_is_joined_by_its_shortest_links(pieces, device):
    x = np.concatenate([flat(sheet(25, seed=i)) + 30 * np.eye(24)[i] for i in range(pieces)])
    with pytest.warns(dr.GpuDrWarning, match=f"{pieces} pieces"):
        isomap = dr.Isomap(2, 6, device=device).fit(x)
    assert_close(np.asarray(isomap.geodesics_), Isomap(n_neighbors=6).fit(x).dist_matrix_, 1e-9)
    with pytest.warns(dr.GpuDrWarning, match=f"{pieces} pieces"):
        lle = dr.LLE(2, 6, device=device).fit(x)
    assert lle.embedding_.shape == (len(x), 2)
    assert lle.eigenvalues_[0] > 1e-18


@pytest.mark.filterwarnings("ignore:The graph")
def test_many_pieces_are_all_joined():
    random = np.random.default_rng(0)
    groups = np.repeat(random.normal(0, 1e3, (3, 5)), 12, 0) + random.normal(0, 30, (36, 5))
    x = np.repeat(groups, 4, axis=0) + random.normal(0, 0.01, (144, 5))
    assert np.isfinite(np.asarray(dr.Isomap(2, 3).fit(x).geodesics_)).all()


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("method", ["POD", "MDS", "Isomap"])
def test_too_many_components_name_the_number_available(method, dtype, device):
    line = np.outer(np.arange(40) ** 2, [1, 2, -2, 4]).astype(dtype)
    with pytest.raises(ValueError, match="n_components=3, but only 1 are available"):
        make(method, 3, device=device).fit(line)


@every_method
def test_wrong_sizes_name_both_numbers(method):
    x = flat(sheet(30))
    with pytest.raises(ValueError, match="n_components=30, but only 2[49]"):
        make(method, 30).fit(x)
    model = make(method).fit(x)
    with pytest.raises(ValueError, match="30 features.* expecting 24"):
        model.encode(x.T)
    with pytest.raises(ValueError, match=r"\(m, 2\).*\(4, 3\)"):
        model.decode(np.zeros((4, 3)))
    if method in ("Isomap", "LLE"):
        with pytest.raises(ValueError, match="n_neighbors=45.* there are 30"):
            make(method, n_neighbors=45).fit(x)


@pytest.mark.parametrize("method", ["POD", "MDS", "KernelPCA", "Isomap"])
@pytest.mark.filterwarnings("ignore:The graph")
def test_identical_snapshots_are_refused(method):
    with pytest.raises(ValueError, match="do not differ"):
        make(method).fit(np.ones((20, 5), "f4"))


@every_method
def test_signs_follow_the_rule_whatever_the_threads_and_budget(method, monkeypatch):
    x = sheet(150, (20, 30)).astype("f4")
    z = make(method, 3).fit(x).embedding_
    first = (np.abs(z) >= 0.9 * np.abs(z).max(axis=0)).argmax(axis=0)
    assert (z[first, range(3)] > 0).all()
    monkeypatch.setenv("GPU_DR_THREADS", "3")
    assert_close(make(method, 3, memory_limit=7e5).fit(x).embedding_, z, 2e-3)


@every_method
def test_weights_act_as_scaled_points(method, device):
    x, weights = sheet(60), np.linspace(0.1, 3, 6)
    weighted = make(method, weights=weights, device=device).fit(x)
    scaled = make(method, device="cpu").fit(x * np.sqrt(weights))
    new = sheet(5, seed=1)
    z = weighted.encode(new)
    assert_close(z, scaled.encode(new * np.sqrt(weights)), 1e-7)
    assert_close(weighted.decode(z) * np.sqrt(weights), scaled.decode(z), 1e-6)


@every_method
def test_gpu_input_gives_gpu_results(method, gpu):
    x = sheet(50)
    model, expected = make(method).fit(gpu.asarray(x)), make(method, device="cpu").fit(x)
    z = model.encode(gpu.asarray(x[:4]))
    assert_close(model.embedding_.get(), expected.embedding_, 1e-7)
    assert_close(model.decode(z).get(), expected.decode(expected.encode(x[:4])), 1e-6)
    assert isinstance(model.encode(x[:4]), np.ndarray)


@pytest.mark.parametrize("method", ["MDS", "KernelPCA", "Isomap"])
def test_landmarks_come_near_the_exact_result(method, device):
    x = sheet(200)
    exact = make(method, device="cpu").fit(x)
    model = make(method, n_landmarks=60, device=device).fit(x)
    assert model.approximate_ and not exact.approximate_
    signs = signs_between(model.embedding_, exact.embedding_)
    assert_close(model.embedding_, exact.embedding_ * signs, 0.06)
    assert_close(model.eigenvalues_, exact.eigenvalues_, 0.03)
    assert_close(model.encode(x[:20]), model.embedding_[:20], 1e-6)


@pytest.mark.parametrize("method", ["KernelPCA", "Isomap"])
def test_a_job_that_cannot_fit_is_refused_with_the_remedy(method):
    x = np.broadcast_to(np.float32(1), (300_000, 10**6))
    with pytest.raises(MemoryError, match=r"needs 360 GB .* n_landmarks=\d+"):
        make(method, memory_limit=1e9).fit(x)


@every_method
@pytest.mark.filterwarnings("ignore::gpu_dr.errors.GpuDrWarning")
@pytest.mark.parametrize("shape", [(20, 6), (30, 50)])
def test_equal_snapshots_are_refused(method, shape, device):
    with pytest.raises(dr.GpuDrError, match="do not differ"):
        make(method, device=device).fit(np.full(shape, 3.3))


@every_method
@pytest.mark.parametrize(("dtype", "tolerance"), [("f4", 1e-4), ("f8", 1e-8)])
def test_a_fitted_snapshot_encodes_to_its_own_coordinates(method, dtype, tolerance, device):
    x = sheet().astype(dtype)
    model = make(method, device=device).fit(x)
    assert_close(model.encode(x[::2]), model.embedding_[::2], tolerance)
