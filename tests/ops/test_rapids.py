"""RAPIDS behind the ops: the real libraries on a real GPU, and otherwise their stand-ins."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

import gpu_dr as dr
from gpu_dr.backend import rapids
from gpu_dr.backend.device import select_device
from gpu_dr.backend.stages import listening
from gpu_dr.errors import DeviceError, InputError
from gpu_dr.ops.eigen.lanczos import largest_with_pylibraft
from gpu_dr.ops.neighbours import cuml
from gpu_dr.ops.neighbours.nearest import PointIndex
from tests.cuda import gpu as the_gpu


@pytest.fixture
def ran(gpu, monkeypatch):
    """RAPIDS, installed and forced. Gives the names of the stages that run."""
    monkeypatch.setenv(rapids.SETTING, "always")
    monkeypatch.setattr(rapids, "_unusable", set())
    mocked = set()
    if not the_gpu.IS_REAL:
        from tests.cuda.rapids import PACKAGES, ImportHook

        mocked = PACKAGES
        monkeypatch.setattr(sys, "meta_path", [ImportHook(), *sys.meta_path])
    elif not all(map(rapids.is_installed, rapids._USES)):
        pytest.skip("the rapids extra is not installed")
    names = []
    with listening(SimpleNamespace(started=lambda s: names.append(s.name), finished=id)):
        yield names
    for name in [name for name in sys.modules if name.partition(".")[0] in mocked]:
        del sys.modules[name]


def cloud(n=150, d=4):
    return np.random.default_rng(0).standard_normal((n, d))


def assert_exact_search(points, queries, k):
    squared, indices = PointIndex(points, select_device("cuda")).nearest(queries, k)
    expected = cdist(queries, points, "sqeuclidean")
    assert_allclose(np.take_along_axis(expected, indices, 1), np.sort(expected)[:, :k], rtol=1e-9)
    return squared, np.sort(expected)[:, :k]


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-25, 0), (1e25, 0), (1, 1e7)])
def test_cuml_alone_gives_the_neighbours_of_float64(ran, monkeypatch, scale, offset):
    monkeypatch.delattr(PointIndex, "_by_products")
    points = cloud() * scale + offset
    assert_allclose(*assert_exact_search(points, points[::3], 5), rtol=1e-12)
    assert ran == ["neighbours (cuML)"]


@pytest.mark.parametrize("k", [3, 150])
def test_what_float32_cannot_tell_apart_is_searched_again(ran, k):
    points = cloud()
    points[:40] = 1 + 1e-4 * points[:40]
    squared, expected = assert_exact_search(
        points, np.vstack([points[20:60], 1e15 * points[60]]), k
    )
    assert_allclose(squared, expected, rtol=1e-9, atol=1e-13)


def test_knn_is_the_same_either_way(ran, monkeypatch):
    x = cloud().astype(np.float32)
    found = dr.ops.knn(x, 5, device="cuda")
    assert "neighbours (cuML)" in ran
    ran.clear()
    monkeypatch.setenv(rapids.SETTING, "never")
    assert_array_equal(found, dr.ops.knn(x, 5, device="cuda"))
    assert "neighbours (cuML)" not in ran


def test_auto_waits_for_a_job_that_repays_the_import(ran, monkeypatch):
    monkeypatch.delenv(rapids.SETTING)
    monkeypatch.delitem(sys.modules, "cuml.neighbors", raising=False)
    assert_exact_search(cloud(), cloud(), 3)
    assert not ran
    monkeypatch.setattr(cuml, "_SECONDS_SAVED_A_PAIR", 1.0)
    PointIndex(cloud(), select_device("cpu")).nearest(cloud(), 3)
    assert not ran
    assert_exact_search(cloud(), cloud(), 3)
    assert ran == ["neighbours (cuML)"]


def test_auto_keeps_a_small_search_even_after_the_import(ran, monkeypatch):
    rapids.library("cuml.neighbors", select_device("cuda"), 0)
    monkeypatch.delenv(rapids.SETTING)
    assert_exact_search(cloud(), cloud(), 3)
    assert not ran


def test_cupy_keeps_its_memory_pool(ran, gpu):
    before = gpu.cuda.get_allocator()
    assert rapids.library("cuml.neighbors", select_device("cuda"), 0)
    assert gpu.cuda.get_allocator() == before


def test_a_missing_or_broken_library(ran, monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "cuml.neighbors", None)
    with pytest.raises(DeviceError, match="rapids extra"):
        assert_exact_search(cloud(), cloud(), 3)
    monkeypatch.setenv(rapids.SETTING, "auto")
    monkeypatch.setattr(cuml, "_SECONDS_SAVED_A_PAIR", 1.0)
    for _ in range(2):
        assert_exact_search(cloud(), cloud(), 3)
    assert len(caplog.messages) == 1 and not ran
    monkeypatch.setenv(rapids.SETTING, "yes")
    with pytest.raises(InputError, match="GPU_DR_RAPIDS"):
        assert_exact_search(cloud(), cloud(), 3)


def random_symmetric(n):
    matrix = sparse.random_array((n, n), density=0.1, format="csr", random_state=0)
    return sparse.csr_array(matrix + matrix.T)


@pytest.mark.parametrize(("which", "wanted"), [("largest", [-1, -2, -3]), ("smallest", [0, 1, 2])])
def test_pylibraft_alone_gives_the_outer_pairs(ran, which, wanted):
    matrix = 1e-12 * random_symmetric(120)
    found, columns = dr.ops.eigh(matrix, 3, which, device="cuda")
    values, vectors = np.linalg.eigh(matrix.toarray())
    assert_allclose(found, values[wanted], rtol=1e-9)
    assert_allclose(np.abs(columns.T @ vectors[:, wanted]), np.eye(3), atol=1e-6)
    assert ran[-1] == "eigenvectors (pylibraft)"


def test_repeated_values_that_lanczos_misses_are_found(ran):
    half = random_symmetric(60)
    found, _ = dr.ops.eigh(sparse.block_diag([half, half]), 4, device="cuda")
    assert_allclose(found, np.linalg.eigvalsh(half.toarray())[[-1, -1, -2, -2]], rtol=1e-9)
    assert "eigenvectors (pylibraft)" in ran


def test_nan_from_pylibraft_is_not_returned(ran, gpu, monkeypatch):
    device = select_device("cuda")
    linalg = rapids.library("pylibraft.sparse.linalg", device, 0)
    broken = gpu.full(2, np.nan), gpu.eye(60)[:, :2]
    monkeypatch.setattr(linalg, "eigsh", lambda *_, **__: broken)
    assert largest_with_pylibraft(random_symmetric(60), 2, device) is None


@pytest.mark.parametrize(("dtype", "scale"), [(np.uint8, 1), (np.float32, 1e-6), (np.float64, 1)])
def test_cuvs_gives_accurate_distances(ran, dtype, scale):
    x = ((100 + 20 * cloud(40, 30)) * scale).astype(dtype)
    x[1] = x[0]
    found = dr.ops.squared_distances(x, device="cuda")
    assert_allclose(found, cdist(x, x, "sqeuclidean"), rtol=1e-5)
    assert "distances (cuVS)" in ran


def test_doctor_says_whose_code_runs(ran, monkeypatch):
    assert "distances: cuvs (GPU_DR_RAPIDS=always)" in rapids.describe()
    monkeypatch.delenv(rapids.SETTING)
    neighbours, _, distances = rapids.describe()
    assert neighbours.startswith("neighbours: cuml for") and "our own code" in distances
