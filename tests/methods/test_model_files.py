import h5py
import numpy as np
import pytest

import gpu_dr as dr
from tests.methods.cases import assert_close, every_method, make, sheet

pytestmark = pytest.mark.filterwarnings("ignore::gpu_dr.errors.GpuDrWarning")


@every_method
def test_a_saved_model_needs_no_other_file_and_gives_the_same(method, tmp_path, device):
    x = sheet(50).copy()
    x[:, 0, 0] = x[4, 2, 2] = np.nan
    np.save(tmp_path / "x.npy", x)
    live = make(method, weights=np.arange(1, 7), device=device).fit(dr.load(tmp_path / "x.npy"))
    z, rebuilt = live.encode(x[:6]), np.asarray(live.reconstruct())
    live.save(tmp_path / "model.h5")
    (tmp_path / "x.npy").unlink()
    loaded = dr.load_model(tmp_path / "model.h5")
    assert_close(loaded.embedding_, live.embedding_, 0)
    assert_close(loaded.encode(x[:6]), z, 1e-9)
    assert_close(loaded.reconstruct(), rebuilt, 1e-7)


def test_decoder_settings_are_saved(tmp_path):
    dr.LLE(decoder=dr.NeighborDecoder(7, 0.01)).fit(sheet(40)).save(tmp_path / "model.h5")
    decoder = dr.load_model(tmp_path / "model.h5").decoder_
    assert (decoder.n_neighbors, decoder.reg) == (7, 0.01)


def test_saving_replaces_a_file_only_on_request_and_never_an_input(tmp_path):
    data, path = tmp_path / "x.h5", tmp_path / "model.h5"
    with h5py.File(data, "w") as file:
        file["x"] = sheet(30)
    pod = dr.POD().fit(dr.load(data))
    pod.save(path)
    with pytest.raises(OSError, match="exists"):
        pod.save(path)
    dr.POD(1).fit(sheet(30)).save(path, overwrite=True)
    assert dr.load_model(path).n_components_ == 1
    with pytest.raises(OSError, match="is an input"):
        pod.save(data, overwrite=True)
    assert sorted(tmp_path.iterdir()) == [path, data]


def test_newer_and_foreign_files_are_refused_by_name(tmp_path):
    path = tmp_path / "model.h5"
    dr.POD().fit(sheet(30)).save(path)
    with h5py.File(path, "a") as file:
        file.attrs["version"] = 99
    with pytest.raises(ValueError, match="99.*Upgrade"):
        dr.load_model(path)
    path.write_text("no model")
    with pytest.raises(ValueError, match="model.h5"):
        dr.load_model(path)


def test_export_holds_modes_and_coordinates(tmp_path):
    from scipy.io import loadmat

    pod = dr.POD().fit(sheet(30, (2, 3, 4)))
    pod.export(tmp_path / "pod.mat")
    stored = loadmat(tmp_path / "pod.mat")
    assert_close(stored["embedding"], pod.embedding_, 0)
    assert_close(stored["modes"], pod.modes_, 0)
