import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import subspace_angles
from scipy.signal import firwin

import gpu_dr as dr
from tests.flow.records import DT, overlaps, record, waves


def rivals(n=400):
    """Two standing waves of equal energy and similar shape, which POD mixes."""
    t, x = DT * np.arange(n)[:, None], np.linspace(0, 1, 90)
    shapes = np.exp(-(((x - np.array([[0.4], [0.55]])) / 0.2) ** 2))
    flow = np.hstack([np.cos(2 * np.pi * 40 * t), 0.95 * np.cos(2 * np.pi * 210 * t)]) @ shapes
    flow += 0.01 * np.random.default_rng(0).standard_normal(flow.shape)
    return flow - flow.mean(axis=0), shapes


def modulo(x, k):
    return pytest.importorskip("modulo_vki").ModuloVKI(data=x.T, n_Modes=k, dtype="float64")


def test_bands_part_what_pod_mixes(device):
    x, shapes = rivals()
    mpod = dr.MultiscalePOD(2, [120], device=device).fit(record(x))
    assert overlaps(dr.POD(2).fit(x).modes_, shapes).max() < 0.96
    assert overlaps(mpod.modes_, shapes).min() > 0.9999
    assert_allclose(mpod.bands_, [[0, 120], [120, 500]])
    assert_allclose(mpod.decode(mpod.encode(x)), x, atol=0.06)


@pytest.mark.filterwarnings("ignore")
def test_multiscale_pod_is_modulos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x = rivals()[0]
    ours = dr.MultiscalePOD(2, [120]).fit(record(x))
    filters = {"Nf": np.array([51, 51]), "Ex": 53, "F_V": np.array([120.0]), "Keep": np.ones(2)}
    slow = modulo(x, 2).mPOD(**filters, SAT=2, boundaries="reflect", MODE="reduced", dt=DT)
    for spatial, temporal, sizes in (slow, modulo(x, 2).fastmPOD([120.0], 1 / DT)):
        assert_allclose(ours.eigenvalues_, sizes[:2] ** 2, rtol=0.01)
        assert overlaps(ours.modes_, spatial.T[:2]).min() > 0.999
        assert overlaps(ours.embedding_.T, temporal.T[:2]).min() > 0.995


@pytest.mark.filterwarnings("ignore")
def test_filtered_pod_is_modulos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x = waves(400, (90,), noise=0.5)
    x -= x.mean(axis=0)
    spatial = modulo(x, 4).compute_SPOD_s(N_O=21, f_c=0.05, n_Modes=4, SAVE_SPOD=False)[0]
    ours = dr.FilteredPOD(4, window=firwin(21, 0.05)).fit(record(x))
    for pair in (slice(0, 2), slice(2, 4)):
        assert (
            subspace_angles(ours.modes_[pair].T, spatial[:, pair]).max() < 0.03
        )  # it pads the ends


@pytest.mark.parametrize("size", [0, 3, 40])
def test_the_filter_averages_along_the_diagonals(size, device):
    x = waves(150, (30,), noise=0.5)
    centred = x - x.mean(axis=0)
    gram = np.pad(centred @ centred.T, size)
    smooth = sum(gram[s : s + 150, s : s + 150] for s in range(2 * size + 1))
    temporal = np.linalg.eigh(smooth)[1][:, -4:]
    found = dr.FilteredPOD(4, size, "box", device=device).fit(record(x))
    assert subspace_angles(found.embedding_, temporal).max() < 1e-4
    energies = np.sort(((temporal.T @ centred) ** 2).sum(axis=1))[::-1]
    assert_allclose(found.eigenvalues_, energies, rtol=1e-4)


@pytest.mark.parametrize("splits", [(), [300, 100], [600], "low"])
def test_splits_must_rise_below_half_the_sampling_rate(splits):
    with pytest.raises(dr.InputError, match="between 0 and 500"):
        dr.MultiscalePOD(2, splits).fit(record())
