"""The flow report, its page in a browser, and the commands `modes` and `animate`."""

import csv
import shutil

import matplotlib.pyplot as plt
import numpy as np
import pytest
from PIL import Image

import gpu_dr as dr
from tests.browser import opened
from tests.flow.records import TIMED, record, waves

TITLE = "=1+1 <img src=x onerror=alert(1)> $\\oops$ </script>"


def read_csv(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    stack = record(waves(256), x=np.arange(8), y=np.arange(6), units=TITLE, length_units="mm")
    return dr.write_report(stack, tmp_path_factory.mktemp("report"), 6, title=TITLE)


def test_each_figure_is_there_twice_and_the_tables_hold_the_results(page):
    names = [{path.stem for path in page.parent.glob(f"*/*.{kind}")} for kind in ("png", "pdf")]
    assert names[0] == names[1] and len(names[0]) >= 8
    found = [float(row["mode1"]) for row in read_csv(page.parent / "spod.csv")]
    assert found == pytest.approx(dr.SPOD().fit(record(waves(256))).eigenvalues_[:, 0], rel=1e-4)


@pytest.mark.parametrize("width", [1366, 390])
def test_choosing_a_mode_shows_and_plays_it(page, width, tmp_path):
    shutil.copy(page, alone := tmp_path / "report.html")
    with opened(alone, width) as tab:
        assert TITLE in tab.inner_text("body")
        assert tab.evaluate("document.documentElement.scrollWidth") <= width
        assert tab.locator("figure.viewer").count() == 2
        for viewer in tab.locator("figure.viewer").all():
            canvas, dots = viewer.locator("canvas"), viewer.locator("circle")
            title = canvas.get_attribute("aria-label")
            dots.last.click(force=True)
            assert canvas.get_attribute("aria-label") != title
            tab.wait_for_function("s => s.value > 20", arg=viewer.locator("input").element_handle())
            viewer.get_by_text("Pause").click()
            views = set()
            for angle in ("0", "180"):
                viewer.locator("input").fill(angle)
                views.add(canvas.evaluate("canvas => canvas.toDataURL()"))
            assert len(views) == 2


@pytest.mark.long
def test_the_jets_shear_layer_and_its_pair_of_modes(noisy_jet, tmp_path):
    dr.write_report(noisy_jet, tmp_path)
    assert any(450 < peak < 550 for peak in dr.SPOD().fit(noisy_jet).peaks())
    assert any(450 < float(row["frequency"]) < 550 for row in read_csv(tmp_path / "pairs.csv"))


@pytest.mark.long
@pytest.mark.filterwarnings("ignore::gpu_dr.GpuDrWarning")
@pytest.mark.parametrize(
    "make",
    [
        lambda: waves(60),
        lambda: record(np.random.default_rng(0).permutation(waves())),
        lambda: record(waves(shape=(3, 4, 5, 6)), axes="tczyx"),
        lambda: record(waves(shape=(2, 30)), axes="tcp", x=np.arange(30) % 7, y=np.arange(30) / 9),
        lambda: record(waves(shape=(5,))),
        lambda: (30 * waves(shape=(12, 16)) + 9).astype("u1"),
        lambda: dr.load({"a": waves(70), "b": waves(9)}, dt={"a": 1, "b": 2}),
        lambda: record(np.where(waves() > 4.3, np.nan, waves())),
        lambda: record(waves(5)),
    ],
    ids=["no dt", "shuffled", "volume", "points", "rows", "images", "runs", "gaps", "short"],
)
def test_other_records_have_a_report(make, tmp_path, request):
    assert dr.write_report(make(), tmp_path, 4).stat().st_size > 20e3
    has_spod = request.node.callspec.id in ("volume", "points", "rows", "gaps")
    assert (tmp_path / "spod.csv").exists() == has_spod


@pytest.mark.parametrize("name", TIMED)
def test_each_decomposition_is_plotted(name):
    model = TIMED[name]().fit(record(x=np.arange(8), y=np.arange(6), length_units="mm"))
    ax = dr.plot_mode(model, 2, quantity="vorticity")
    assert ax.get_xlabel() == "x (mm)" and ax.has_data()
    assert dr.plot_spectrum(model).get_xlabel() == "frequency (Hz)"
    assert dr.plot_energy(model).has_data() and dr.plot_reconstruction(model, frame=3).has_data()
    plt.close("all")


@pytest.mark.parametrize(
    "options",
    ["pod", "spod --block-size 32", "dmd -n 5", "mpod -n 4 --splits 100", "fpod --filter-size 9"],
)
def test_the_modes_command(options, run_cli, tmp_path):
    record().save(source := tmp_path / "in.h5")
    extras = "--gif 2 --save-model" if "spod" in options else "--no-plot --save-model"
    words = f"--method {options} {extras}".split()
    status, _, error = run_cli("modes", source, *words, "-o", out := tmp_path / "out")
    assert status == 0, error
    found = dr.load_model(out / "model.h5")
    expected = type(found)(**found.get_params()).fit(record())
    np.testing.assert_allclose(found.eigenvalues_, expected.eigenvalues_, atol=1e-9)
    assert (out / "mode.gif").exists() == ("spod" in options) and (out / "results.h5").exists()


def test_a_gif_has_a_frame_for_each_snapshot(run_cli, tmp_path):
    record().save(source := tmp_path / "in.h5")
    gif = tmp_path / "a.gif"
    assert run_cli("animate", source, "--count", 5, "--modes", "1,2", "-o", gif)[0] == 0
    with Image.open(gif) as image:
        assert image.n_frames == 5
    assert "--overwrite" in run_cli("animate", source, "-o", gif)[2]
