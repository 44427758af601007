"""The report's folder, the commands that write it, and the page in a browser."""

import csv
import shlex
import shutil

import numpy as np
import pytest

import gpu_dr as dr
from gpu_dr.cli.demos.jet import load_jet
from gpu_dr.cli.main import main
from gpu_dr.datasets.wake import transient_wake
from gpu_dr.report.page import Page
from tests.browser import opened
from tests.methods.cases import sheet

LABEL = "=1+1 <img src=x onerror=alert(1)> $\\oops$ </script>"
FIGURES = ("errors", "variance_and_energy", "trajectories", "modes", "reconstructions", "spectra")


def read_csv(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    np.save(folder / "=a&amp;b.npy", np.asarray(transient_wake(120))[:, :, ::2, ::2])
    (folder / "log.csv").write_text(f"{LABEL};t\n" + "".join(f"{i},5;{i}\n" for i in range(120)))
    options = "-n 1,2-3 --methods pod,Isomap -k 8,12 --dt 0.5 --probe 3,4 --color-column 1"
    paths = [folder / "=a&amp;b.npy", "--color", folder / "log.csv", "-o", folder / "out"]
    with pytest.raises(SystemExit) as stopped:
        main(["compare", *map(str, paths), *options.split()])
    assert not stopped.value.code
    return folder / "out"


def test_the_tables_hold_what_the_call_returns(report):
    x = np.load(report.parent / "=a&amp;b.npy")
    expected = dr.compare(x, [1, 2, 3], ["pod", "isomap"], n_neighbors=[8, 12]).rows
    rows = read_csv(report / "comparison.csv")
    assert [row["method"] for row in rows] == [row["method"] for row in expected]
    for name in ("n_components", "error", "held_out_error", "residual_variance", "stored_bytes"):
        found = [float(row[name]) for row in rows]
        assert found == pytest.approx([row[name] for row in expected], abs=1e-4)
    z = [float(row["pod_z2"]) for row in read_csv(report / "coordinates.csv")]
    np.testing.assert_allclose(z, dr.POD(2).fit(x).embedding_[:, 1], atol=1e-2)
    assert {"setting": "files", "value": "'=a&amp;b.npy"} in read_csv(report / "settings.csv")
    for name in FIGURES:
        assert (report / "figures" / f"{name}.png").read_bytes().startswith(b"\x89PNG")
        assert (report / "figures" / f"{name}.pdf").read_bytes().startswith(b"%PDF")


def test_the_page_in_a_browser(report, tmp_path):
    alone = tmp_path / "report.html"  # without the files beside it
    shutil.copy(report / "report.html", alone)
    with opened(alone) as page:
        text, command = page.inner_text("body"), shlex.split(page.inner_text("pre"))
        widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
        links = page.evaluate("[...document.links].map(link => link.getAttribute('href'))")
        canvas, views = page.locator("canvas").first, set()
        canvas.hover()
        for act in (
            page.mouse.down,
            lambda: canvas.hover(position={"x": 20, "y": 20}),
            lambda: canvas.press("ArrowLeft"),
        ):
            act()
            views.add(canvas.evaluate("canvas => canvas.toDataURL()"))
        page.set_viewport_size({"width": 400, "height": 800})
        narrow_width = page.evaluate("document.documentElement.scrollWidth")
    assert len(widths) == len(FIGURES) and min(widths) > 500 and narrow_width <= 400
    assert len(views) == 3
    assert LABEL in text and "=a&amp;b.npy" in text and "favours Isomap" in text
    assert all(link.startswith("#") or (report / link).is_file() for link in links)
    assert command[:2] == ["gpu-dr", "compare"] and {"--dt=0.5", "--probe=3,4"} <= set(command)


@pytest.mark.parametrize(
    "x",
    [sheet(30, (5,)), sheet(30, (1,)), (sheet(30, (9, 4)) * 9 + 99).astype("u1")],
    ids=["rows", "one column", "images"],
)
def test_other_kinds_of_data_have_a_report(x, tmp_path):
    color = np.where(np.arange(30) == 3, np.nan, 7)
    page = dr.compare(x, 1, "pod").save(tmp_path, color=color, color_label="<valve>")
    assert page.read_text("utf-8").count("<img") == len(FIGURES)
    assert "coloured by &lt;valve&gt;" in page.read_text("utf-8")


def test_a_report_is_not_replaced_unasked(report, run_cli):
    before = (report / "report.html").read_bytes()
    status, _, errors = run_cli("compare", report.parent / "=a&amp;b.npy", "-o", report)
    assert status == 1 and "exists" in errors
    assert (report / "report.html").read_bytes() == before


def test_a_failure_while_writing_leaves_no_part_of_the_report(wake_result, tmp_path, monkeypatch):
    page = Page("title")
    page.table("first", ["a"], [[1]])
    monkeypatch.setattr("gpu_dr.comparison.page.comparison_page", lambda _: page)
    monkeypatch.setattr(page, "html", lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        wake_result.save(tmp_path / "out")
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-n 3-1", "--n-components cannot be '3-1'"),
        ("-n many", "--n-components cannot be"),
        ("--probe 1", "pairs (x, y)"),
        ("--color-column t", "Give that too"),
        ("--color {log} --color-column u", "has no column 'u'"),
        ("--color {log} --frames 0:100", "there are 100 snapshots"),
    ],
)
def test_bad_options_are_named(options, message, report, run_cli, tmp_path):
    words = [word.format(log=report.parent / "log.csv") for word in options.split()]
    status, _, errors = run_cli("compare", report.parent / "=a&amp;b.npy", "-o", tmp_path, *words)
    assert status == 1 and message in errors


def test_the_jet_demo_refuses_other_data_and_reads_both_forms(report, data_dir, run_cli, tmp_path):
    status, _, errors = run_cli("demo", "jet", report.parent / "=a&amp;b.npy", "-o", tmp_path)
    assert status == 1 and "use gpu-dr compare" in errors
    packed, text = load_jet(data_dir / "jet"), load_jet(data_dir / "jet" / "dat")
    np.testing.assert_allclose(packed[:5], text, atol=6e-4)
    assert packed.dt == text.dt == 1 / 2000
