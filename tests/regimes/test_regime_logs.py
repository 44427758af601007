"""Logs as loggers write them: dated, with rows dropped, and longer than memory."""

import csv
import tracemalloc
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pytest

from gpu_dr.errors import GpuDrWarning
from gpu_dr.io.tables import table
from gpu_dr.io.tables.log_table import Columns
from gpu_dr.regimes.classifier import RegimeClassifier
from gpu_dr.regimes.logs import read_runs

START = datetime(2031, 1, 1, 23, 59, 55)
CLOCKS = {
    "date": lambda t: (START + timedelta(seconds=t)).isoformat(" ", "microseconds"),
    "clock": lambda t: (START + timedelta(seconds=t)).time().isoformat("microseconds"),
    "zone": lambda t: (
        START.replace(tzinfo=timezone(timedelta(hours=2))) + timedelta(seconds=t)
    ).isoformat(" ", "microseconds"),
}


def write(path, times, states, clock="{:.3f}".format):
    rows = (
        ",".join([clock(t), *(f"{v:.4f}" for v in row)])
        for t, row in zip(times, states, strict=True)
    )
    header = ",".join(["time", *(f"p{n}" for n in range(states.shape[1]))])
    path.write_text("\n".join(["Run 7", header, *rows, "End of run"]))
    return path


def read(path):
    with open(path, newline="") as file:
        return list(csv.reader(file))[1:]


@pytest.fixture
def library(model, tmp_path):
    model.save(tmp_path / "library.h5")
    return tmp_path / "library.h5"


@pytest.mark.parametrize("clock", CLOCKS.values(), ids=CLOCKS)
@pytest.mark.parametrize("at", ["12:13:1", "12,13", "00:00:07,2031-01-02 00:00:08"])
def test_with_a_clock_plain_times_count_from_the_start(
    run_cli, flows, library, tmp_path, clock, at
):
    times = 0.4 * np.arange(20)
    log = write(tmp_path / "q.csv", times, flows.state("slow", times)[:, :4], clock)
    state, std = tmp_path / "s.csv", tmp_path / "d.csv"
    _, out, _ = run_cli(
        "regimes", "reconstruct", library, log, "--at", at, "-o", state, "--std", std
    )
    assert "explain 100% of the fluctuation" in out
    assert [row[0] for row in read(state)] == [clock(12), clock(13)]
    found, deviation = (np.array(read(path))[:, 1:].astype(float) for path in (state, std))
    np.testing.assert_allclose(found, flows.state("slow", [12, 13]), atol=0.02)
    assert 0 < deviation.min() < deviation.max() < 0.1


def test_dates_in_python(flows, model):
    times, sensors, values = flows.query("slow", start=0)
    dates = np.datetime64("2031-01-01") + (1e6 * times).astype("timedelta64[us]")
    found = model.reconstruct(dates, sensors, values, [12.0], noise=0.02)
    np.testing.assert_allclose(found, flows.state("slow", [times.min() + 12]), atol=0.08)


def test_numeric_times_keep_their_origin(run_cli, flows, library, tmp_path):
    origin, times = datetime(2031, 1, 1, tzinfo=UTC).timestamp(), 0.4 * np.arange(20)
    log = write(tmp_path / "q.csv", origin + times, flows.state("slow", times)[:, :4])
    run_cli("regimes", "reconstruct", library, log, "--at", origin + 12, "-o", tmp_path / "s.npy")
    np.testing.assert_allclose(np.load(tmp_path / "s.npy"), flows.state("slow", [12]), atol=0.02)


@pytest.mark.parametrize("clock", ["{:.3f}".format, CLOCKS["clock"]])
@pytest.mark.parametrize("order", [1, -1])
def test_a_log_in_pieces_gives_what_it_gives_whole(
    run_cli, flows, library, tmp_path, monkeypatch, clock, order
):
    times = 0.1 * np.arange(400)
    states = np.where(times[:, None] < 20, flows.state("slow", times), flows.state("fast", times))
    states[300:, 5] = 3
    log = write(tmp_path / "log.csv", times[::order], states[::order, :6], clock)
    command = "regimes", "classify", library, log, "--window", 5, "--step", 2.5, "-o"
    whole = run_cli(*command, tmp_path / "whole.csv")[1]
    monkeypatch.setattr(table, "_PIECE_BYTES", 900)
    assert run_cli(*command, tmp_path / "pieces.csv")[1] == whole
    expected, found = (np.array(read(tmp_path / name)) for name in ("whole.csv", "pieces.csv"))
    assert found[:, :4].tolist() == expected[:, :4].tolist()
    assert found[[0, 9, -1]][:, [2, 3, -1]].tolist() == [
        ["slow", "True", ""],
        ["fast", "True", ""],
        ["fast", "True", "p5"],
    ]


def test_memory_does_not_grow_with_the_log(run_cli, flows, library, tmp_path, monkeypatch):
    monkeypatch.setattr(table, "_PIECE_BYTES", 2**15)
    peaks = []
    for n in (5000, 5000, 50_000):  # the first run imports
        times = 0.1 * np.arange(n)
        log = write(tmp_path / "log.csv", times, flows.state("slow", times)[:, :3])
        tracemalloc.start()
        out = run_cli("regimes", "classify", library, log, "--window", 5, "--step", 250)[1]
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert out.splitlines()[0].endswith(": slow")
    assert peaks[2] < 1.3 * peaks[1]


def test_a_fault_in_a_later_piece_can_be_found(run_cli, flows, library, tmp_path, monkeypatch):
    monkeypatch.setattr(table, "_PIECE_BYTES", 900)
    times = 0.1 * np.arange(400)
    log = write(tmp_path / "log.csv", times, flows.state("slow", times)[:, :3])
    log.write_text(log.read_text().replace("\n30.000,", "\n,"))
    error = run_cli("regimes", "classify", library, log, "--window", 5)[2]
    assert sum(int(word) for word in error.split() if word.isdigit()) == 301


def test_dropped_rows_are_bridged(flows, tmp_path):
    kept = np.random.default_rng(0).random(500) > 0.05
    kept[[0, -1]], kept[200:230] = True, False
    times = 0.1 * np.flatnonzero(kept)
    (run,) = read_runs(
        write(tmp_path / "a.csv", times, flows.state("torus", times)), "a", Columns(), None
    )
    assert run.dt == pytest.approx(0.1)
    assert np.isnan(run.values[:, 0]).tolist() == (~kept).tolist()
    with pytest.warns(GpuDrWarning, match=f"{(~kept).sum()} "):
        model = RegimeClassifier("phase", device="cpu").fit({"a": run.values}, run.dt)
    assert sorted(model.runs_[0].frequencies) == pytest.approx([0.31, 0.31 * 2**0.5], rel=1e-4)
    state = model.reconstruct(*flows.query("torus", 40), [530], noise=0.02)
    np.testing.assert_allclose(state, flows.state("torus", [530]), atol=0.1)


def test_a_pause_parts_two_runs(flows, tmp_path):
    times = np.append(0.1 * np.arange(100), 1000.03 + 0.1 * np.arange(60))
    runs = read_runs(
        write(tmp_path / "a.csv", times, flows.state("slow", times)), "a", Columns(), None
    )
    assert [len(run.values) for run in runs] == [100, 60]


def test_fit_prints_its_allowances(run_cli, flows, tmp_path):
    times = 0.1 * np.arange(200)
    paths = [write(tmp_path / f"{k}.csv", times, flows.state(k, times)) for k in ("slow", "fast")]
    out = run_cli("regimes", "fit", *paths, "--zero-drift", 0.25, "-o", tmp_path / "l.h5")[1]
    assert "2% in frequency, 20% in gain, 0.79 in the shared offset and 0.25 in each zero" in out
    assert (
        "estimate" in run_cli("regimes", "classify", tmp_path / "l.h5", paths[0], "--noise", "x")[2]
    )
