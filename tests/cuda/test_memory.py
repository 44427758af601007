"""With CuPy's pool limited to its budget, a job runs, or is refused before it runs out."""

from contextlib import contextmanager
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import gpu_dr as dr
from gpu_dr.backend import cuda
from gpu_dr.backend.arrays import to_host
from gpu_dr.backend.stages import stage
from gpu_dr.errors import MemoryLimitError
from tests.cuda.gpu import pool_of
from tests.methods.cases import assert_close, sheet

pytestmark = pytest.mark.filterwarnings("ignore::gpu_dr.errors.GpuDrWarning")
INPUTS = {  # snapshots, their shape and type
    "wide bytes": (40, (150, 160), np.uint8),
    "wide": (40, (75, 80), np.float32),
    "gaps": (40, (75, 80), np.float32),
    "tall bytes": (800, (20, 20), np.uint8),
    "tall": (800, (20, 20), np.float32),
}


def snapshots(name):
    n, shape, dtype = INPUTS[name]
    x = sheet(n, shape, noise=0.3)
    x = ((x - x.min()) / np.ptp(x) * 250).astype(dtype)
    if name == "gaps":
        x[np.random.default_rng(0).random(x.shape) < 0.02] = np.nan
    return x


@contextmanager
def budget_of(n_bytes, monkeypatch):
    """Not even the usual reserve lies beyond it. Few threads make for the largest blocks."""
    monkeypatch.setenv("GPU_DR_THREADS", "2")
    with pool_of(int(n_bytes)), mock.patch.object(cuda, "free_memory", lambda: 10 * n_bytes):
        yield {"device": "cuda", "memory_limit": n_bytes}


def reduction(name, **own):
    def job(x, **settings):
        decoder = {} if name in ("POD", "MDS") else {"decoder": dr.TaylorDecoder(max_gain=9)}
        model = getattr(dr, name)(**{"n_components": 3} | own | decoder | settings).fit(x)
        model.encode(x[:200])
        np.asarray(model.reconstruct()[:20])
        return model.eigenvalues_

    return job


def background(method, **own):
    def job(x, **settings):
        return dr.Background(method, **own, **settings).fit_transform(x, dtype="f4").read(slice(3))

    return job


def errors(x, **settings):
    return np.array([row["error"] for row in dr.compare(x, [2], ("pod", "kpca"), **settings).rows])


JOBS = {
    **{name: reduction(name) for name in ("POD", "MDS", "KernelPCA", "Isomap", "LLE")},
    "POD by energy": reduction("POD", n_components=0.5),
    "gappy POD": reduction("POD", fill="gappy"),
    "landmarks": reduction("Isomap", n_landmarks=30),
    "partial_fit": lambda x, **s: dr.POD(3, **s).partial_fit(x[:25]).partial_fit(x[25:]).mean_,
    "gram": dr.ops.gram,
    "distances": dr.ops.squared_distances,
    "knn": lambda x, **s: dr.ops.knn(x, 10, **s)[0],
    "error": lambda x, **s: np.array(dr.reconstruction_error(x, x[::-1], **s)),
    "compare": errors,
    **{f"{name} background": background(name) for name in ("robust", "pod", "mean", "median")},
    "sliding background": background("median", window=9),
}
CASES = [  # each budget is little more than the job must have
    *((job, "wide bytes", 2.5e6) for job in ("POD", "MDS", "KernelPCA", "gram", "error")),
    *((job, "wide", 1.2e6) for job in ("POD", "Isomap", "LLE", "landmarks", "knn")),
    *((job, "gaps", 3e6) for job in ("POD", "KernelPCA")),
    *((job, "tall bytes", 4e6) for job in ("POD", "KernelPCA", "Isomap", "distances")),
    *((job, "tall", 4e6) for job in ("POD by energy", "KernelPCA", "LLE", "landmarks", "gram")),
    ("gappy POD", "gaps", 1e7),
    ("partial_fit", "wide", 6e6),
    ("compare", "wide", 3e6),
    ("robust background", "wide", 2.6e7),
    ("robust background", "wide", 2e6),
    ("pod background", "wide", 2e6),
    ("pod background", "wide", 6e6),
    ("pod background", "wide bytes", 6e6),
    ("mean background", "wide bytes", 2e6),
    ("median background", "wide", 1e6),
    ("sliding background", "wide", 2e6),
]


@pytest.mark.parametrize("where", ["host", "GPU"])
@pytest.mark.parametrize(("job", "name", "n_bytes"), CASES)
def test_a_job_stays_within_its_budget(gpu, monkeypatch, job, name, n_bytes, where):
    x = snapshots(name)
    expected = JOBS[job](x, device="cpu")
    x = gpu.asarray(x) if where == "GPU" else x
    with budget_of(n_bytes, monkeypatch) as settings:
        found = to_host(JOBS[job](x, **settings))
    assert_close(found, expected, 1e-2)


@pytest.mark.parametrize("job", JOBS)
def test_a_job_that_cannot_fit_is_refused_or_finds_a_way(gpu, monkeypatch, job):
    x = snapshots("gaps" if job == "gappy POD" else "wide")[:, :, :40]
    with budget_of(3e5, monkeypatch) as settings:
        try:
            assert np.isfinite(to_host(JOBS[job](x, **settings))).all()
        except MemoryLimitError as error:
            assert "needs" in str(error) and error.__cause__ is None


def test_pod_of_bytes_on_a_nearly_full_gpu(gpu):
    x = np.random.default_rng(0).integers(0, 256, (200, 100, 100), np.uint8)
    on_gpu = gpu.asarray(x)
    with pool_of(int(0.7 * x.nbytes)):
        found = dr.POD(3, device="cuda").fit(on_gpu).singular_values_.get()
    rows = x.reshape(200, -1) - x.mean(axis=0).ravel()
    assert_allclose(found, np.linalg.svd(rows, compute_uv=False)[:3], rtol=1e-5)


def test_compress_stays_within_its_budget(gpu, monkeypatch, tmp_path):
    with budget_of(2.6e7, monkeypatch) as settings:
        assert dr.compress(snapshots("wide"), tmp_path / "a.h5", 0.3, **settings).error <= 0.3


def test_regimes_stay_within_their_budget(gpu, monkeypatch):
    t, x = 0.1 * np.arange(400)[:, None], np.linspace(0, 6, 500)
    records = {"slow": np.cos(2 * t - x), "fast": np.cos(3 * t - x)}
    random = np.random.default_rng(0)
    times, sensors = 10 * random.random((300, 24)), random.integers(500, size=(300, 24))
    with budget_of(3e6, monkeypatch) as settings:
        model = dr.RegimeClassifier("phase", **settings).fit(records, 0.1)
        found = model.classify(times, sensors, np.cos(3 * times - x[sensors]), noise=0.01)
    assert set(found.label) == {"fast"}


@pytest.mark.parametrize("method", ["dijkstra", "floyd"])
def test_paths_stay_within_their_budget(gpu, monkeypatch, method):
    chain = sparse.diags_array(np.ones(399, np.float32), offsets=1).tocsr()
    with budget_of(1.4e6, monkeypatch) as settings:
        found = dr.ops.shortest_paths(chain, method, **settings)
    assert_allclose(found, np.abs(np.arange(400) - np.arange(400)[:, None]))


def test_the_lasso_stays_within_its_budget(gpu, monkeypatch):
    random = np.random.default_rng(0)
    a, y = random.standard_normal((300, 8, 40)), random.standard_normal((300, 8))
    with budget_of(2e5, monkeypatch) as settings:
        assert dr.ops.lasso(a, y, 0.5, **settings).converged.all()


def test_memory_that_another_program_takes_gives_a_clear_error(gpu):
    with pytest.raises(MemoryLimitError, match=r'in "a step".*device="cpu"'), stage("a step"):
        gpu.empty(10**14, np.uint8)
