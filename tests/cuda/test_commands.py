"""Each command gives the CPU's results on the GPU, and runs our kernels there.

The generated records need no outside data, so `make gpu-check` starts with them.
"""

import csv
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gpu_dr as dr
from tests.cuda import gpu as the_gpu
from tests.cuda.simulator.machine import machine

KERNELS = {
    "pod": {"convert"},
    "mds": {"convert"},
    "kpca": {"gram_to_distances", "distances_to_kernel"},
    "isomap": {"smallest_k", "relax"},
    "lle": {"smallest_k", "barycentre_weights"},
}


@pytest.fixture
def on_both(gpu, run_cli, tmp_path):
    """Runs a command on the CPU and on the GPU; gives both outputs, and keeps what it `printed`."""

    def run(*command, suffix="", kernels=()):
        outputs = [tmp_path / f"{device}{suffix}" for device in ("cpu", "cuda")]
        for output in outputs:
            status, printed, error = run_cli(*command, "--device", output.stem, "-o", output)
            assert status == 0, error
            run.printed.append(printed)
        assert the_gpu.IS_REAL or set(kernels) <= set(machine.launched)
        return outputs

    run.printed = []
    return run


def saved(tmp_path, array):
    np.save(tmp_path / "record.npy", np.asarray(array))
    return tmp_path / "record.npy"


def column(path, name):
    with open(path, encoding="utf-8-sig") as file:
        return np.array([float(row[name]) for row in csv.DictReader(file)])


def assert_same_eigenvalues(on_both, method, *source):
    on_both("embed", *source, "--method", method, "-n", 3, kernels=KERNELS[method])
    lines = (re.search("Eigenvalues: (.*)", printed)[1] for printed in on_both.printed)
    expected, found = (np.array(line.split(","), float) for line in lines)
    assert len(found) == 3
    assert_allclose(found, expected, rtol=1e-2 if method == "lle" else 2e-3)


@pytest.mark.parametrize("method", KERNELS)
def test_embed_a_wake(on_both, tmp_path, method):
    assert_same_eigenvalues(on_both, method, saved(tmp_path, dr.transient_wake(300)))


@pytest.mark.long
@pytest.mark.parametrize("method", KERNELS)
def test_embed_the_real_jet(on_both, data_dir, method):
    source = data_dir / "jet" / "jet.npz", "--variable", "velocity", "--scale", 0.001
    assert_same_eigenvalues(on_both, method, *source)


@pytest.mark.filterwarnings("ignore:These look like double frames")
@pytest.mark.parametrize(
    "real", [False, pytest.param(True, marks=pytest.mark.long)], ids=["generated", "real"]
)
def test_background(on_both, request, tmp_path, real):
    if real:
        source = request.getfixturevalue("data_dir") / "jet_images"
    else:
        source = saved(tmp_path, dr.ParticleSequence(24, (64, 72), seed=3).images)
    outputs = on_both("background", source, kernels={"robust_fit", "store_less_modes"})
    expected, found = (np.asarray(dr.load(out), float) for out in outputs)
    assert np.mean(np.abs(found - expected) > 1) < 1e-3 and expected.std() > 1


def test_compare(on_both, tmp_path):
    source = saved(tmp_path, dr.transient_wake(150)[:, :, ::2, ::2])
    outputs = on_both("compare", source, "-n", "2,3", kernels={"relax", "combine_rows"})
    for name in ("error", "held_out_error", "residual_variance"):
        expected, found = (column(out / "comparison.csv", name) for out in outputs)
        assert_allclose(found, expected, rtol=1e-2, atol=1e-4)


def test_compress(on_both, tmp_path):
    wake = np.asarray(dr.transient_wake(150))
    outputs = on_both(
        "compress", saved(tmp_path, wake), "--error", 0.1, suffix=".h5", kernels={"gemm"}
    )
    error = np.linalg.norm(np.asarray(dr.load(outputs[1])) - wake)
    assert error <= 0.1 * np.linalg.norm(wake - wake.mean(axis=0))
    assert outputs[1].stat().st_size == pytest.approx(outputs[0].stat().st_size, rel=0.05)


def test_regimes(on_both, tmp_path):
    x, random = np.linspace(0, 6, 16), np.random.default_rng(0)
    for label, rate in (("slow", 2), ("fast", 3)):
        np.save(tmp_path / f"{label}.npy", np.cos(rate * 0.1 * np.arange(400)[:, None] - x))
    records = tmp_path / "slow.npy", tmp_path / "fast.npy"
    _, library = on_both("regimes", "fit", *records, "--dt", 0.1, suffix=".h5", kernels={"gemm"})
    times, sensors = 10 * random.random(30), random.integers(16, size=30)
    samples = np.column_stack([times, sensors, np.cos(3 * times - x[sensors])])
    np.savetxt(tmp_path / "q.csv", samples, "%.6g", ",", header="time,sensor,value", comments="")
    query = library, tmp_path / "q.csv", "--noise", 0.01
    on_both("regimes", "classify", *query, suffix=".csv")
    assert all(printed.split()[0] == "fast" for printed in on_both.printed[2:]), on_both.printed
    for output in on_both("regimes", "reconstruct", *query, "--at", "11:12:1", suffix=".npy"):
        assert_allclose(np.load(output), np.cos(3 * np.array([[11], [12]]) - x), atol=0.05)
