import subprocess
import sys

import numpy as np
import pytest

import gpu_dr as dr
from gpu_dr.models import method_named
from tests.methods.cases import assert_close, sheet


@pytest.fixture
def record(tmp_path):
    np.save(tmp_path / "record.npy", sheet(50))
    return tmp_path / "record.npy"


@pytest.mark.parametrize("method", ["pod", "mds", "kpca", "isomap", "lle"])
def test_the_table_holds_the_coordinates(method, record, tmp_path, run_cli):
    out = tmp_path / "out"
    options = "--method", method, "-n", 3, "--dt", 0.5, "--no-plot", "--save-model"
    assert run_cli("embed", record, *options, "-o", out)[0] == 0
    table = np.genfromtxt(out / "embedding.csv", delimiter=",", names=True)
    expected = method_named(method)(3).fit(sheet(50)).embedding_
    assert table.dtype.names == ("snapshot", "time", "z1", "z2", "z3")
    assert_close(np.array(table.tolist()), np.c_[:50, np.arange(50) / 2, expected], 1e-9)
    assert_close(dr.load_model(out / "model.h5").embedding_, expected, 1e-9)


@pytest.mark.parametrize("n", [1, 2, 0.999])
def test_the_picture_and_the_export(n, record, tmp_path, run_cli):
    assert run_cli("embed", record, "-n", n, "--export", "mat", "-o", tmp_path)[0] == 0
    assert (tmp_path / "embedding.png").read_bytes().startswith(b"\x89PNG")
    assert (tmp_path / "results.mat").read_bytes().startswith(b"MATLAB")
    status, _, error = run_cli("embed", record, "-o", tmp_path)
    assert status == 1 and "exists" in error


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--method", "tsne"], "Choose from pod"),
        (["-n", "many"], "'many'"),
        (["-k", "5"], "does not apply to pod"),
        (["--method", "lle", "-k", "80"], "there are 50"),
        (["--device", "cuda"], "CUDA cannot be used"),
        (["--method", "isomap", "--memory-limit", "1000"], "20 kB"),
    ],
)
def test_bad_input_gets_one_line(options, cause, record, tmp_path, run_cli):
    status, _, error = run_cli("embed", record, *options, "-o", tmp_path / "out")
    assert status == 1
    assert error.splitlines()[-1].startswith("Error:") and cause in error.splitlines()[-1]
    assert not (tmp_path / "out").exists()


def test_the_demo_runs_every_method(tmp_path, run_cli, monkeypatch):
    monkeypatch.setattr("gpu_dr.cli.commands.demo._SNAPSHOTS", 300)
    assert run_cli("demo", "-o", tmp_path)[0] == 0
    assert len(list(tmp_path.glob("*/embedding.csv"))) == 5


def test_help_and_import_load_nothing_heavy():
    code = "import sys; from gpu_dr.cli.app import build_app; build_app(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "scipy", "sklearn", "numba", "h5py", "matplotlib", "cupy"} & set(loaded)


@pytest.mark.parametrize("method", ["isomap", "lle"])
def test_a_short_fit_does_not_wait_for_numba(method, tmp_path):
    np.save(tmp_path / "a.npy", dr.transient_wake(600))
    words = f"embed a.npy --method {method} --no-plot -o out".split()
    command = [sys.executable, "-X", "importtime", "-m", "gpu_dr", *words]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "sklearn" in done.stderr and "numba" not in done.stderr
