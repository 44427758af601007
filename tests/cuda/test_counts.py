"""What jobs ask of the driver: few launches and waits, and few bytes over the link."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gpu_dr as dr
from gpu_dr.background.mode_sums import store_less_modes
from tests.methods.cases import sheet

pytestmark = pytest.mark.filterwarnings("ignore::gpu_dr.errors.GpuDrWarning")


def moved(counts, way):
    return counts[f"pinned_{way}_bytes"] + counts[f"pageable_{way}_bytes"]


def test_a_megapixel_frame_is_cleaned_in_few_launches_through_pinned_buffers(simulated):
    small = np.asarray(dr.ParticleSequence(8, (128, 128), seed=2).images)
    frames = np.tile(small, (1, 8, 8))
    model = dr.Background("robust", 2, device="cpu").fit(frames)
    expected = np.asarray(model.transform()).astype(int)
    model.device = "cuda"
    lazy = model.transform()
    simulated.counts.clear()
    assert np.mean(np.abs(np.asarray(lazy) - expected) > 1) < 1e-4
    counts = simulated.counts
    assert counts["launches"] <= 5 * len(frames)
    assert counts["waits"] + counts["event_waits"] <= len(frames)
    assert counts["pinned_download_bytes"] == frames.nbytes <= counts["pinned_upload_bytes"]


def test_three_modes_are_subtracted_in_thirty_instructions_a_pixel(gpu, simulated):
    frames, modes = gpu.ones((16, 4096), np.uint8), gpu.ones((3, 4096), np.float32)
    out, strengths = gpu.empty_like(frames), gpu.ones((16, 3), np.float32)
    simulated.counts.clear()
    store_less_modes(out, frames, strengths, modes, (0, 255))
    assert 10 < simulated.counts["instructions"] / frames.size <= 30


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
def test_a_stack_larger_than_the_gpu_goes_up_twice(simulated, monkeypatch, dtype):
    monkeypatch.setenv("GPU_DR_THREADS", "2")
    simulated.running_sums = False
    x = np.random.default_rng(0).integers(0, 200, (700, 18_000 // np.dtype(dtype).itemsize))
    x = x.astype(dtype)
    dr.POD(3, device="cuda", memory_limit=0.95 * x.nbytes).fit(x)
    assert 2 * x.nbytes <= moved(simulated.counts, "upload") < 2.3 * x.nbytes


@pytest.mark.parametrize("method", [dr.Isomap, dr.LLE])
def test_what_comes_back_is_in_proportion_to_the_neighbours(simulated, method):
    n, k = 900, 6
    x = sheet(n, (8, 8), noise=0.3).astype(np.float32)
    found = method(2, k, device="cuda").fit(x).eigenvalues_
    assert moved(simulated.counts, "download") < 110 * n * k
    assert_allclose(found, method(2, k, device="cpu").fit(x).eigenvalues_, rtol=1e-2)


def test_isomap_on_the_gpu_does_without_numba(simulated):
    script = """
import sys, numpy as np, gpu_dr as dr
from tests.cuda.gpu import plugged_in
with plugged_in():
    dr.Isomap(2, device="cuda").fit(np.random.default_rng(0).random((100, 12), np.float32))
assert "numba" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[2], check=True)


def test_auto_leaves_small_jobs_to_the_cpu(simulated, gpu):
    x = np.random.default_rng(0).random((400, 12), np.float32)
    model = dr.Isomap(2).fit(x[:50])
    model.decode(model.encode(x[50:60]))
    t, places = 0.1 * np.arange(300)[:, None], np.linspace(0, 6, 8)
    records = {"slow": np.cos(2 * t - places), "fast": np.cos(3 * t - places)}
    regimes = dr.RegimeClassifier("phase", device="cpu").fit(records, 0.1)
    regimes.device, query = "auto", (t[:30, 0], np.zeros(30, int), records["fast"][:30, 0])
    assert regimes.classify(*query).label == "fast"
    assert not simulated.counts["launches"]
    for job in (
        lambda: dr.POD(2).fit(x),
        lambda: dr.POD(2).fit(gpu.asarray(x[:50])),
        lambda: regimes.classify(*(np.tile(column, (40, 1)) for column in query)),
    ):
        simulated.counts.clear()
        job()
        assert simulated.counts["launches"]
