"""Stacks ten times the memory budget, and jobs whose memory is promised."""

import gc
import pickle
import shutil
import sys
import tempfile
import tracemalloc
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from scipy import sparse
from scipy.linalg import subspace_angles
from scipy.sparse.linalg import splu
from scipy.spatial import procrustes
from sklearn.datasets import make_swiss_roll
from sklearn.neighbors import kneighbors_graph

import gpu_dr as dr
from gpu_dr.backend.device import select_device
from gpu_dr.backend.threads import map_parallel
from gpu_dr.data import scratch
from gpu_dr.data.planner import cache_for_passes, rectangles
from gpu_dr.errors import MemoryLimitError
from gpu_dr.io.raw import RawSource
from gpu_dr.ops.eigen.sparse_factors import factors_fit
from tests.methods.cases import assert_close, every_method, make, sheet

pytestmark = pytest.mark.filterwarnings("ignore::gpu_dr.errors.GpuDrWarning")
FIXED_BUFFERS = 10**6
PROBES = 4e7  # of the default background, whatever the record


class Counted(RawSource):
    values_read = 0

    def read_into(self, out, frames, points):
        super().read_into(out, frames, points)
        self.values_read += out.size

    def passes(self):
        count, self.values_read = self.values_read, 0
        return count / np.prod(self.shape)


class WholeFramesOnly(Counted):
    """Like PNG or text: a few points cost a whole frame."""

    cheap_points = False

    def read_into(self, out, frames, points):
        whole = np.empty((len(frames), self.n_points), self.dtype)
        super().read_into(whole, frames, slice(0, self.n_points))
        out[...] = whole[:, points]


@pytest.fixture(scope="module")
def record(tmp_path_factory):
    x = sheet(130, (140, 160)).astype("f4")
    path = tmp_path_factory.mktemp("record") / "x.raw"
    x.tofile(path)
    return x, path


@contextmanager
def peak_under(n_bytes):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < n_bytes
    finally:
        tracemalloc.stop()


@every_method
def test_ten_times_the_budget(method, record, monkeypatch):
    monkeypatch.setenv("GPU_DR_THREADS", "2")
    x, path = record
    expected, budget = make(method).fit(x), x.nbytes / 10
    rebuilt, z = expected.decode(expected.embedding_[:3]), expected.encode(x)
    source = Counted(path, 0, x.shape, x.dtype)
    with peak_under(budget + FIXED_BUFFERS):
        model = make(method, memory_limit=budget).fit(dr.Stack(source))
    assert source.passes() < 10
    assert_close(model.embedding_, expected.embedding_, 1e-3)
    with peak_under(budget + FIXED_BUFFERS):
        encoded = model.encode(dr.Stack(source))
    assert_close(encoded, z, 1e-3)
    with peak_under(budget + FIXED_BUFFERS):
        decoded = model.decode(expected.embedding_, lazy=True)[:3].read()
    assert_close(decoded, rebuilt.reshape(3, -1), 1e-3)


@every_method
def test_passes_where_noise_leaves_few_distances_in_doubt(method, tmp_path):
    x = sheet(130, (140, 160), noise=1).astype("f4")
    x.tofile(tmp_path / "x.raw")
    source = Counted(tmp_path / "x.raw", 0, x.shape, x.dtype)
    model = make(method, memory_limit=x.nbytes / 10).fit(dr.Stack(source))
    assert source.passes() == pytest.approx(2 if method in ("POD", "MDS") else 1, abs=0.2)
    if method in ("POD", "MDS"):
        model.encode(dr.Stack(source))
        assert 1 <= source.passes() <= 1 + 12 / len(x)  # the screening glances at up to 12


@pytest.mark.parametrize("method", ["POD", "MDS", "KernelPCA", "Isomap"])
def test_many_snapshots_at_ten_times_the_budget(method, tmp_path):
    x = sheet(2500, (40, 50)).astype("f4")
    np.save(tmp_path / "x.npy", x)
    settings = {} if method == "POD" else {"n_landmarks": 30, "decoder": "taylor"}
    expected, stack = make(method, **settings).fit(x), dr.load(tmp_path / "x.npy")
    model = make(method, memory_limit=x.nbytes / 10, **settings).fit(stack)
    assert_close(model.embedding_, expected.embedding_, 1e-3)
    assert_close(model.encode(stack[:99]), expected.encode(x[:99]), 1e-3)
    assert_close(model.reconstruct()[:3], expected.reconstruct()[:3], 1e-2)


@every_method
def test_files_without_ranges_of_points_are_decoded_once(method, record):
    x, path = record
    source = WholeFramesOnly(path, 0, x.shape, x.dtype)
    model = make(method, memory_limit=x.nbytes / 10).fit(dr.Stack(source))
    assert source.passes() == 1
    assert_close(model.embedding_, make(method).fit(x).embedding_, 1e-3)


@pytest.mark.parametrize("in_turns", [False, True])
def test_scratch_has_no_name_that_a_killed_run_could_leave(record, tmp_path, monkeypatch, in_turns):
    x, path = record
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    stack = dr.Stack(WholeFramesOnly(path, 0, x.shape, x.dtype))
    staged = cache_for_passes(stack, select_device("cpu", x.nbytes / 10))
    assert isinstance(staged.source, scratch.ScratchSource)
    if sys.platform != "win32":  # there it has a name, and is deleted when its handle closes
        assert not list(tmp_path.iterdir())
    if in_turns:
        monkeypatch.setattr(scratch, "sys", SimpleNamespace(platform="win32"))
    rows, columns = x.reshape(len(x), -1), [slice(at, at + 900) for at in range(0, 18000, 900)]
    pieces = map_parallel(lambda points: staged.read(slice(None), points), columns)
    np.testing.assert_array_equal(np.hstack(pieces), rows[:, :18000])
    for each in (staged, pickle.loads(pickle.dumps(staged))):
        np.testing.assert_array_equal(each.read(slice(5, 9)), rows[5:9])


def test_without_room_for_scratch_the_files_are_read_again(tmp_path, monkeypatch, caplog):
    x = sheet(40, (100, 100)).astype("f4")
    x.tofile(tmp_path / "x.raw")
    full = shutil.disk_usage(tmp_path)._replace(free=0)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: full)
    stack = dr.Stack(WholeFramesOnly(tmp_path / "x.raw", 0, x.shape, x.dtype))
    model = dr.KernelPCA(memory_limit=x.nbytes).fit(stack)
    assert "each pass reads the files about" in caplog.text
    assert_close(model.embedding_, dr.KernelPCA().fit(x).embedding_, 1e-3)


def swiss_roll(n, p=64):
    points, angle = make_swiss_roll(n, random_state=0)
    arc = (angle * np.hypot(1, angle) + np.arcsinh(angle)) / 2
    turn = np.linalg.qr(np.random.default_rng(0).standard_normal((p, 3)))[0].T
    return (points @ turn).astype("f4"), np.column_stack([arc, points[:, 1]])


def test_isomap_holds_one_matrix_at_a_time():
    x = np.random.default_rng(0).standard_normal((2900, 40)).astype("f4")
    dr.Isomap().fit(x)  # compiles
    with peak_under(1.75 * 4 * len(x) ** 2):
        dr.Isomap().fit(x)


@pytest.mark.parametrize("method", ["MDS", "KernelPCA", "Isomap", "LLE"])
def test_landmarks_and_lle_hold_no_square_matrix(method):
    x, flat = swiss_roll(12_000)
    model = make(method, **({} if method == "LLE" else {"n_landmarks": 100}))
    model.fit(x[:4000]).decode(model.embedding_[:5])  # compiles
    with peak_under(len(x) ** 2):  # a quarter of a float32 matrix
        model.fit(x).decode(model.encode(x[:50]))
    if method == "Isomap":
        assert procrustes(flat, model.embedding_)[2] < 0.01


def test_200_fits_leave_no_memory_or_files_behind(tmp_path):
    np.save(tmp_path / "x.npy", sheet(60, (20, 30)))
    process = psutil.Process()

    def fit(count):
        for i in range(count):
            method = ["POD", "MDS", "KernelPCA", "Isomap", "LLE"][i % 5]
            make(method).fit(dr.load(tmp_path / "x.npy")).encode(sheet(2, (20, 30)))
        gc.collect()
        return tracemalloc.get_traced_memory()[0], len(process.open_files()), process.num_threads()

    fit(10)
    tracemalloc.start()
    try:
        before, after = fit(10), fit(200)
    finally:
        tracemalloc.stop()
    assert after[0] - before[0] < 500_000
    assert after[1] <= before[1] and after[2] <= before[2] + 2


def every_job(stack, folder, **settings):
    def to_file(model, suffix):
        model.fit(stack).decode(model.embedding_, lazy=True).save(folder / f"decoded{suffix}")

    ridge = dr.KernelRidgeDecoder(1e-3, 0.1)
    return {
        "POD to .mat": lambda: to_file(dr.POD(**settings), ".mat"),
        "ridge to .npy": lambda: to_file(dr.KernelPCA(decoder=ridge, **settings), ".npy"),
        "neighbours to .h5": lambda: to_file(dr.LLE(decoder="neighbor", **settings), ".h5"),
        "partial_fit": lambda: dr.POD(1, **settings).partial_fit(stack[:9]).partial_fit(stack[9:]),
        "score": lambda: dr.POD(**settings).fit(stack).score(stack),
        "compare": lambda: dr.compare(stack, [2], ["pod", "isomap"], **settings),
        "compress": lambda: dr.compress(stack, folder / "archive.h5", 0.1, **settings),
        "background": lambda: dr.remove_background(stack, "pod", **settings).save(folder / "a.npy"),
        "robust background": lambda: dr.Background(**settings).fit(stack),
        "regimes": lambda: dr.RegimeClassifier("phase", n_modes=3, **settings).fit({"a": stack}, 1),
    }


@pytest.mark.parametrize("job", every_job(None, None))
def test_every_job_keeps_its_budget(job, record, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("GPU_DR_THREADS", "2")
    x, path = record
    stack, budget = (
        dr.Stack(RawSource(path, 0, x.shape, x.dtype)),
        (1.7 if job == "partial_fit" else 0.9) * x.nbytes,
    )
    every_job(stack, tmp_path_factory.mktemp("imports"), memory_limit=budget)[job]()
    with peak_under(budget + FIXED_BUFFERS + PROBES * (job in ("compress", "robust background"))):
        every_job(stack, tmp_path_factory.mktemp("measured"), memory_limit=budget)[job]()


def test_spurious_vectors_are_found_within_the_budget(tmp_path, monkeypatch):
    monkeypatch.setenv("GPU_DR_THREADS", "2")
    x = np.array(dr.transient_wake(300))
    x[np.random.default_rng(0).random(x.shape) < 0.005] = -70
    x.tofile(tmp_path / "x.raw")
    expected, stack = dr.POD().fit(x), dr.Stack(RawSource(tmp_path / "x.raw", 0, x.shape, x.dtype))
    with peak_under(x.nbytes + FIXED_BUFFERS):
        model = dr.POD(memory_limit=x.nbytes).fit(stack)
    assert model.n_outliers_ == expected.n_outliers_ > 0
    assert_close(model.singular_values_, expected.singular_values_, 1e-4)


@pytest.mark.parametrize(("share", "fits"), [(0.7, False), (1.5, True)])
def test_lle_counts_its_factors_before_it_makes_them(share, fits):
    x = np.random.default_rng(0).standard_normal((3000, 3))
    matrix = sparse.csr_array(1.01 * sparse.eye_array(3000) - kneighbors_graph(x, 10) / 10)
    factors = splu(matrix.T.tocsc(), "MMD_AT_PLUS_A", 0.01, options={"SymmetricMode": True})
    host = select_device("cpu", share * 28 * factors.nnz)
    assert factors_fit(matrix, host) == fits
    if not fits:
        with pytest.raises(MemoryLimitError, match="sparse factors.*Raise memory_limit"):
            dr.LLE(memory_limit=host.memory_limit).fit(x)


@pytest.mark.parametrize("method", ["MDS", "KernelPCA", "Isomap"])
def test_landmarks_estimate_their_own_error(method):
    x = np.asarray(dr.transient_wake(700, turbulence=0.15))[:, :, ::3, ::3]
    exact, model = make(method, 3).fit(x), make(method, 3, n_landmarks=60).fit(x)
    angle = np.degrees(subspace_angles(exact.embedding_, model.embedding_).max())
    assert exact.landmark_error_ is None and angle / 3 < model.landmark_error_ < 5 * angle
    with pytest.warns(dr.GpuDrWarning, match="degrees from the exact"):
        make(method, 3, n_landmarks=20).fit(np.random.default_rng(0).standard_normal((200, 30)))


def test_a_long_wide_file_is_read_in_rectangles_not_in_slivers(tmp_path, device):
    np.save(tmp_path / "x.npy", x := sheet(300, (60, 50)).astype("f4"))
    stack, budget = dr.load(tmp_path / "x.npy"), 4e6
    parts = rectangles(stack, select_device("cpu", budget))
    assert parts[0].frames.stop < len(x) and parts[0].points.stop < x[0].size
    found, expected = dr.POD(3, memory_limit=budget, device=device).fit(stack), dr.POD(3).fit(x)
    assert_close(found.modes_, expected.modes_, 1e-3)
    assert_close(found.encode(stack), expected.embedding_, 1e-3)
