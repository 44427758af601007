import os
from types import SimpleNamespace

import h5py
import numpy as np
import pytest

from gpu_dr.errors import InputError, OutputError
from gpu_dr.io.hdf5_frame import hdf5_frame, reserve
from gpu_dr.io.output import atomic_folder, atomic_write, check_disk_space


def test_a_second_writer_is_turned_away_at_once(tmp_path):
    with atomic_write(tmp_path / "a.csv", overwrite=True) as partial:
        partial.write_text("first")
        with pytest.raises(OutputError, match="Another run"):
            atomic_write(tmp_path / "a.csv", overwrite=True).__enter__()
        with atomic_write(tmp_path / "b.csv") as other:
            other.write_text("second")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {
        "a.csv": "first",
        "b.csv": "second",
    }


def test_a_file_that_appears_meanwhile_is_kept(tmp_path):
    with pytest.raises(OutputError, match="exists"), atomic_write(tmp_path / "a.csv") as partial:
        partial.write_text("ours")
        (tmp_path / "a.csv").write_text("theirs")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["theirs"]


@pytest.mark.parametrize("also_fails", [False, True])
def test_nothing_is_written_from_an_input_that_changed(tmp_path, also_fails):
    (source := tmp_path / "in.txt").write_text("1")
    with (
        pytest.raises(InputError, match="in.txt was changed"),
        atomic_folder(tmp_path / "out", ["a.csv"], inputs=[source]) as staged,
    ):
        (staged / "a.csv").write_text("a")
        source.write_text("1 2")
        if also_fails:
            raise IndexError
    assert os.listdir(tmp_path) == ["in.txt"]


def test_what_a_killed_run_left_counts_as_room(tmp_path, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=100))
    with atomic_write(tmp_path / "a.npy") as partial:
        partial.write_bytes(bytes(900))
        check_disk_space(tmp_path / "a.npy", 1000)
        with pytest.raises(OutputError, match="Make room"):
            check_disk_space(tmp_path / "b.npy", 1000)


def test_a_durable_file_reaches_the_disk_before_it_gets_its_name(tmp_path, monkeypatch):
    named = []
    monkeypatch.setattr(os, "fsync", lambda _: named.append((tmp_path / "a.h5").exists()))
    with atomic_write(tmp_path / "a.h5", durable=True) as partial:
        partial.write_text("a")
    assert named[:1] == [False]


def test_embed_leaves_no_earlier_model_beside_new_coordinates(tmp_path, run_cli):
    np.save(tmp_path / "x.npy", np.random.default_rng(0).random((9, 4)))
    command = "embed", tmp_path / "x.npy", "--no-plot", "--overwrite", "-o", tmp_path
    assert run_cli(*command, "--save-model")[0] == 0
    before = (tmp_path / "embedding.csv").read_bytes()
    assert "model.h5 from an earlier run" in run_cli(*command, "--scale", 2)[2]
    assert (tmp_path / "embedding.csv").read_bytes() == before


@pytest.mark.parametrize("count", [1, 300])
def test_hdf5_reads_what_was_written_around_it(tmp_path, count):
    with open(tmp_path / "a.h5", "wb") as file:
        with hdf5_frame(file) as frame:
            frame["small"] = [1, 2]
            offsets = [reserve(frame, str(number), (2, 3), "i2") for number in range(count)]
        for number, offset in enumerate(offsets):
            file.seek(offset)
            file.write(np.full(6, number, "i2").tobytes())
    with h5py.File(tmp_path / "a.h5") as file:
        assert list(file["small"]) == [1, 2]
        assert [file[str(number)][1, 2] for number in range(count)] == list(range(count))
