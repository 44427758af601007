import numpy as np
import pytest
from numpy.testing import assert_allclose

import gpu_dr as dr
from tests.flow.records import DT, overlaps, record, waves

LINES = ((57.0, -2.0), (143.0, 0.0), (311.0, 1.5))


def lines_of(dmd):
    rising = np.flatnonzero(dmd.frequencies_ > 1)
    rising = rising[np.argsort(dmd.frequencies_[rising])]
    return np.column_stack([dmd.frequencies_, dmd.growth_rates_])[rising]


@pytest.mark.parametrize("method", ["optimized", "exact"])
def test_clean_waves_are_found_and_go_on_beyond_the_record(method, device):
    x = waves(300, lines=LINES, noise=0)
    dmd = dr.DMD(7, method, device=device).fit(record(x[:200]))
    assert_allclose(lines_of(dmd), LINES, atol=1e-5)
    assert_allclose(dmd.predict(DT * np.arange(190, 300)), x[190:], atol=1e-5)
    assert_allclose(dmd.reconstruct(), x[:200], atol=1e-5)
    assert dmd.residuals_.max() < 1e-5


@pytest.mark.parametrize("seed", range(3))
def test_noise_of_twice_the_signal_does_not_bias_the_rates(seed):
    settings = {"n": 1200, "shape": (2, 20, 30), "lines": LINES, "dt": 5e-4, "seed": seed}
    noise = 2 * waves(**settings, noise=0).std(axis=0).mean()
    found = lines_of(dr.DMD(7).fit(record(waves(**settings, noise=noise), dt=5e-4)))
    assert_allclose(found[:, 0], np.array(LINES)[:, 0], rtol=0.005)
    assert_allclose(found[:, 1], np.array(LINES)[:, 1], atol=0.5)


@pytest.mark.filterwarnings("ignore")
def test_exact_dmd_is_pydmds():
    x = waves(lines=LINES, noise=0.2).reshape(200, -1)
    theirs = pytest.importorskip("pydmd").DMD(svd_rank=9, exact=True).fit(x.T)
    ours = dr.DMD(9, "exact").fit(record(x))
    same = abs(ours.eigenvalues_[:, None] - theirs.eigs).argmin(axis=1)
    assert_allclose(ours.eigenvalues_, theirs.eigs[same], atol=1e-6)
    assert_allclose(overlaps(ours.modes_, theirs.modes.T[same]), 1, atol=1e-6)


def test_residuals_show_the_spurious_modes():
    dmd = dr.DMD(9).fit(record(waves(400, noise=0.3)))
    assert_allclose(abs(dmd.frequencies_[:5]), [0, 62.5, 62.5, 156.25, 156.25], atol=0.1)
    assert dmd.residuals_[:5].max() < 0.2 and dmd.residuals_[5:].min() > 0.6


def test_runs_share_rates_and_keep_their_own_phases():
    x = waves(500, lines=LINES, noise=0)
    dmd = dr.DMD(7).fit(dr.load({"a": x[:150], "b": x[333:]}, dt=DT))
    assert_allclose(lines_of(dmd), LINES, atol=1e-5)
    assert_allclose(dmd.predict([0, DT], run="b"), x[333:335], atol=1e-5)
    with pytest.raises(dr.InputError, match="No run"):
        dmd.predict([0], run="c")
