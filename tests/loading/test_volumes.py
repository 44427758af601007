"""Volumes and points from VTK, Tecplot, ParaView and DaVis."""

import struct
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpu_dr as dr
from tests.fields import vc7_files
from tests.loading.test_meaning import assert_same_meaning, plane, points, volume

X, Y, Z = np.arange(6.0), 10 + 2 * np.arange(5.0), 0.5 * np.arange(4.0)
NODES = np.stack(np.meshgrid(Z, Y, X, indexing="ij")[::-1])
FLOW = NODES[::-1] * [[[[1]]], [[[-2]]], [[[3]]]]
ROWS = np.vstack([NODES, FLOW]).reshape(6, -1).T


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def vtk():
    return pytest.importorskip("vtk")


def written(vtk, name, scale=1, **arrays):
    """The volume as the kind of mesh that the suffix asks for."""
    from vtk.util.numpy_support import numpy_to_vtk

    mesh = vtk.vtkImageData(dimensions=(6, 5, 4), origin=(0, 10, 0), spacing=(1, 2, 0.5))
    for label, values in ({"Velocity": scale * ROWS[:, 3:], "p": ROWS[:, 0]} | arrays).items():
        (array := numpy_to_vtk(np.ascontiguousarray(values), deep=True)).SetName(label)
        (mesh.GetPointData() if len(values) == len(ROWS) else mesh.GetCellData()).AddArray(array)
    changes = {"vts": vtk.vtkImageDataToPointSet, "vtu": vtk.vtkAppendFilter}
    if change := changes.get(name[-3:]):
        (step := change()).SetInputData(mesh)
        step.Update()
        mesh = step.GetOutput()
    writer = vtk.vtkDataSetWriter() if name.endswith("vtk") else vtk.vtkXMLDataSetWriter()
    writer.SetInputData(mesh)
    writer.SetFileName(name)
    writer.Write()
    return name


def assert_is_the_volume(stack):
    assert_array_equal(stack[0], FLOW)
    assert [stack.x.tolist(), stack.y.tolist(), stack.z.tolist()] == [[*X], [*Y], [*Z]]
    assert stack.components == ("u", "v", "w")


@pytest.mark.parametrize("suffix", ["vtk", "vti", "vts", "vtu"])
def test_a_folder_of_vtk_files(vtk, suffix):
    for number in (1, 2, 3):
        path = Path(written(vtk, f"run_{number}.{suffix}", number))
    assert_is_the_volume(stack := dr.load("."))
    assert_array_equal(stack[2], 3 * FLOW)
    assert_array_equal(dr.load(path, variable="P")[0], NODES[0])
    path.write_bytes(path.read_bytes()[: 2 * path.stat().st_size // 3])
    with pytest.raises(dr.InputError, match=f"{path.name} is damaged"):
        np.asarray(dr.load("."))


def test_vtks_invalid_points_and_its_cells(vtk):
    valid, of_cells = (ROWS[:, 0] != 2).astype("i1"), np.arange(60.0)
    path = written(vtk, "a.vtu", vtkValidPointMask=valid, k=of_cells)
    assert_array_equal(dr.load(path)[0], np.where(NODES[0] == 2, np.nan, FLOW))
    cells = dr.load(path, variable="k")
    assert_array_equal(cells[0], of_cells.reshape(3, 4, 5))
    assert_allclose(cells.y, Y[1:] - 1)
    with pytest.raises(dr.InputError, match="Velocity, p"):
        dr.load(path, variable="q")


@pytest.mark.parametrize("make", [plane, volume, points])
@pytest.mark.parametrize("suffix", ["vtkhdf", "dat"])
def test_our_exports_come_back(vtk, make, suffix):
    (stack := make()[[3, 4, 5, 9]]).save(f"a.{suffix}")
    found = dr.load(f"a.{suffix}")
    assert_allclose(found, stack, rtol=1e-6)
    assert_allclose(found.times, stack.times)
    if suffix == "vtkhdf":
        assert_same_meaning(found, stack)


@pytest.mark.parametrize(
    "header",
    [
        'VARIABLES = "X" "Y" "Z" "U" "V" "W"\nZONE I=6, J=5, K=4, F=POINT',
        '"Points:0","Points:1","Points:2","U:0","U:1","U:2"',
    ],
)
def test_volumes_as_text(header):
    np.savetxt("a.dat", ROWS, delimiter=",", header=header, comments="")
    assert_is_the_volume(dr.load("a.dat"))


def test_a_tomographic_vc7_and_its_set():
    lvpyio = pytest.importorskip("lvpyio")
    planes = np.arange(1, 4 * 3 * 2 * 3 + 1, dtype="<f4").reshape(3, 4, 2, 3)
    scales = [(1, b"0.5 1\0[mm]\0\0"), (2, b"-0.5 9\0[mm]\0\0"), (3, b"2 0\0[mm]\0\0")]
    data = bytearray(vc7_files.vc7(planes, layout=4, scales=scales))
    struct.pack_into("<i", data, 16, 4)
    Path("a.vc7").write_bytes(data)
    lvpyio.write_set([lvpyio.read_buffer("a.vc7")] * 2, "a.set")
    expected = planes[:, :, ::-1] * [[[[1]]], [[[-1]]], [[[1]]]]
    for stack in map(dr.load, ("a.vc7", "a.set")):
        assert_array_equal(stack[-1], expected)
        assert_allclose(stack.z, 16 * (np.arange(4) + 0.5))


def test_pivlabs_vtk_runs_down_its_columns(vtk):
    flow = np.where(NODES[0, 0] == 2, np.nan, FLOW[:, 0])
    Path("a.vtk").write_bytes(
        b"# vtk DataFile Version 3.0\nVTK from PIVlab [m/s]\nBINARY\n\nDATASET STRUCTURED_GRID\n"
        b"DIMENSIONS 5 6 1\nPOINTS 30 float\n%b\nPOINT_DATA 30\nVECTORS velocity_vectors float\n%b"
        % tuple(each.T.astype(">f4").tobytes() for each in (NODES[:, 0], flow))
    )
    assert_array_equal((stack := dr.load("a.vtk"))[0], flow)
    assert (stack.units, stack.length_units, stack.z) == ("m/s", "m", None)


def test_a_volume_with_a_damaged_header_does_not_reach_the_library():
    data = bytearray(vc7_files.vc7(np.ones((3, 4, 2, 3), "<f4"), layout=4))
    struct.pack_into("<2ih", data, 16, 4, 1, 28_009)
    Path("a.vc7").write_bytes(data)
    with pytest.raises(dr.InputError, match="planes of scalars"):
        dr.load("a.vc7")
