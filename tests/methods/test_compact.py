import pickle

import numpy as np
import pytest

import gpu_dr as dr
from gpu_dr.errors import GpuDrWarning, InputError


@pytest.fixture(scope="module")
def flow():
    """A noisy wave with four harmonics, and more of it."""
    time, x = np.ogrid[:700, : 2 * np.pi : 1500j]
    waves = sum(np.cos(k * (0.4137 * time - x)) / k for k in range(1, 5))
    noisy = np.random.default_rng(0).normal(5 + waves, 0.1).astype("f4").reshape(700, 2, 25, 30)
    return noisy[:600], noisy[600:]


@pytest.mark.parametrize("method", [dr.MDS, dr.KernelPCA, dr.Isomap, dr.LLE])
def test_it_is_as_good_without_the_snapshots(flow, method, tmp_path):
    training, new = flow[0].copy(), flow[1]
    full = method(2, device="cpu").fit(training)
    expected, small = -full.score(new), full.compact()
    training[:] = 0
    small.save(tmp_path / "small.h5")
    assert (tmp_path / "small.h5").stat().st_size < 0.07 * training.nbytes
    assert 0.6 * expected < small.held_out_error_ <= 1.02 * small.full_error_
    for model in (
        dr.load_model(tmp_path / "small.h5", device="cpu"),
        pickle.loads(pickle.dumps(small)),
    ):
        wrong = model.decode(model.encode(new)) - new
        assert np.linalg.norm(wrong) < 1.02 * expected * np.linalg.norm(new - flow[0].mean(0))
        np.testing.assert_allclose(model.reconstruct()[7], small.reconstruct()[7], atol=1e-4)


def test_too_few_modes_are_said_to_be_so(flow):
    full = dr.Isomap(2, device="cpu").fit(flow[0][:200])
    with pytest.warns(GpuDrWarning, match="Ask for more modes"):
        small = full.compact(2)
    assert small.n_modes_ == 2 and small.held_out_error_ > 2 * small.full_error_
    with pytest.raises(InputError, match="2 or more"):
        full.compact(1)
    with pytest.raises(InputError, match="too few"):
        dr.MDS(2).fit(flow[0][:20]).compact()


def test_gaps_weights_and_lost_frames_carry_over(flow, device, tmp_path):
    training = flow[0][:60, :, :4, :6].copy()
    training[9], training[20, :, 2, 3], training[:, :, 0, 0] = np.nan, np.nan, np.nan
    with pytest.warns(GpuDrWarning):
        full = dr.MDS(2, weights=np.arange(1, 7), decoder="neighbor", device=device).fit(training)
    full.compact(12).save(tmp_path / "small.h5")
    small = dr.load_model(tmp_path / "small.h5", device=device)
    np.testing.assert_allclose(small.embedding_, full.embedding_, atol=0.02)
    assert np.isnan(small.reconstruct()[9]).all()
    assert np.isnan(small.decode(small.embedding_[:1])).sum() == 2


def test_from_the_command_line(run_cli, flow, tmp_path):
    np.save(tmp_path / "flow.npy", flow[0][:200])
    options = "--method", "lle", "--compact", "--no-plot", "-o", tmp_path / "e"
    assert "Compact on" in run_cli("embed", tmp_path / "flow.npy", *options)[1]
    (tmp_path / "flow.npy").unlink()
    run_cli(
        "decode", tmp_path / "e/model.h5", tmp_path / "e/embedding.csv", "-o", tmp_path / "b.npy"
    )
    assert (np.load(tmp_path / "b.npy") - flow[0][:200]).std() < 0.15
