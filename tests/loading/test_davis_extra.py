import sys

import numpy as np
import pytest

from gpu_dr.errors import InputError
from gpu_dr.io.recording.load import load


@pytest.fixture
def lvpyio():
    return pytest.importorskip("lvpyio")


@pytest.fixture
def stereo(lvpyio, tmp_path, frames):
    """Three instants of two double-frame cameras."""
    buffers = [lvpyio.arrays_to_buffer(list(four)) for four in frames.reshape(3, 4, 10, 14)]
    for buffer in buffers:
        for frame, name in zip(buffer.frames, ("1A", "1B", "2A", "2B"), strict=True):
            frame.attributes["CameraName"] = f"{name}: Imager"
            frame.scales.x.slope, frame.scales.x.unit = 0.25, "mm"
    lvpyio.write_set(buffers, str(tmp_path / "run.set"))
    return tmp_path / "run.set"


@pytest.mark.parametrize("suffix", [".set", ""])
def test_cameras_are_chosen_and_never_interleaved(stereo, frames, suffix):
    path = stereo.with_suffix(suffix)
    stack = load(path, camera=1, pairs="pages")
    np.testing.assert_array_equal(stack, frames.reshape(3, 2, 2, 10, 14)[:, 1])
    assert (stack.x[1] - stack.x[0], stack.metadata.length_units) == (0.25, "mm")
    for camera in (None, 2):
        with pytest.raises(InputError, match="from 0 to 1"):
            load(path, camera=camera)


def test_im7_is_written_with_its_attributes(lvpyio, stereo, frames, tmp_path):
    load(stereo.with_suffix(""), camera=1, pairs="pages", flip_y=True).save(tmp_path / "out")
    saved = lvpyio.read_buffer(str(tmp_path / "out/B00003.im7"))
    np.testing.assert_array_equal([frame.images[0] for frame in saved.frames], frames[10:, ::-1])
    assert (saved[1].attributes["CameraName"], saved[1].scales.x.slope) == ("2B: Imager", 0.25)


def test_imx_packing_agrees_with_lavision(lvpyio, data_dir):
    path = data_dir / "formats/davis_im7/1camera.im7"
    theirs = [frame.images[0] for frame in lvpyio.read_buffer(str(path)).frames]
    np.testing.assert_array_equal(load(path, pairs=False), theirs)


def test_a_vector_set_agrees_with_its_files(lvpyio, data_dir, tmp_path):
    path = data_dir / "formats/davis_vc7/3C.VC7"
    lvpyio.write_set([lvpyio.read_buffer(str(path))] * 2, str(tmp_path / "v.set"))
    ours, theirs = load(path), load(tmp_path / "v.set")
    assert (len(theirs), theirs.metadata.units) == (2, "m/s")
    np.testing.assert_allclose(theirs[1], ours[0], rtol=1e-4)
    np.testing.assert_allclose([*theirs.x, *theirs.y], [*ours.x, *ours.y], atol=1e-2)


def test_without_the_extra_the_message_gives_the_command(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "lvpyio", None)
    (tmp_path / "run.set").touch()
    with pytest.raises(InputError, match="pip install lvpyio"):
        load(tmp_path / "run.set")
