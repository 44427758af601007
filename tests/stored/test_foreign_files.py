"""Models and archives from someone else: they give data or our own error, and nothing more."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

import gpu_dr as dr
from gpu_dr.data.metadata import Metadata
from gpu_dr.data.source import ArraySource
from gpu_dr.errors import InputError
from gpu_dr.io.stored.model_file import read_model, write_model
from tests.stored import samples

pytestmark = pytest.mark.filterwarnings("ignore::gpu_dr.errors.GpuDrWarning")
OPEN = {"archive": dr.load, "model": dr.load_model}
ARRAYS = [("archive", "index"), ("archive", "payload"), ("model", "state"), ("model", "array0")]


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("originals")
    dr.compress(samples.fields(), folder / "archive.h5", error=0.1)
    samples.fit("isomap").save(folder / "model.h5")
    return folder


@pytest.fixture
def copy_of(originals, tmp_path):
    return lambda what: Path(shutil.copy(originals / f"{what}.h5", tmp_path))


def point_elsewhere(path, name, way, other):
    """Each way leads to the right values, if `other` is a copy of the file."""
    with h5py.File(path, "r+") as file:
        values, offset = file[name][()], file[name].id.get_offset()
        file.move(name, "moved")
        if way == "soft link":
            file["away"] = h5py.ExternalLink(str(other), "/")
            file[name] = h5py.SoftLink(f"/away/{name}")
        elif way == "external link":
            file[name] = h5py.ExternalLink(str(other), name)
        elif way == "external storage":
            place = [(str(other), offset, values.nbytes)]
            file.create_dataset(name, values.shape, values.dtype, external=place)
        else:  # without an end, so that even its shape comes from the other file
            rest, endless = values.shape[1:], slice(h5py.h5s.UNLIMITED)
            layout = h5py.VirtualLayout(values.shape, values.dtype, (None, *rest))
            source = h5py.VirtualSource(str(other), name, values.shape, maxshape=(None, *rest))
            layout[endless] = source[endless]
            file.create_virtual_dataset(name, layout)


WAYS = ("soft link", "external link", "external storage", "virtual")


@pytest.mark.parametrize(("what", "name"), ARRAYS)
@pytest.mark.parametrize("way", WAYS)
def test_data_in_another_file_is_refused(originals, copy_of, what, name, way):
    point_elsewhere(path := copy_of(what), name, way, originals / f"{what}.h5")
    with pytest.raises(InputError, match=f"{name} is"):
        OPEN[what](path)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_the_other_file_is_not_even_opened(originals, tmp_path):
    """It is a pipe with no writer, so whoever opens it waits for ever."""
    for way in WAYS:
        for what, name in ARRAYS[1:3]:
            path = shutil.copy(originals / f"{what}.h5", tmp_path / f"{what} {way}.h5")
            point_elsewhere(path, name, way, tmp_path / "pipe")
    os.mkfifo(tmp_path / "pipe")
    code = """if True:
        import pathlib, sys, gpu_dr as dr
        for path in pathlib.Path(sys.argv[1]).glob("*.h5"):
            try:
                (dr.load if path.name.startswith("archive") else dr.load_model)(path)
            except dr.GpuDrError:
                print("refused")
    """
    said = subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True, timeout=120)
    assert said.split() == ["refused"] * 8


@pytest.mark.parametrize(("what", "name"), ARRAYS)
def test_a_filter_that_would_load_a_plugin_is_refused(copy_of, what, name):
    with h5py.File(path := copy_of(what), "r+") as file:
        values = file.pop(name)[()]
        filtered = {"compression": 40000, "allow_unknown_filter": True, "chunks": values.shape}
        dataset = file.create_dataset(name, values.shape, values.dtype, **filtered)
        dataset.id.write_direct_chunk((0,) * values.ndim, values.tobytes())
    with pytest.raises(InputError, match=f"{name} is not a plain array"):
        OPEN[what](path)


@pytest.mark.parametrize("what", OPEN)
def test_a_newer_version_is_refused_by_name(copy_of, what):
    with h5py.File(path := copy_of(what), "r+") as file:
        file.attrs["version"] = 9
    with pytest.raises(InputError, match=f"{what} format 9.*Upgrade"):
        OPEN[what](path)


@pytest.mark.parametrize("kind", ["load", "compress", "__class__", "os.system"])
def test_a_kind_names_no_other_code(tmp_path, kind):
    write_model(tmp_path / "model.h5", kind, {})
    with pytest.raises(InputError, match="unknown kind"):
        dr.load_model(tmp_path / "model.h5")


def test_the_wrong_sort_of_file_is_named(originals):
    with pytest.raises(InputError, match="It is an archive"):
        dr.load_model(originals / "archive.h5")
    with pytest.raises(InputError, match="Isomap model, where a Background"):
        dr.load_model(originals / "model.h5", kind="Background")


def test_no_flipped_bit_or_truncation_gives_another_model(copy_of):
    path = copy_of("model")
    data, rng, refused = path.read_bytes(), np.random.default_rng(0), 0

    def plain(state):
        training = np.asarray(state.pop("training"))
        return training, vars(state.pop("metadata")), state

    expected = plain(read_model(path)[1])
    for at in rng.integers(len(data), size=150):
        flipped = bytes([data[at] ^ 1 << rng.integers(8)])
        path.write_bytes(data[:at] + flipped + data[at + 1 :] if at % 5 else data[:at])
        try:
            np.testing.assert_equal(plain(read_model(path)[1]), expected)
        except InputError:
            refused += 1
    assert refused > 100  # the rest hit padding


def test_a_small_file_cannot_claim_much_memory(tmp_path):
    write_model(path := tmp_path / "model.h5", "POD", {"many": [np.ones(1000)] * 3})
    with h5py.File(path, "r+") as file:
        del file["array1"]
        file.create_dataset("array1", (2**40,), "f8")  # takes no room until it is written
    with pytest.raises(InputError, match="array1 does not lie within"):
        read_model(path)


def test_one_array_cannot_be_read_over_and_over(tmp_path, monkeypatch):
    monkeypatch.setattr(
        "json.dumps", lambda _: f'{{"state": {[{"array": 0}] * 9}}}'.replace("'", '"')
    )
    write_model(tmp_path / "model.h5", "POD", {"one": np.ones(1000)})
    with pytest.raises(InputError, match="list of arrays"):
        read_model(tmp_path / "model.h5")


@pytest.mark.parametrize("target", ["frames", "a.tif", "a.h5", "a.npy", "a.mat", "a.dat"])
def test_stored_names_direct_no_write(tmp_path, run_cli, target):
    away = str(tmp_path / "away")
    if target in ("frames", "a.tif"):
        values, kind = samples.frames().reshape(7, 2, 6, 8), "pairs"
    else:
        values, kind = samples.fields(), "fields"
    metadata = Metadata(kind, None, None, 1.0, ("../../up", away), "../units", away)
    dr.compress(dr.Stack(ArraySource(values), metadata), tmp_path / "run.h5", error=0.1)
    assert run_cli("decode", tmp_path / "run.h5", "-o", tmp_path / "a" / "b" / target)[0] == 0
    assert sorted(os.listdir(tmp_path)) == ["a", "run.h5"]
    assert (os.listdir(tmp_path / "a"), os.listdir(tmp_path / "a" / "b")) == (["b"], [target])
