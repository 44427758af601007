"""Loggers' files, through `load`, `gpu-dr info` and the regimes' reader."""

from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpu_dr as dr
from gpu_dr.io.tables import table
from gpu_dr.io.tables.log_table import Columns
from gpu_dr.regimes.logs import QueryLog, read_runs

TIMES = 0.25 * np.arange(60)
VALUES = np.sin(TIMES[:, None] * [1, 2, 3]).round(6)
START = datetime(2024, 3, 25, 23, 59, 50)
MOMENTS = [START + timedelta(seconds=time) for time in TIMES]


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def text(name, header, clock, separator=","):
    rows = (separator.join([c, *map(str, row)]) for c, row in zip(clock, VALUES, strict=True))
    Path(name).write_text("\n".join([header, *rows, ""]))
    return name


def dated(form, header="Time"):
    return text("a.csv", f"{header},a,b,c", (f"{moment:{form}}" for moment in MOMENTS))


def workbook(sheets):
    options = {"default_date_format": "yyyy-mm-dd hh:mm:ss.000"}
    with pytest.importorskip("xlsxwriter").Workbook("a.xlsx", options) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number + 1, 1, row)
    return "a.xlsx"


def sheet(clock=TIMES):
    rows = ([time, *row] for time, row in zip(clock, VALUES, strict=True))
    return [["Run 7"], [], ["time", "a", "b", "c"], *rows]


def tdms(groups=("rig",), steps=(0.25,) * 3, stamps=False):
    nptdms = pytest.importorskip("nptdms")
    with nptdms.TdmsWriter("a.tdms") as file:
        for group in groups:
            for rows in (slice(25), slice(25, None)):
                channels = [
                    nptdms.ChannelObject(group, name, values[rows].copy(), {"wf_increment": step})
                    for name, values, step in zip("abc", VALUES.T, steps, strict=True)
                ]
                clock = nptdms.ChannelObject(group, "Time", np.array(MOMENTS, "M8[us]")[rows])
                file.write_segment(channels + [clock] * stamps)
    return "a.tdms"


def lvm():
    head = (
        "LabVIEW Measurement\t\nX_Columns\tNo\n***End_of_Header***\n\nDelta_X\t0.25\t0.25\t0.25\n"
    )
    return text("a.lvm", f"{head}***End_of_Header***\nX_Value\ta\tb\tc\tComment", [""] * 60, "\t")


def probes():
    rows = (f"{t:<12}({' '.join(map(str, row))})" for t, row in zip(TIMES, VALUES, strict=True))
    Path("U").write_text("\n".join(["# Probe 0 (0 1 0)", "#  Probe  0", "#   Time", *rows]))
    return "U"


LOGS = {
    "seconds": lambda: text("a.txt", "Rig 3\nTIME [ms];a;b;c", map(str, 1e3 * TIMES), ";"),
    "day first": lambda: dated("%d/%m/%Y %I:%M:%S.%f %p"),
    "month first": lambda: dated("%m/%d/%Y %H:%M:%S.%f"),
    "two columns": lambda: dated("%d/%m/%Y,%I:%M:%S.%f %p", "Date,Time"),
    "German": lambda: dated("%d.%m.%Y,%H:%M:%S.%f", "Datum,Uhrzeit"),
    "Excel": lambda: workbook({"notes": [["gain", 2]], "data": sheet()}),
    "Excel's dates": lambda: workbook({"data": sheet(MOMENTS)}),
    "TDMS": tdms,
    "TDMS with stamps": lambda: tdms(stamps=True),
    "LabVIEW": lvm,
    "OpenFOAM": probes,
}


@pytest.mark.parametrize("name", LOGS)
def test_every_reader_gives_the_same_record(name, run_cli, monkeypatch):
    path = LOGS[name]()
    names = ("0_x", "0_y", "0_z") if name == "OpenFOAM" else tuple("abc")
    [run] = read_runs(Path(path), "x", Columns(), None)
    assert_array_equal(run.values, VALUES)
    assert run.dt == pytest.approx(0.25)
    assert ", ".join(names) in run_cli("info", path)[1]
    monkeypatch.setattr(table, "_PIECE_BYTES", 600)
    stack = dr.load(path)
    assert_array_equal(stack, VALUES)
    assert_array_equal(stack[[7, 3, 40]], VALUES[[7, 3, 40]])
    assert_allclose(stack.times, TIMES)
    assert stack.metadata.components == names
    assert_array_equal(dr.load(path, variable=f"{names[2]},{names[0].upper()}"), VALUES[:, [2, 0]])
    times = np.concatenate([each[0] for each in QueryLog(Path(path), Columns(), None).pieces()])
    assert_allclose(times[::3] - times[0], TIMES, atol=1e-6)


def test_day_and_month_are_asked_for_where_they_could_be_swapped(run_cli):
    path = text("a.csv", "Time,a,b,c", [f"0{3 + n // 30}/04/2024 02:{n:02} PM" for n in range(60)])
    assert "--dates dmy" in run_cli("info", path)[2]
    for order, days in (("dmy", 1), ("mdy", 31)):
        assert dr.load(path, dates=order).times[30] == 86400 * days + 1800


@pytest.mark.parametrize("make", [lambda: tdms("xy"), lambda: workbook({k: sheet() for k in "xy"})])
def test_one_of_several_tables_must_be_chosen(make):
    with pytest.raises(dr.InputError, match="sheet: x, y"):
        dr.load(path := make())
    assert_array_equal(dr.load(path, sheet="Y"), VALUES)


def test_a_tdms_with_two_rates_or_half_a_segment_is_refused():
    with pytest.raises(dr.InputError, match=r"steps from 0\.25 to 0\.5"):
        dr.load(tdms(steps=(0.25, 0.25, 0.5)))
    (path := Path(tdms())).write_bytes(path.read_bytes()[:-50])
    with pytest.raises(dr.InputError, match="truncated"):
        dr.load(path)


def test_a_time_column_does_not_make_a_log_of_vectors():
    Path("a.csv").write_text(
        "t,x,y,u,v\n" + "".join(f"0,{n % 4},{n // 4},1,2\n" for n in range(20))
    )
    assert dr.load("a.csv").shape == (1, 2, 5, 4)


def test_a_workbook_beside_images_is_passed_over(frames):
    dr.load(frames).save("run")
    Path(workbook({"data": sheet()})).rename("run/notes.xlsx")
    assert_array_equal(dr.load("run"), frames)


@pytest.mark.parametrize("suffix", ["h5", "mat", "npy", "archive.h5"])
def test_a_log_is_saved_and_reduced(suffix):
    stack = dr.load(LOGS["seconds"]())
    dr.compress(stack, "b.archive.h5") if "archive" in suffix else stack.save(f"b.{suffix}")
    assert_array_equal(dr.load(f"b.{suffix}"), VALUES)
    dr.POD(3).fit(stack).export("modes.h5")


@pytest.mark.parametrize("cell", ["#DIV/0!", "about 3", "1 250.5"])
def test_a_miswritten_reading_does_not_cost_its_column(cell):
    rows = "".join(f"{n};run {n};{cell if n == 4 else n / 2};1\r" for n in range(20))
    Path("a.csv").write_text(f"time;note;a;b\r{rows}", newline="")
    with (
        pytest.warns(dr.GpuDrWarning, match="columns note of"),
        pytest.raises(dr.InputError, match="a has .* row 5"),
    ):
        dr.load("a.csv")
