import numpy as np
import pytest
import tifffile

from gpu_dr.datasets.particles import particle_images
from gpu_dr.errors import InputError
from gpu_dr.io.recording.load import load
from gpu_dr.io.tables.columns import read_coordinates


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_fields_to_an_archive_and_back(run_cli, waves, errors):
    np.save("flow.npy", waves())
    status, out, _ = run_cli("compress", "flow.npy", "--dt", 0.5, "--error", 0.1, "-o", "run.h5")
    assert status == 0 and "worst snapshot" in out
    assert run_cli("decode", "run.h5", "-o", "all.h5")[0] == 0
    assert run_cli("decode", "run.h5", "--frames", "10:20:2", "-o", "some.npy")[0] == 0
    assert errors(waves(), load("all.h5"))[0] <= 0.1 and load("all.h5").dt == 0.5
    np.testing.assert_array_equal(np.load("some.npy"), load("all.h5")[10:20:2])


def test_images_to_an_archive_and_back_to_a_folder(run_cli, tmp_path):
    tifffile.imwrite("frames.tif", frames := particle_images(6, (40, 48), bits=12))
    assert run_cli("compress", "frames.tif", "--size", 1e6, "-o", "run.h5")[0] == 0
    assert run_cli("decode", "run.h5", "-o", "out")[0] == 0
    np.testing.assert_array_equal(tifffile.imread("out/frames.tif"), frames, strict=True)


def test_a_model_and_its_coordinates_to_fields(run_cli, waves, errors):
    np.save("flow.npy", waves())
    run_cli("embed", "flow.npy", "--dt", 0.5, "-n", 6, "--no-plot", "--save-model", "-o", "pod")
    assert run_cli("decode", "pod/model.h5", "pod/embedding.csv", "-o", "back.h5")[0] == 0
    assert errors(waves(), load("back.h5"))[0] < 0.06 and load("back.h5").dt == 0.5


def test_check_tells_a_whole_archive_from_a_damaged_one(run_cli, waves, tmp_path):
    np.save("flow.npy", waves())
    run_cli("compress", "flow.npy", "--error", 0.1, "-o", "run.h5")
    assert "intact: 96 snapshots at an error of 0.09" in run_cli("decode", "run.h5", "--check")[1]
    data = bytearray((tmp_path / "run.h5").read_bytes())
    data[-400] ^= 1
    (tmp_path / "run.h5").write_bytes(data)
    status, _, err = run_cli("decode", "run.h5", "--check")
    assert status == 1 and "damaged" in err


def test_refusals_are_one_line_and_lose_nothing(run_cli, waves, tmp_path):
    np.save("flow.npy", waves())
    status, _, err = run_cli("compress", "flow.npy", "--error", 10, "-o", "run.h5")
    assert status == 1 and err.count("\n") == 1 and "between 0 and 1" in err
    run_cli("compress", "flow.npy", "--error", 0.1, "-o", "run.h5")
    before = (tmp_path / "run.h5").read_bytes()
    assert "is an input" in run_cli("decode", "run.h5", "-o", "run.h5", "--overwrite")[2]
    assert "exists" in run_cli("decode", "run.h5", "-o", "flow.npy")[2]
    assert (tmp_path / "run.h5").read_bytes() == before


@pytest.mark.parametrize(
    ("text", "dt"),
    [
        ("snapshot,time,z1,z2\n0,0,1.5,2\n1,0.5,3,4\n", 0.5),
        ("My run\n\nZ2;Snapshot;Z1\r\n2;0;1,5\r\n\r\n4;1;3\r\n", None),
        ("1.5 2\n3 4\n", None),
    ],
)
def test_coordinates_as_people_save_them(tmp_path, text, dt):
    (tmp_path / "z.csv").write_bytes(text.encode())
    coordinates, timing = read_coordinates("z.csv")
    assert (coordinates.tolist(), timing.dt) == ([[1.5, 2], [3, 4]], dt)


@pytest.mark.parametrize(
    ("text", "message"),
    [("a,b\n1,2\n", "Name the"), ("z1,z3\n1,2\n", "Name the"), ("z1,z2\n1,2\n3,\n5,6\n", "row 2")],
)
def test_unclear_coordinates_are_refused(tmp_path, text, message):
    (tmp_path / "z.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_coordinates("z.csv")
