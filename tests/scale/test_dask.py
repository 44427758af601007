"""On a real cluster of worker processes, bound to loopback."""

import csv
import os
import pickle

import numpy as np
import pytest
from PIL import Image

import gpu_dr as dr
from gpu_dr.backend.device import select_device
from gpu_dr.data.planner import cut
from gpu_dr.datasets.particles import ParticleSequence
from gpu_dr.io.raw import RawSource
from gpu_dr.io.recording.series import FileSeries
from tests.methods.cases import assert_close, every_method, make, sheet

da, distributed = map(pytest.importorskip, ("dask.array", "distributed"))
pytestmark = pytest.mark.filterwarnings("ignore::gpu_dr.errors.GpuDrWarning")


@pytest.fixture(scope="module")
def client():
    settings = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(host="127.0.0.1", **settings) as cluster,
        distributed.Client(cluster) as connected,
    ):
        yield connected


class Watched(RawSource):
    """Notes which process read how many values; the first worker to read frame `fatal` dies."""

    fatal = None

    def read_into(self, out, frames, points):
        super().read_into(out, frames, points)
        with open(self.path.with_name(f"read by {os.getpid()}"), "a") as log:
            print(out.size, file=log)
        if self.fatal in frames and os.getpid() != self.client_process:
            try:
                self.path.with_name("died").touch(exist_ok=False)
            except FileExistsError:
                return
            os._exit(1)


def watched(x, folder, fatal=None):
    x.tofile(folder / "x.raw")
    source = Watched(folder / "x.raw", 0, x.shape, x.dtype)
    source.fatal, source.client_process = fatal, os.getpid()
    return dr.Stack(source)


def assert_same_model(model, x, method, **settings):
    expected = make(method, **settings).fit(x)
    assert_close(model.embedding_, expected.embedding_, 1e-3)
    return expected


@every_method
@pytest.mark.parametrize("shape", [(4, 6), (20, 30)])
def test_a_dask_array_gives_the_result_of_one_process(method, shape, client):
    x, new = sheet(120, shape).astype("f4"), sheet(12, shape, seed=1).astype("f4")
    model = make(method).fit(da.from_array(x, (35, 10, -1)))
    expected = assert_same_model(model, x, method)
    z = model.encode(da.from_array(new, 5))
    assert_close(z, expected.encode(new), 1e-3)
    assert_close(model.decode(z), expected.decode(z), 1e-3)


@pytest.mark.parametrize("persisted", [False, True])
def test_gaps_are_filled_on_the_workers(persisted, client):
    x = sheet(60).copy()
    x[:, 0, 0] = x[7, 2, 3] = np.nan
    array = da.from_array(x, 20) + 0
    model = dr.Isomap().fit(array.persist() if persisted else array)
    assert_same_model(model, x, "Isomap")
    assert (model.n_filled_, model.n_left_out_) == (1, 1)


def test_a_masked_dask_array_has_gaps(client):
    x = np.ma.masked_greater(np.round(sheet(60) * 9).astype("i2"), 40)
    model = dr.POD().fit(da.from_array(x, 20))
    assert model.n_filled_ == assert_same_model(model, x, "POD").n_filled_ > 0


@pytest.mark.parametrize("method", ["POD", "KernelPCA", "LLE"])
def test_workers_read_their_own_files(method, client, tmp_path):
    x = sheet(900, (10, 12)).astype("f4")
    stack = dr.distribute(watched(x, tmp_path), client.scheduler.address)
    assert_same_model(make(method, memory_limit=2e7).fit(stack), x, method)
    counts = {path.name: np.loadtxt(path).sum() for path in tmp_path.glob("read by *")}
    assert counts.pop(f"read by {os.getpid()}") < x.size / 10
    assert sum(counts.values()) >= x.size


def test_pictures_are_decoded_once_and_the_model_outlives_the_cluster(client, tmp_path):
    x = np.round(sheet(30, (16, 16)) * 12 + 128).clip(0, 255).astype("u1")
    (tmp_path / "frames").mkdir()
    for i, frame in enumerate(x):
        Image.fromarray(frame).save(tmp_path / "frames" / f"{i}.png")
    model = dr.Isomap().fit(dr.distribute(dr.load(tmp_path / "frames"), client))
    expected = assert_same_model(model, x, "Isomap")
    model.save(tmp_path / "model.h5")
    for copy in (dr.load_model(tmp_path / "model.h5"), pickle.loads(pickle.dumps(model))):
        assert_close(copy.reconstruct(), expected.reconstruct(), 1e-3)


def test_an_error_on_a_worker_arrives_as_it_was_raised(client):
    x = sheet(60).copy()
    x[41, 1, 1] = np.inf
    with pytest.raises(ValueError, match="Snapshot 41 holds infinity"):
        dr.POD().fit(dr.distribute(x, client))


def test_a_worker_may_die_midway(client, tmp_path):
    x = sheet(200, (10, 12))
    model = dr.Isomap().fit(dr.distribute(watched(x, tmp_path, fatal=150), client))
    assert (tmp_path / "died").exists()
    assert_same_model(model, x, "Isomap")
    client.wait_for_workers(2)


def test_workers_without_a_gpu_are_named(client, simulated):
    with pytest.raises(RuntimeError, match="worker at tcp://127.0.0.1.* cannot use CUDA"):
        dr.POD(device="cuda").fit(dr.distribute(sheet(), client))


def read_columns(path, *names):
    with open(path, encoding="utf-8-sig") as file:
        return np.array([[float(row[name]) for name in names] for row in csv.DictReader(file)])


COMMANDS = {
    "embed": (
        "out",
        ["--method", "isomap"],
        lambda out: read_columns(out / "embedding.csv", "z1", "z2"),
    ),
    "compare": (
        "out",
        ["-n", "2", "--methods", "pod,isomap"],
        lambda out: read_columns(out / "comparison.csv", "error", "held_out_error"),
    ),
    "background": ("out", [], lambda out: np.asarray(dr.load(out))),
    "compress": (
        "out.h5",
        ["--error", "0.3", "--memory-limit", "1e6"],
        lambda out: np.asarray(dr.load(out)),
    ),
}


@pytest.mark.parametrize("command", COMMANDS)
def test_commands_leave_the_reading_to_the_workers(command, client, run_cli, tmp_path, monkeypatch):
    name, options, result = COMMANDS[command]
    frames = ParticleSequence(400, (48, 48)).images
    frames.save(tmp_path / "frames")
    assert run_cli(command, tmp_path / "frames", "-o", tmp_path / name, *options)[0] == 0
    read_here = []
    monkeypatch.setattr(FileSeries, "read_into", counting(FileSeries.read_into, read_here))
    options = [*options, "--scheduler", client.scheduler.address]
    status, _, errors = run_cli(command, tmp_path / "frames", "-o", tmp_path / f"2{name}", *options)
    assert status == 0, errors
    assert sum(read_here) < frames.nbytes / 2
    assert_close(result(tmp_path / f"2{name}"), result(tmp_path / name), 1e-3)


def counting(read_into, counts):
    def counted(self, out, frames, points):
        counts.append(out.size)
        read_into(self, out, frames, points)

    return counted


IN_THIS_PROCESS = {
    "n_workers": 1,
    "threads_per_worker": 1,
    "processes": False,
    "protocol": "tcp",
    "host": "127.0.0.1",
    "dashboard_address": "127.0.0.1:0",
}


@pytest.mark.parametrize("kind", ["file", "array", "Dask array"])
def test_a_model_outlives_its_client(kind, tmp_path):
    x = sheet(60, (10, 12))
    np.save(tmp_path / "x.npy", x)
    with distributed.Client(**IN_THIS_PROCESS) as client:
        given = dr.load(tmp_path / "x.npy") if kind == "file" else x
        stack = (
            da.from_array(x, chunks=20) if kind == "Dask array" else dr.distribute(given, client)
        )
        model = dr.Isomap().fit(stack)
        made_before = model.reconstruct()
    local = dr.Isomap().fit(x)
    assert_close(made_before[:5], local.reconstruct()[:5], 1e-6)
    assert_close(model.encode(x[:5] + 0.01), local.encode(x[:5] + 0.01), 1e-6)
    model.save(tmp_path / "model.h5")
    z = local.embedding_[:3]
    assert_close(dr.load_model(tmp_path / "model.h5").decode(z), local.decode(z), 1e-6)


def test_workers_that_join_late_get_a_share():
    with distributed.Client(set_as_default=False, **IN_THIS_PROCESS) as client:
        stack = dr.distribute(sheet(60), client)
        assert len(cut(stack, select_device("cpu"), "frames")) == 1
        client.cluster.scale(3)
        client.wait_for_workers(3)
        assert len(cut(stack, select_device("cpu"), "frames")) == 3


@pytest.mark.parametrize("method", ["POD", "KernelPCA", "Isomap", "LLE"])
def test_encoding_decoding_and_errors_stay_on_the_workers(method, client, tmp_path):
    x, new = sheet(100, (20, 30)).astype("f4"), sheet(200, (20, 30), seed=1).astype("f4")
    new[7, 3, 3] = np.nan
    folders = [tmp_path / "training", tmp_path / "new"]
    training, further = (
        dr.distribute(watched(each, folder.mkdir() or folder), client)
        for each, folder in zip((x, new), folders, strict=True)
    )
    settings = {} if method == "POD" else {"decoder": dr.TaylorDecoder(max_gain=9)}
    model, expected = (make(method, **settings).fit(each) for each in (training, x))
    with pytest.warns(dr.GpuDrWarning, match="1 missing values"):
        z = model.encode(further)
    assert_close(z, expected.encode(new), 1e-3)
    decoded = model.decode(z, lazy=True)
    with dr.profile(show=False) as profile:
        error = dr.reconstruction_error(further, decoded)
    assert error == pytest.approx(dr.reconstruction_error(new, expected.decode(z)), rel=1e-3)
    assert [row.path[-1] for row in profile.rows] == ["total", "error"]
    log = folders[1] / f"read by {os.getpid()}"
    assert not log.exists() or sum(map(int, log.read_text().split())) < 0.07 * new.size


def test_a_model_too_large_for_one_worker_is_shared_among_them(client, monkeypatch):
    x, new = sheet(100).astype("f4"), sheet(30, seed=1).astype("f4")
    monkeypatch.setattr("gpu_dr.backend.cluster.Cluster.each_can_hold", lambda *_: False)
    model, expected = (dr.Isomap().fit(each) for each in (da.from_array(x, 30), x))
    assert model.score(da.from_array(new, 10)) == pytest.approx(expected.score(new), rel=1e-3)


def test_spurious_vectors_are_found_on_the_workers(client):
    x = np.array(dr.transient_wake(60))[:, :, ::2, ::3]
    x[np.random.default_rng(0).random(x.shape) < 0.01] = -70
    model = dr.POD().fit(da.from_array(x, (20, -1, -1, -1)))
    assert model.n_outliers_ == assert_same_model(model, x, "POD").n_outliers_ > 0
