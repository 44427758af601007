import csv
import shutil

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import gpu_dr as dr
from gpu_dr.background.frames import Separated
from gpu_dr.data.metadata import Metadata
from gpu_dr.data.stack import Stack
from gpu_dr.io.arrays import as_stack


@pytest.fixture
def folder(small, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "run").mkdir()
    for number, frame in enumerate(small.images):
        tifffile.imwrite(tmp_path / "run" / f"img{number}.tif", frame)
    return tmp_path


def frames_in(folder):
    return np.stack([tifffile.imread(folder / f"img{number}.tif") for number in range(30)])


def test_folder_to_folder_keeps_names_and_type(run_cli, folder, small, device):
    status, out, _ = run_cli("background", "run", "-o", "clean", "--device", device)
    model = dr.Background(device=device).fit(small.images)
    assert (status, out) == (0, f"{model.reason_}\nWrote 30 frames to clean\n")
    assert_array_equal(frames_in(folder / "clean"), model.transform(), strict=True)
    assert_array_equal(frames_in(folder / "run"), small.images)


def test_floats_and_the_background_add_up_to_the_input(run_cli, folder, small):
    options = "--method", "pod", "-n", 2, "--float", "--save-background", "light"
    assert run_cli("background", "run", "-o", "clean", *options)[0] == 0
    clean = frames_in(folder / "clean")
    assert clean.min() < 0
    assert_allclose(clean + frames_in(folder / "light"), small.images, atol=1e-4)


def test_pairs_in_file_names(run_cli, record, tmp_path):
    pairs = record(8, pairs=True, bits=12).images
    Stack(as_stack(pairs).source, Metadata("pairs")).save(tmp_path / "run")
    status, out, _ = run_cli(
        "background", tmp_path / "run", "-o", tmp_path / "b", "--pairs", "names"
    )
    assert status == 0
    assert "A frames: " in out and "Wrote 8 pairs" in out
    expected = dr.remove_background(pairs, pairs=True)
    assert_array_equal(dr.load(tmp_path / "b", pairs="names"), expected)


def test_a_saved_model_cleans_even_one_frame(run_cli, folder):
    assert run_cli("background", "run", "-o", "clean", "--save-model", "light.h5")[0] == 0
    assert run_cli("background", "run/img4.tif", "-o", "one", "--model", "light.h5")[0] == 0
    assert_array_equal(tifffile.imread("one/img4.tif"), tifffile.imread("clean/img4.tif"))
    status, _, error = run_cli(
        "background", "run", "-o", "light.h5", "--model", "light.h5", "--overwrite"
    )
    assert status == 1 and "is an input" in error


@pytest.mark.parametrize("window", [12, 99])
def test_resume_finishes_an_interrupted_run(run_cli, folder, small, monkeypatch, window):
    command, fill, filled = ("background", "run", "-o", "clean", "--window"), Separated._fill, []

    def failing(source, out, frames):
        if 20 in frames and not filled:
            raise OSError("The share is gone.")
        fill(source, out, frames)

    def counted(source, out, frames):
        filled.extend(frames)
        fill(source, out, frames)

    monkeypatch.setattr("gpu_dr.io.writers.folder.writer._BLOCK_BYTES", 4 * small.images[0].nbytes)
    monkeypatch.setattr(Separated, "_fill", failing)
    assert run_cli(*command, window)[0] == 1
    assert 20 <= len(list(folder.glob("clean/*.tif"))) < 30
    monkeypatch.setattr(Separated, "_fill", counted)
    assert "another job" in run_cli(*command, window + 1, "--resume")[2]
    assert run_cli(*command, window, "--resume")[0] == 0
    assert sorted(filled) == list(range(20, 30))
    assert_array_equal(
        frames_in(folder / "clean"), dr.remove_background(small.images, window=window)
    )
    assert len(list((folder / "clean").iterdir())) == 30


@pytest.mark.parametrize(
    ("copies", "options"), [(0.9, ()), (3, ("--float",)), (1.5, ("--save-background", "light"))]
)
def test_a_full_disk_is_reported_before_the_fit(
    run_cli, folder, small, monkeypatch, copies, options
):
    usage = shutil.disk_usage(folder)._replace(free=int(copies * small.images.nbytes))
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    monkeypatch.delattr(dr.Background, "fit")
    status, _, error = run_cli("background", "run", "-o", "clean", *options)
    assert status == 1 and "Make room" in error
    assert [path.name for path in folder.iterdir()] == ["run"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("run", "-o", "run", "--overwrite"), "is an input"),
        (("run", "-o", "a", "--save-background", "a"), "path of their own"),
        (("run", "-o", "a", "--frames", "0:2"), "at least three frames"),
        (("run", "-o", "a", "-n", "many"), "whole number"),
        (("run", "-o", "a", "--model", "m.h5", "-n", "2"), "its own settings"),
        (("field.npy", "-o", "a"), "vector field"),
    ],
)
def test_refusals_write_nothing(run_cli, folder, small, arguments, message):
    np.save("field.npy", np.ones((9, 2, 6, 7)))
    status, _, error = run_cli("background", *arguments)
    assert status == 1 and message in error
    assert {path.name for path in folder.iterdir()} == {"run", "field.npy"}
    assert_array_equal(frames_in(folder / "run"), small.images)


@pytest.mark.parametrize(
    ("options", "picture"),
    [
        (("-o", "clean", "--pairs", "alternate"), "clean_preview.png"),
        (("-o", "look.JPG", "--method", "min", "--window", 5), "look.JPG"),
    ],
)
def test_a_preview_is_one_picture(run_cli, folder, options, picture):
    assert run_cli("background", "run", "--preview", *options)[0] == 0
    assert {path.name for path in folder.iterdir()} == {"run", picture}
    with Image.open(picture) as image:
        assert np.asarray(image.convert("L")).std() > 40


def test_the_demo_reports_every_method(run_cli, tmp_path):
    status, out, _ = run_cli("demo", "background", "-o", tmp_path, "--size", 48)
    assert status == 0 and "report.html" in out
    with open(tmp_path / "best.csv", newline="", encoding="utf-8-sig") as file:
        errors = {row["method"]: float(row["frame"]) for row in csv.DictReader(file)}
    assert len(errors) == 9
    assert errors["true background"] < errors["robust"] < errors["pod"] < errors["min"]
    assert (tmp_path / "figures" / "errors.png").exists()
