import tracemalloc
from functools import partial

import numpy as np
import pytest

import gpu_dr as dr
from gpu_dr.backend import tuning
from gpu_dr.errors import RankError
from tests.methods.cases import assert_close, flat, sheet, signs_between


def decaying(n, p, seed=0, ratio=0.7):
    random = np.random.default_rng(seed)
    rank = min(n, p, 40)
    spectrum = ratio ** np.arange(rank)
    return (random.standard_normal((n, rank)) * spectrum) @ random.standard_normal((rank, p)) + 3


@pytest.mark.parametrize("center", [True, False])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("n", "p", "memory_limit"), [(30, 90, None), (90, 30, None), (260, 300, 8e5), (300, 260, 8e5)]
)
def test_every_route_gives_the_svd(n, p, memory_limit, weighted, center, device):
    x = decaying(n, p)
    weights = np.linspace(0, 2, p) if weighted else np.ones(p)
    settings = {"weights": weights if weighted else None, "memory_limit": memory_limit}
    pod = dr.POD(3, center, device=device, **settings).fit(x)
    about = x - center * x.mean(axis=0)
    u, s, _ = np.linalg.svd(about * np.sqrt(weights), full_matrices=False)
    u = u[:, :3] * signs_between(pod.temporal_modes_, u[:, :3])
    assert_close(pod.singular_values_, s[:3], 1e-9)
    assert_close(pod.temporal_modes_, u, 1e-7)
    assert_close(pod.modes_, u.T @ about / s[:3, None], 1e-7)
    assert_close((pod.modes_ * weights) @ pod.modes_.T, np.eye(3), 1e-9)
    assert_close(pod.explained_variance_ratio_, s[:3] ** 2 / (s**2).sum(), 1e-9)
    assert_close(pod.mean_, x.mean(axis=0), 1e-12)
    assert_close(pod.encode(x), pod.embedding_, 1e-7)
    assert_close(pod.reconstruct(), x - about + u @ u.T @ about, 1e-7)


def test_weak_modes_of_float32_data_are_resolved(device):
    x = (decaying(50, 200, ratio=0.1) - 3).astype("f4")
    expected = np.linalg.svd(x - x.mean(axis=0, dtype="f8"), compute_uv=False)[:6]
    found = dr.POD(6, device=device).fit(x).singular_values_
    np.testing.assert_allclose(found, expected, rtol=1e-4)


@pytest.mark.parametrize("shape", [(60, 80), (500, 450)])
@pytest.mark.parametrize("share", [0.5, 0.99])
def test_a_share_keeps_the_fewest_modes_that_reach_it(share, shape):
    x = decaying(*shape, ratio=0.93)
    energies = np.linalg.svd(x - x.mean(axis=0), compute_uv=False) ** 2
    expected = np.searchsorted(np.cumsum(energies) / energies.sum(), share) + 1
    assert dr.POD(share).fit(x).n_components_ == expected


@pytest.mark.parametrize("shape", [(80, 300), (300, 80)])
def test_auto_finds_the_rank_under_white_noise(shape, device):
    random = np.random.default_rng(3)
    x = random.standard_normal((shape[0], 4)) @ random.standard_normal((4, shape[1]))
    assert dr.POD("auto", device=device).fit(x + random.standard_normal(shape)).n_components_ == 4


def test_mds_decodes_as_pod_does(device):
    x = sheet()
    pod, mds = dr.POD(2, device=device).fit(x), dr.MDS(2, device=device).fit(x)
    assert_close(mds.decode(mds.embedding_[:7]), pod.decode(pod.embedding_[:7]), 1e-9)


def test_a_cut_through_a_pair_is_reported_and_the_pair_is_reproducible():
    t, s = np.arange(64)[:, None] * np.pi / 8, np.arange(32) * np.pi / 16
    wave = np.cos(s - t) + 0.3 * np.cos(2 * (s - t))
    with pytest.warns(dr.GpuDrWarning, match="Eigenvalues 1 and 2 are equal"):
        dr.POD(1).fit(wave)
    assert_close(flat(dr.POD(2).fit(wave).reconstruct()), np.cos(s - t), 1e-9)


def drifting(n=300, p=150, seed=0):
    random = np.random.default_rng(seed)
    drift = np.linspace(0, 3, n)[:, None] * random.standard_normal(p) / 10
    shares = random.standard_normal((n, 60)) * 0.8 ** np.arange(60)
    return 50 + drift + shares @ random.standard_normal((60, p)) / 10


@pytest.mark.parametrize("center", [True, False])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_partial_fit_comes_near_the_svd_of_all(center, dtype, device):
    x, weights = drifting().astype(dtype), np.linspace(0.5, 2, 150)
    pod = dr.POD(4, center, weights=weights, device=device)
    for piece in np.split(x, [10, 11, 11, 13, 120, 290]):
        pod.partial_fit(piece)
    rows = (x - center * x.mean(axis=0, dtype="f8")) * np.sqrt(weights)
    left, singular, right = np.linalg.svd(rows, full_matrices=False)
    signs = signs_between(pod.temporal_modes_, left[:, :4])
    np.testing.assert_allclose(pod.singular_values_, singular[:4], rtol=1e-4)
    assert_close(pod.temporal_modes_, left[:, :4] * signs, 2e-3)
    assert_close(pod.modes_ * np.sqrt(weights), right[:4] * signs[:, None], 2e-3)
    assert_close(pod.explained_variance_ratio_, singular[:4] ** 2 / (rows**2).sum(), 1e-5)
    assert_close(pod.mean_, x.mean(axis=0, dtype="f8"), 1e-6)
    assert pod.approximate_


def test_partial_fit_goes_on_from_a_file_and_survives_bad_snapshots(tmp_path):
    x = drifting()
    live = dr.POD(3).partial_fit(x[:100])
    live.save(tmp_path / "pod.h5")
    with pytest.raises(ValueError, match="infinity"):
        live.partial_fit(np.full((2, 150), np.inf))
    loaded = dr.load_model(tmp_path / "pod.h5").partial_fit(x[100:])
    assert_close(loaded.embedding_, live.partial_fit(x[100:]).embedding_, 1e-9)
    with pytest.raises(ValueError, match="for partial_fit"):
        dr.POD(0.9).partial_fit(x)


def hard_spectrum(random):
    """A travelling pulse or a geometric spectrum, of any shape, type and offset."""
    n, p = np.exp(random.uniform(np.log(6), np.log(420), 2)).astype(int)
    if random.random() < 0.4:
        phases = np.linspace(0, 2 * np.pi, p) - random.uniform(0.005, 0.3) * np.arange(n)[:, None]
        x = np.exp(random.uniform(1, 5) * np.cos(phases))
    else:
        rank = min(n, p)
        left, right = (np.linalg.qr(random.standard_normal((m, rank)))[0] for m in (n, p))
        x = (left * 10 ** (-random.uniform(0.05, 1.2) * np.arange(rank))) @ right.T
    offset = random.choice([0, 1, 1e3]) * x.std() * random.uniform(0.5, 1, p)
    return (x + offset).astype(random.choice(["f4", "f8"]))


def with_all_modes(make_model, x, k):
    while True:
        try:
            return make_model(k).fit(x)
        except RankError as error:
            assert 0 < error.available < k
            k = error.available


@pytest.mark.filterwarnings("ignore::gpu_dr.errors.GpuDrWarning")
@pytest.mark.parametrize("route", ["matrix", "iteration"])
@pytest.mark.parametrize("seed", range(20))
def test_every_mode_that_is_returned_is_one_of_the_svd(seed, route, device, monkeypatch):
    if route == "iteration":
        monkeypatch.setattr(tuning, "BREAK_EVEN_IN_MEMORY", 0)
    random = np.random.default_rng(seed)
    x, center = hard_spectrum(random), seed % 4 != 0
    weights = random.uniform(0.2, 3, x.shape[1]) if seed % 3 == 0 else None
    roots = 1 if weights is None else np.sqrt(weights)
    about = x.astype("f8") - center * x[0]
    u, s, vt = np.linalg.svd((about - center * about.mean(axis=0)) * roots, full_matrices=False)
    own = {"center": center} if seed % 4 != 1 else {}
    model = partial(dr.POD if own else dr.MDS, weights=weights, device=device, **own)
    for wanted in (len(s) - center, int((s > 5e-3 * s[0]).sum())):
        found = with_all_modes(model, x, min(wanted, len(s) - center))
        k, singular = found.n_components_, np.sqrt(found.eigenvalues_)
        assert k >= min(wanted, len(s) - center, (s > 1e-4 * s[0]).sum())
        np.testing.assert_allclose(singular, s[:k], rtol=1e-4)
        strangers = np.abs(s[:, None] / s[:k] - 1) > 0.1  # close pairs may mix
        assert np.abs(u.T @ (found.embedding_ / singular) * strangers).max() < 1e-2
        if own:
            assert np.abs(vt @ (found.modes_ * roots).T * strangers).max() < 1e-2


@pytest.mark.parametrize("transposed", [False, True])
def test_modes_of_a_smooth_pulse_below_a_millionth_of_the_first(transposed):
    x = np.exp(3 * np.cos(np.linspace(0, 2 * np.pi, 900) - 0.11 * np.arange(180)[:, None]))
    x = x.T if transposed else x
    expected = np.linalg.svd(x - x.mean(axis=0), compute_uv=False)[:22]
    assert expected[-1] < 1e-6 * expected[0]
    np.testing.assert_allclose(dr.POD(22).fit(x).singular_values_, expected, rtol=1e-7)


def test_a_batch_of_partial_fit_leaves_the_earlier_coordinates_alone():
    random, pod = np.random.default_rng(0), dr.POD(2)
    x = random.standard_normal((60_000, 3)) * [3, 2, 1]
    pod.partial_fit(x[:59_000]).partial_fit(x[59_000:59_010])
    tracemalloc.start()
    try:
        for start in range(59_010, 60_000, 10):
            pod.partial_fit(x[start : start + 10])
        assert tracemalloc.get_traced_memory()[1] < 8 * len(x)
    finally:
        tracemalloc.stop()
    assert_close(pod.embedding_, dr.POD(2).fit(x).embedding_, 1e-9)
