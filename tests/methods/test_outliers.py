import re
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import subspace_angles

import gpu_dr as dr
from tests.methods.cases import assert_close, every_method, make

pytestmark = pytest.mark.filterwarnings("ignore::gpu_dr.errors.GpuDrWarning")
TIME, Y, X = np.ogrid[:120, :24, :30]


def noise(*shape, level=0.02):
    return np.random.default_rng(0).normal(0, level, shape or (120, 2, 24, 30)).astype("f4")


def waves():
    u, v = np.sin(0.3 * X - 0.2 * TIME) * np.cos(0.1 * Y), np.cos(0.2 * Y + 0.07 * TIME + 0 * X)
    return noise() + np.stack([3 + 2 * u, v], axis=1).astype("f4")


def spoilt(fields, share, cluster=1):
    random, (n, _, *grid) = np.random.default_rng(1), fields.shape
    wrong = random.random((n, 1, *(size // cluster for size in grid))) < share
    for axis in range(2, fields.ndim):
        wrong = wrong.repeat(cluster, axis)
    return np.where(wrong, random.uniform(-15, 15, fields.shape).astype("f4"), fields), wrong.sum()


def degrees_between(a, b):
    return np.degrees(subspace_angles(a, b).max())


@pytest.fixture(scope="module")
def jet(data_dir):
    with np.load(data_dir / "jet" / "jet.npz") as stored:
        return stored["velocity"] * np.float32(stored["scale"])


@pytest.mark.parametrize("share", [0.01, 0.05])
def test_the_noisy_jet_recovers(jet, share):
    clean = jet[:1000] + noise(1000, *jet.shape[1:], level=0.1)
    dirty = spoilt(clean, share)[0]
    expected, found = (dr.POD(6).fit(x) for x in (clean, dirty))
    assert expected.n_outliers_ == 0
    shares = found.explained_variance_ratio_ / expected.explained_variance_ratio_
    assert_allclose(shares[:3], 1, atol=0.03)
    assert degrees_between(found.embedding_, expected.embedding_) < 2


def test_the_published_jet_is_left_alone_without_a_survey(jet):
    with dr.profile(show=False) as profile:
        assert dr.POD(2).fit(jet).n_outliers_ == 0
    assert not [row for row in profile.rows if row.path[-1] == "median test"]


@every_method
def test_each_method_recovers_and_remembers(method, tmp_path):
    clean, (dirty, count) = waves(), spoilt(waves(), 0.02)
    with pytest.warns(dr.GpuDrWarning, match="vectors fail the normalised median test"):
        model = make(method).fit(dirty)
    expected = make(method).fit(clean)
    assert 0.97 * count < model.n_outliers_ < 1.3 * count
    assert degrees_between(model.embedding_, expected.embedding_) < (6 if method == "LLE" else 1)
    model.save(tmp_path / "model.h5")
    again = dr.load_model(tmp_path / "model.h5")
    assert_close(again.encode(dirty[5:6]), model.embedding_[5:6], 1e-3)
    assert_close(again.reconstruct()[:3], model.reconstruct()[:3], 1e-3)
    if method != "LLE":
        assert_close(expected.encode(dirty[5:6]), expected.embedding_[5:6], 0.01)


def test_keep_takes_the_data_as_it_is():
    dirty = spoilt(waves(), 0.02)[0]
    rows = dirty.reshape(120, -1).astype(float)
    model = dr.POD(outliers="keep").fit(dirty)
    assert_allclose(model.singular_values_, np.linalg.svd(rows - rows.mean(0), False)[1][:2], 1e-5)
    assert_close(model.encode(dirty), model.embedding_, 1e-5)
    with pytest.raises(ValueError, match='"auto" or "keep"'):
        dr.POD(outliers="drop").fit(dirty)


def rare_and_large():
    x = waves()
    x[31, 0, 5, 7] = x[94, 1, 20, 8] = 900
    return waves(), x


def volume():
    clean = noise(40, 3, 6, 8, 10) + np.sin(0.3 * TIME[:40] + 0.2 * X[..., :10])[:, None, None]
    return clean, spoilt(clean, 0.02)[0]


def with_gaps():
    clean = waves()
    clean[:, :, 8:12, 10:15] = clean[::7, :, 3, 3] = np.nan
    return clean, spoilt(clean, 0.02)[0] + 0 * clean


@pytest.mark.parametrize(
    "case",
    [
        rare_and_large,
        volume,
        with_gaps,
        lambda: (waves(), spoilt(waves(), 0.01, cluster=2)[0]),
        lambda: (waves(), spoilt(waves(), 0.15)[0]),
    ],
    ids=["rare", "volume", "gaps", "clusters", "a seventh"],
)
def test_hard_kinds_of_spurious_vectors(case):
    clean, dirty = case()
    found, expected = (dr.POD(1).fit(x).explained_variance_ratio_ for x in (dirty, clean))
    assert found == pytest.approx(expected, rel=0.1)
    kept = dr.POD(1, outliers="keep").fit(dirty).explained_variance_ratio_
    assert kept != pytest.approx(expected, rel=0.3)


def test_the_gpu_finds_the_same(gpu):
    dirty = spoilt(waves()[:20], 0.02)[0]
    dirty[3, 0, 4, 4] = -9999
    found, expected = (dr.POD(device=name).fit(dirty) for name in ("cuda", "cpu"))
    assert found.n_outliers_ == expected.n_outliers_
    assert_close(found.encode(gpu.asarray(dirty)).get(), expected.embedding_, 1e-4)


def thin_jet():
    x = noise()
    x[:, 0, 12] += 5 + np.sin(0.4 * X - 0.3 * TIME)[:, 0]
    return x


def test_a_feature_is_kept_and_named():
    with pytest.warns(dr.GpuDrWarning, match=r"30 points.*features.*\[12, 0\], \[12, 1\]"):
        model = dr.POD().fit(spoilt(thin_jet(), 0.002)[0])
    assert_allclose(model.mean_[0, 12], 5, atol=0.5)


def shear_layer():
    x = noise()
    x[:, 0] += np.sign(Y - 12 - 2 * np.sin(0.6 * X - 0.3 * TIME))
    return x


def bursts(x, place):
    x[::15][place] *= 100
    return x


def live_tap():
    x = noise(500, 16, level=1e-4)
    x[:, 3] = np.round(700 * np.sin(np.arange(500)) + 300)
    x[7, 3] = 999
    return x


def particles(pairs):
    return np.asarray(dr.ParticleSequence(20, (48, 48), pairs=pairs, bits=12).images)


LEFT_ALONE = {
    "noise": noise,
    "a sharp shear layer": shear_layer,
    "a jet one cell wide": thin_jet,
    "one live tap": live_tap,
    "bursts in a patch": lambda: bursts(noise(), np.s_[:, :, 5:15, 5:15]),
    "bursts in a small patch": lambda: bursts(noise(), np.s_[:, :, 5:10, 5:10]),
    "bursts on taps": lambda: bursts(noise(300, 8), np.s_[:, 2]),
    "particles": lambda: particles(False).astype("f4"),
    "pairs": lambda: particles(True),
    "pairs as floats": lambda: particles(True).astype("f4"),
    "pairs less their mean": lambda: particles(True) - particles(True).mean(axis=0),
    "large units": lambda: waves() * 1e14,
}


@pytest.mark.parametrize("name", LEFT_ALONE)
def test_sound_data_is_left_alone(name):
    x = LEFT_ALONE[name]()
    model, kept = (dr.POD(1, outliers=setting).fit(x) for setting in ("auto", "keep"))
    assert model.n_outliers_ == 0
    assert_array_equal(model.embedding_, kept.embedding_)
    assert_close(model.encode(x[15:16]), kept.encode(x[15:16]), 1e-6)


@pytest.mark.parametrize(
    ("code", "level", "dtype"),
    [
        (-9999, 0, "f8"),
        (-9999, 0, "i2"),
        (9999, 101_325, "f4"),
        (9.99e9, 0, "f4"),
        (-3.4028234663852886e38, 0, "f4"),
        (7.3e12, 0, "f8"),
    ],
)
@pytest.mark.parametrize("places", [np.s_[[20, 45], [1, 6]], np.s_[::3, 2]], ids=["two", "many"])
def test_values_that_no_measurement_could_give(code, level, dtype, places):
    taps = (level + 300 * np.sin(0.3 * np.arange(200)[:, None] - np.arange(8))).astype(dtype)
    coded, with_gaps = taps.copy(), taps.astype(float)
    coded[places], with_gaps[places] = code, np.nan
    with pytest.warns(dr.GpuDrWarning, match=f"{np.isnan(with_gaps).sum()} values cannot have"):
        model = dr.POD().fit(coded)
    assert_close(model.singular_values_, dr.POD().fit(with_gaps).singular_values_, 1e-4)
    clean = dr.POD().fit(taps)
    assert_close(clean.encode(coded[45:46]), clean.encode(with_gaps[45:46]), 1e-4)


def test_a_region_of_codes_is_left_out():
    x = waves()
    x[:, :, :4, :5] = -9999
    assert dr.POD().fit(x).n_left_out_ == 40


def test_a_regime_library_survives_a_code(tmp_path):
    t, places = 0.1 * np.arange(300)[:, None], np.linspace(0, 6, 8)
    records = {"slow": np.cos(2 * t - places), "fast": np.cos(3 * t - places)}
    query = t[:30, 0], np.arange(30) % 8, records["fast"][np.arange(30), np.arange(30) % 8]
    records["fast"][100, 3], records["fast"][150] = -9999, np.nan
    with pytest.warns(dr.GpuDrWarning, match="record of 'fast': 1 values"):
        model = dr.RegimeClassifier().fit(records, 0.1)
    assert model.classify(*query).label == "fast"
    assert model.runs_[1].variance == pytest.approx(0.5, abs=0.02)
    kept = dr.RegimeClassifier(outliers="keep").fit(records, 0.1)
    assert kept.reconstruct(*query, at=[50], return_std=True)[1][0, 3] > 100


def test_the_commands(run_cli, tmp_path):
    np.save(path := tmp_path / "x.npy", spoilt(waves(), 0.02)[0])
    clear = float(re.search(r"Suspect +([\d.]+)% of the valid", run_cli("info", path)[1])[1])
    assert clear == pytest.approx(2, abs=0.4)
    assert re.search(r"Invalid +[2-9]\.", run_cli("info", path, "--validate")[1])
    with warnings.catch_warnings(action="default"):
        for setting, said in (("auto", True), ("keep", False)):
            options = "--outliers", setting, "--no-plot", "-o", tmp_path / setting
            status, _, error = run_cli("embed", path, *options)
            assert status == 0 and ("median test" in error) == said


def test_files_are_screened_like_arrays(tmp_path):
    dirty = spoilt(waves(), 0.02)[0]
    np.save(tmp_path / "x.npy", dirty)
    found, expected = (dr.POD().fit(x) for x in (dr.load(tmp_path / "x.npy"), dirty))
    assert found.n_outliers_ == expected.n_outliers_ > 0
