import csv
from datetime import datetime, timedelta

import numpy as np
import pytest

from gpu_dr.cli.demos.regimes import command as demo
from gpu_dr.errors import GpuDrWarning, InputError, OutputError
from gpu_dr.io.tables.log_table import Columns
from gpu_dr.regimes.logs import QueryLog, read_runs

NAMES = [f"p{n}" for n in range(16)]


def write(path, header, rows):
    with open(path, "w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    return path


def read(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def log(flows, tmp_path):
    """Slow, fast and slow again, 20 s each, at Unix time."""
    labels = np.repeat(["slow", "fast", "slow"], 200)
    rows = [
        [f"{1.7e9 + n / 10:.1f}", label, 293.1, *flows.state(label, n / 10)]
        for n, label in enumerate(labels)
    ]
    return write(tmp_path / "log.csv", ["Time [s]", "Regime", "T", *NAMES], rows)


@pytest.fixture
def library(model, tmp_path):
    model.save(tmp_path / "library.h5")
    return tmp_path / "library.h5"


def test_fit_a_labelled_log_and_follow_it(run_cli, log, tmp_path):
    columns, saved = ["--label-column", "regime", "--ignore", "T"], tmp_path / "new.h5"
    status, out, _ = run_cli("regimes", "fit", log, "-o", saved, *columns)
    assert status == 0
    assert out.count("frequency 0.31\n") == 2
    status, out, _ = run_cli(
        "regimes", "classify", saved, log, "--window", 5, "-o", tmp_path / "w.csv", *columns
    )
    assert out.splitlines() == [
        "1700000000 to 1700000020: slow",
        "1700000020 to 1700000040: fast",
        "1700000040 to 1700000060: slow",
    ]
    assert [row["label"] for row in read(tmp_path / "w.csv")][3:5] == ["slow", "fast"]
    before = log.read_bytes()
    assert "is an input" in run_cli("regimes", "fit", log, "-o", log, "--overwrite", *columns)[2]
    assert log.read_bytes() == before
    assert "--label-column" in run_cli("regimes", "fit", log, "-o", tmp_path / "x.h5")[2]


def test_fit_stacks_and_reconstruct_fields(run_cli, flows, tmp_path):
    for label, series in flows.records().items():
        np.save(tmp_path / f"{label}.npy", series.reshape(-1, 2, 2, 4))
    records = [tmp_path / "slow.npy", f"Re=7={tmp_path / 'fast.npy'}"]
    status, out, _ = run_cli("regimes", "fit", *records, "--dt", 0.1, "-o", tmp_path / "l.h5")
    assert status == 0
    assert [line.split()[0] for line in out.splitlines()[:2]] == ["slow", "Re=7"]
    table = write(tmp_path / "q.csv", ["t", "sensor", "value"], np.transpose(flows.query("fast")))
    at, output = "520:521:0.5", tmp_path / "state.npy"
    run_cli("regimes", "reconstruct", tmp_path / "l.h5", table, "--at", at, "-o", output)
    expected = flows.state("fast", [520, 520.5, 521]).reshape(3, 2, 2, 4)
    np.testing.assert_allclose(np.load(output), expected, atol=0.08)


def test_several_queries_as_rows(run_cli, flows, library, tmp_path):
    rows = [
        [name, time, NAMES[sensor], value]
        for name, label, m in (("one", "torus", 30), ("two", "fast", 12), ("three", "other", 25))
        for time, sensor, value in zip(*flows.query(label, m), strict=True)
    ]
    table = write(tmp_path / "q.csv", ["query", "time", "Channel", "pressure"], rows)
    _, out, _ = run_cli("regimes", "classify", library, table, "--noise", 0.02)
    found = [line.split()[:2] for line in out.splitlines()]
    assert found == [["one:", "torus"], ["two:", "fast"], ["three:", "unknown,"]]
    table.write_text(table.read_text().replace(",p", ",tap"))
    status, _, error = run_cli("regimes", "classify", library, table)
    assert status == 1
    assert "Unknown sensor 'tap" in error


def test_a_sparse_table_of_some_sensors(run_cli, flows, library, tmp_path):
    times = np.arange(24) * 0.37
    rows = [[1000 * t, "", "", ""] for t in times]
    for n, (row, state) in enumerate(zip(rows, flows.state("slow", times), strict=True)):
        row[1 + n % 3] = state[[9, 2, 4][n % 3]]
    table, output = (
        write(tmp_path / "q.csv", ["time_ms", "p9", "p2", "p4"], rows),
        tmp_path / "s.csv",
    )
    run_cli("regimes", "reconstruct", library, table, "--at", "-3,12", "-o", output)
    found = [[float(row[name]) for name in NAMES] for row in read(output)]
    np.testing.assert_allclose(found, flows.state("slow", [-3, 12]), atol=0.02)


def test_evaluate_and_propose(run_cli, log, library, tmp_path):
    options = [
        "--label-column=Regime",
        "--ignore=T",
        "--samples=5,20",
        "--noise=0,3",
        "--queries=20",
    ]
    assert run_cli("regimes", "evaluate", log, "-o", tmp_path / "e", *options)[0] == 0
    accuracy = {
        (r["samples"], r["noise"]): r["accuracy"] for r in read(tmp_path / "e/accuracy.csv")
    }
    assert float(accuracy["20", "0.0"]) == 1
    assert float(accuracy["5", "3.0"]) < 0.9
    assert sum(int(row["queries"]) for row in read(tmp_path / "e/confusion.csv")) == 4 * 40
    assert (tmp_path / "e/evaluation.png").read_bytes().startswith(b"\x89PNG")
    assert len(set(run_cli("regimes", "sensors", library, "-n", 3)[1].split()) & set(NAMES)) == 3


def test_demo(run_cli, tmp_path, capsys):
    demo(tmp_path, device="cpu")
    assert "not in the library, give: unknown" in capsys.readouterr().out
    out = run_cli("regimes", "classify", tmp_path / "library.h5", tmp_path / "samples.csv")[1]
    assert out.startswith("Re120")
    with pytest.raises(OutputError, match="exists"):
        demo(tmp_path)


@pytest.mark.parametrize(
    "clock",
    [
        lambda n: f"{n / 3:.2f}",
        lambda n: (datetime(2031, 1, 1, 23, 59, 55) + timedelta(seconds=n / 3)).isoformat(" "),
        lambda n: (datetime(2031, 1, 1, 23, 59, 55) + timedelta(seconds=n / 3)).time().isoformat(),
        lambda n: f"{datetime(2031, 1, 1, 23, 59, 55) + timedelta(seconds=n / 3):%d.%m.%Y %X.%f}",
        lambda n: f"{datetime(2031, 1, 1, 23, 59, 55) + timedelta(seconds=n / 3):%Y/%m/%d %X.%f}",
        lambda n: f"14:{(n + 170) // 180:02}:{(n + 170) % 180 / 3:06.3f}",
    ],
)
def test_clocks(tmp_path, clock):
    path = write(
        tmp_path / "a.csv", ["", "Timestamp", "a"], [[n, clock(n), n % 3] for n in range(40)]
    )
    (run,) = read_runs(path, "a", Columns(), None)
    assert run.dt == pytest.approx(1 / 3, rel=1e-3)
    assert run.names == ["a"]


def test_a_spreadsheets_file_with_columns_in_another_order(tmp_path):
    lines = ["Run 4", "", "B;TIME;a", *(f"{n % 7},5;{n},0;{-(n % 7)}" for n in range(20))]
    (tmp_path / "a.csv").write_text("\r\n".join(lines))
    (run,) = read_runs(tmp_path / "a.csv", "a", Columns(), None)
    assert run.ordered_as(["a", "b"], tmp_path)[3].tolist() == [-3, 3.5]
    with pytest.raises(InputError, match="sensors b, c"):
        run.ordered_as(["a", "c"], tmp_path)


def test_short_and_unlabelled_stretches(tmp_path):
    labels = [100] * 20 + [""] * 3 + [150] * 20 + [100] * 4
    path = write(
        tmp_path / "a.csv", ["t", "Re", "p"], [[n, k, n % 25] for n, k in enumerate(labels)]
    )
    with pytest.warns(GpuDrWarning, match="Left out 1"):
        runs = read_runs(path, "a", Columns(label="re"), None)
    assert [(run.label, run.values[0, 0]) for run in runs] == [("100", 0), ("150", 23)]


@pytest.mark.parametrize(
    ("header", "times", "message"),
    [
        ("time", [*range(9), *np.arange(9.5, 30)], "uneven.*usual step is 1,.*row 10 is 1.5"),
        ("time", np.cumsum([1, 1, 3] * 12), "30% of the rows are missing"),
        ("time", [0] * 30, "uneven"),
        ("time", [*range(9), "", *range(10, 30)], "row 10 has no time"),
        ("time", ["inf", *range(30)], "row 1 has no time"),
        ("time", range(5), "Too few rows"),
        ("clock", range(30), "no time column"),
        ("time", ["01/02/2024"] * 30, "either way"),
        ("time", ["31/31/2024"] * 30, "row 1, which is no time"),
    ],
)
def test_bad_training_times(tmp_path, header, times, message):
    path = write(tmp_path / "a.csv", [header, "p"], [[time, 1.5] for time in times])
    with pytest.raises(InputError, match=message):
        read_runs(path, "a", Columns(), None)


def test_a_counter_or_a_setting_does_not_pass_for_a_sensor(tmp_path):
    rows = [[n / 2, 100 + 3 * n + n % 2, 80 + 20 * (n > 20), n % 3] for n in range(40)]
    path = write(tmp_path / "a.csv", ["time", "millis", "Re", "p"], rows)
    with pytest.raises(InputError, match="millis only ever rises.*--ignore"):
        read_runs(path, "a", Columns(), None)
    with pytest.warns(GpuDrWarning, match="columns Re hardly ever change"):
        read_runs(path, "a", Columns(ignore=["millis"]), None)


def test_spellings_of_one_label_are_one_regime(tmp_path):
    labels = ["Accélérée"] * 10 + [" ACCE\u0301LE\u0301RE\u0301E"] * 10
    path = write(tmp_path / "a.csv", ["t", "k", "p"], [[n, k, n % 3] for n, k in enumerate(labels)])
    (run,) = read_runs(path, "a", Columns(label="k"), None)
    assert (run.label, len(run.values)) == ("Accélérée", 20)


def test_rows_without_a_header(tmp_path):
    (tmp_path / "q.txt").write_text("0.5 3 1.25\n0.75 11 -2\n")
    query = QueryLog(tmp_path / "q.txt", Columns(), None).only_query()
    assert [column.tolist() for column in query] == [[0.5, 0.75], ["3", "11"], [1.25, -2]]
