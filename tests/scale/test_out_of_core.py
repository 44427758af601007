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
from scipy.spatial import procrustes
from sklearn.datasets import make_swiss_roll

import gpu_dr as dr
from gpu_dr.backend.device import select_device
from gpu_dr.backend.threads import map_parallel
from gpu_dr.io import raw
from gpu_dr.io.raw import RawSource
from gpu_dr.ops.data.staging import stage_for_passes
from tests.methods.cases import assert_close, every_method, make, sheet

pytestmark = pytest.mark.filterwarnings("ignore::gpu_dr.errors.GpuDrWarning")
FIXED_BUFFERS = 10**6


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
        assert source.passes() == 1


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
    staged = stage_for_passes(stack, select_device("cpu", x.nbytes / 10))
    assert isinstance(staged.source, raw.ScratchSource)
    if sys.platform != "win32":  # there it has a name, and is deleted when its handle closes
        assert not list(tmp_path.iterdir())
    if in_turns:
        monkeypatch.setattr(raw, "sys", SimpleNamespace(platform="win32"))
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
