"""What ParaView will see, by VTK's own readers."""

import importlib

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gpu_dr as dr

to_numpy = pytest.importorskip("vtkmodules.util.numpy_support").vtk_to_numpy


@pytest.fixture(scope="module")
def wake():
    return dr.transient_wake(6)


def opened(module, kind, path):
    reader = getattr(importlib.import_module(f"vtkmodules.{module}"), kind)()
    reader.SetFileName(str(path))
    reader.Update()
    return reader


def assert_on_grid(dataset, stack):
    points = to_numpy(dataset.GetPoints().GetData())
    assert_allclose(
        points[:, :2].T.reshape(2, *stack.shape[2:]), np.meshgrid(stack.x, stack.y), atol=1e-5
    )


def test_snapshots_are_time_steps(wake, tmp_path):
    wake.save(tmp_path / "a.vtkhdf")
    reader = opened("vtkIOHDF", "vtkHDFReader", tmp_path / "a.vtkhdf")
    reader.UpdateTimeStep(4.01 * wake.dt)
    assert reader.GetNumberOfSteps() == 6 and reader.GetTimeValue() == pytest.approx(4 * wake.dt)
    assert_on_grid(grid := reader.GetOutputDataObject(0), wake)
    assert grid.GetNumberOfCells() == (len(wake.x) - 1) * (len(wake.y) - 1)
    vectors = to_numpy(grid.GetPointData().GetArray("snapshots")).T
    assert_allclose(vectors, [*wake[4].reshape(2, -1), 0 * vectors[0]])


def test_modes_are_arrays(wake, tmp_path):
    (pod := dr.POD(2).fit(wake)).export(tmp_path / "a.vtkhdf")
    grid = opened("vtkIOHDF", "vtkHDFReader", tmp_path / "a.vtkhdf").GetOutputDataObject(0)
    assert_allclose(
        to_numpy(grid.GetPointData().GetArray("modes 2"))[:, 1], pod.modes_[1, 1].ravel()
    )
    assert_allclose(to_numpy(grid.GetFieldData().GetArray("embedding")), pod.embedding_)


def test_tecplot_modes(wake, tmp_path):
    (pod := dr.POD(2).fit(wake)).export(tmp_path / "a.dat")
    zones = opened("vtkIOGeometry", "vtkTecplotReader", tmp_path / "a.dat").GetOutput()
    titles = [zones.GetMetaData(n).Get(zones.NAME()) for n in range(zones.GetNumberOfBlocks())]
    assert_on_grid(mode := zones.GetBlock(titles.index("modes 2")), wake)
    assert_allclose(to_numpy(mode.GetPointData().GetArray(1)), pod.modes_[1, 1].ravel(), atol=1e-7)
    values = to_numpy(zones.GetBlock(titles.index("series eigenvalues")).GetPointData().GetArray(0))
    assert_allclose(values, pod.eigenvalues_, rtol=1e-6)
