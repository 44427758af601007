from dataclasses import asdict, replace

import h5py
import numpy as np
import pytest
from scipy.io import loadmat

from gpu_dr import load
from gpu_dr.data.metadata import Metadata
from gpu_dr.data.source import ArraySource
from gpu_dr.data.stack import Stack
from gpu_dr.errors import OutputError
from gpu_dr.io.readers.fields.opening import open_fields
from gpu_dr.io.writers import matlab
from gpu_dr.io.writers.export import export_results, write_stack

VALUES = np.random.default_rng(0).normal(size=(4, 2, 4, 5))
VALUES[1, :, 2, 3] = np.nan
COUNTS = np.random.default_rng(1).integers(0, 2**16, VALUES.shape, np.uint16)
GRID = Metadata("fields", np.arange(5) / 3, np.arange(4) / 7, 5e-4, ("u", "v"), "µm/s", "µm")
STACKS = {
    "fields": (VALUES, GRID),
    "single fields": (VALUES.astype("f4"), replace(GRID, dt=None)),
    "one field": (VALUES[:1, :1], replace(GRID, components=("w",))),
    "images": (COUNTS[:, 0], Metadata("images", GRID.x, GRID.y[::-1], 0.02)),
    "pairs": (COUNTS, Metadata("pairs")),
    "rows": (VALUES.reshape(4, -1), Metadata(dt=2.0, units="Pa")),
}
SERIES = {"embedding": np.arange(12.0).reshape(6, 2), "eigenvalues": np.array([3.5, 1.5])}


def reopened(path, variable=None):
    return load(path, variable=None if path.suffix == ".dat" else variable)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["a.h5", "a.NPY", "a.mat", "streamed.mat", "a.dat"])
@pytest.mark.parametrize("kind", STACKS)
def test_a_saved_stack_comes_back_exactly(tmp_path, monkeypatch, name, kind):
    if name == "streamed.mat":
        monkeypatch.setattr(matlab, "LARGEST_V5_BYTES", 0)
    values, metadata = STACKS[kind]
    write_stack(Stack(ArraySource(values), metadata), tmp_path / name)
    back = reopened(tmp_path / name)
    np.testing.assert_array_equal(np.asarray(back), values, strict=True)
    np.testing.assert_equal(asdict(back.metadata), asdict(metadata))


def test_other_programs_read_the_files(tmp_path):
    for suffix in ("npy", "mat", "h5", "dat"):
        write_stack(Stack(ArraySource(VALUES), GRID), tmp_path / f"a.{suffix}")
    np.testing.assert_array_equal(np.load(tmp_path / "a.npy"), VALUES)
    np.testing.assert_array_equal(loadmat(tmp_path / "a.mat")["snapshots"], VALUES)
    with h5py.File(tmp_path / "a.h5") as file:
        np.testing.assert_array_equal(file["snapshots"], VALUES)
    lines = (tmp_path / "a.dat").read_text("utf-8").splitlines()
    rows = np.loadtxt([line for line in lines if line[0].isdigit()])
    np.testing.assert_array_equal(rows[:, 2:].reshape(4, 4, 5, 2), np.moveaxis(VALUES, 1, -1))


def test_plain_tecplot_rules_read_the_same_field(tmp_path):
    path = tmp_path / "a.dat"
    export_results(path, GRID, fields={"modes": VALUES}, series={})
    path.write_bytes(path.read_bytes().replace(b"gpu_dr", b"edited"))
    np.testing.assert_array_equal(open_fields(path), VALUES)


@pytest.mark.parametrize("suffix", [".h5", ".mat", ".dat"])
def test_results(tmp_path, suffix):
    path = tmp_path / f"pod{suffix}"
    export_results(path, GRID, fields={"modes": VALUES[:2], "mean": VALUES[2:3]}, series=SERIES)
    modes = reopened(path, "modes")
    np.testing.assert_array_equal(modes[:2], VALUES[:2])
    np.testing.assert_array_equal(modes.x, GRID.x)
    if suffix == ".dat":
        assert path.read_text("utf-8").endswith("=POINT\n0 0 3.5 3.5\n1 0 1.5 1.5\n")
    else:
        np.testing.assert_array_equal(reopened(path, "embedding"), SERIES["embedding"])


def test_exports_of_the_first_release_open(tmp_path):
    export_results(path := tmp_path / "a.dat", GRID, fields={"modes": VALUES}, series={})
    text = path.read_text("utf-8").replace('/s]"\nDATA', '/s]", "index", "value"\nDATA')
    text = text.replace("DOUBLE)", "DOUBLE DOUBLE DOUBLE), PASSIVEVARLIST=[5-6]")
    series = (
        'ZONE T="eigenvalues", I=2, J=1, DATAPACKING=POINT, PASSIVEVARLIST=[1-4]\n0 3.5\n1 1.5\n'
    )
    assert text.count("PASSIVE") == len(VALUES) and '"index"' in text
    path.write_text(text + series, "utf-8")
    np.testing.assert_array_equal(open_fields(path), VALUES)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["snapshots"] = VALUES
        file["snapshots"].attrs.update(kind="fields", units="µm/s", components="a,b")
        for axis, label in zip(
            file["snapshots"].dims, ("time", "component", "y", "x"), strict=True
        ):
            axis.label = label
    stack = reopened(tmp_path / "a.h5", "snapshots")
    assert (stack.shape, stack.metadata.units, stack.metadata.components) == (
        VALUES.shape,
        "µm/s",
        ("a", "b"),
    )


def test_units_cannot_start_a_tecplot_record(tmp_path):
    metadata = replace(GRID, units='m"\nZONE I=1')
    write_stack(Stack(ArraySource(VALUES), metadata), tmp_path / "a.dat")
    np.testing.assert_array_equal(open_fields(tmp_path / "a.dat"), VALUES)


def test_outputs_spare_inputs_and_other_files(tmp_path):
    path = tmp_path / "a.h5"
    stack = Stack(ArraySource(VALUES), GRID)
    write_stack(stack, path)
    with pytest.raises(OutputError, match="exists"):
        write_stack(stack[:1], path)
    with pytest.raises(OutputError, match="input"):
        write_stack(load(path)[:1], path, overwrite=True)
    with pytest.raises(OutputError, match=r"\.h5, \.mat, \.dat"):
        export_results(tmp_path / "a.xlsx", GRID, fields={}, series=SERIES)
    assert len(load(path)) == 4


def test_a_streamed_matlab_file_may_end_in_part_of_a_chunk(tmp_path, monkeypatch):
    for name, value in {"LARGEST_V5_BYTES": 0, "_CHUNK_BYTES": 1000, "_BLOCK_BYTES": 2000}.items():
        monkeypatch.setattr(matlab, name, value)
    values = np.tile(VALUES, (5, 1, 1, 1))
    write_stack(Stack(ArraySource(values), GRID), tmp_path / "a.mat")
    with h5py.File(tmp_path / "a.mat") as file:
        assert (file.userblock_size, file["snapshots"].chunks[-1]) == (512, 3)
        np.testing.assert_array_equal(file["snapshots"][()].T, values)
