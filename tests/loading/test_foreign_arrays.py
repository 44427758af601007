import pickle
import sys

import numpy as np
import psutil
import pytest

from gpu_dr.data import memory_map
from gpu_dr.errors import InputError, OutputError
from gpu_dr.io.arrays import as_stack

SHAPE = (256, 256, 256)


class Tensor:
    """Offers its memory through DLPack alone, once detached, as a PyTorch parameter does."""

    def __init__(self, array, attached=True):
        self.array, self.attached = array, attached

    def detach(self):
        return Tensor(self.array, attached=False)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, **request):
        if self.attached:
            raise BufferError("needs a gradient")
        return self.array.__dlpack__(**request)


def test_dlpack_arrays_enter_without_a_copy(frames):
    assert np.shares_memory(as_stack(Tensor(frames)).read(), frames)
    with pytest.raises(InputError, match="cannot be shared"):
        as_stack(Tensor(frames.astype(">u2")))


def test_xarray_keeps_its_coordinates(frames):
    xarray = pytest.importorskip("xarray")
    coordinates = {"x": np.arange(14.0), "y": np.arange(10.0), "time": np.arange(12) / 4}
    stack = as_stack(xarray.DataArray(frames.T, coordinates, dims=("x", "y", "time")))
    np.testing.assert_array_equal(stack, frames)
    assert stack.dt == 0.25


@pytest.fixture(scope="module")
def large_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("map") / "a.npy"
    np.save(path, np.arange(np.prod(SHAPE), dtype=np.int32).reshape(SHAPE))
    yield path
    path.unlink()


@pytest.fixture(autouse=True)
def small_windows(monkeypatch):
    monkeypatch.setattr(memory_map, "_RESIDENT_BYTES", 2**21)


@pytest.mark.skipif(sys.platform != "linux", reason="counts the pages of one mapping")
@pytest.mark.parametrize("view", [np.asarray, np.transpose])
@pytest.mark.parametrize("mode", ["r", "r+"])
def test_a_memory_map_does_not_stay_resident(large_file, mode, view):
    stack, expected = as_stack(view(np.load(large_file, mode))), view(np.load(large_file))
    assert not stack.source.in_memory
    for part in [(slice(0, 200), slice(None)), (slice(None), slice(3, 50000))]:
        assert np.array_equal(stack.read(*part), expected.reshape(256, -1)[part])
        maps = psutil.Process().memory_maps()
        assert sum(each.rss for each in maps if each.path == str(large_file)) < 8e6


def test_private_changes_to_a_memory_map_are_kept(large_file):
    mapped = np.load(large_file, "c")[:32]
    mapped[:, 5, 5] = -1
    stack = as_stack(mapped)
    for reader in (stack, stack, pickle.loads(pickle.dumps(stack))):
        assert (np.asarray(reader)[:, 5, 5] == -1).all()


def test_a_memory_map_travels_by_name_and_is_an_input(large_file):
    view = np.load(large_file, "r")[200:100:-3, 7:]
    sent = pickle.dumps(as_stack(view))
    assert len(sent) < 2000
    assert np.array_equal(pickle.loads(sent), view)
    with pytest.raises(OutputError, match="is an input"):
        as_stack(view).save(large_file, overwrite=True)
