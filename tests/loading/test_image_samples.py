"""The values that the notes of the sample data give."""

import bz2
import os

import numpy as np
import pytest
from PIL import Image

from gpu_dr.io.recording.load import load

# The cine keeps every 10th frame, as its time stamps confirm, and the beam every 2500th.
SAMPLES = [
    ("davis_im7/1camera.im7", (2, 1024, 1376), 39245168 + 42741117, {(1, 500, 700): 30}, None),
    ("tiff_12bit/Img000000.tif", (1, 800, 1280), 15569421792, {(0, 50, 70): 8352}, None),
    ("tiff_12bit/cal.tif", (1, 800, 1280), 2222948631, {(0, 50, 70): 1984}, None),
    ("tiff_multipage/stuck.tif", (5, 512, 512), 656438033, {(4, 10, 20): 508}, None),
    ("pco_b16/dotmatrix.b16", (1, 520, 688), 16771676, {(0, 10, 20): 45}, None),
    ("phantom_cine/cine_781.cine", (15, 256, 256), 2651114107, {(14, 10, 20): 2963}, 10 / 90000),
    ("photron_mraw/beam.mraw", (4, 80, 1024), 252377021, {(0, 50, 70): 2016}, 2500 / 50000),
    ("photron_mraw/ball_12bit.mraw", (15, 384, 384), 7728115494, {(14, 383, 383): 161}, 1 / 30000),
]


@pytest.mark.parametrize(("name", "shape", "total", "spots", "dt"), SAMPLES)
def test_documented_values(data_dir, name, shape, total, spots, dt):
    stack = load(data_dir / "formats" / name, pairs=False)
    values = np.asarray(stack)
    assert (stack.kind, values.shape, values.dtype) == ("images", shape, np.uint16)
    assert values.sum(dtype=np.int64) == total
    assert {index: values[index] for index in spots} == spots
    assert stack.dt == pytest.approx(dt)
    points = slice(1001, 70003)
    np.testing.assert_array_equal(
        stack.read(points=points), values.reshape(len(stack), -1)[:, points]
    )


@pytest.mark.parametrize("name", [sample[0] for sample in SAMPLES[1:]])
def test_an_unchanged_stack_is_saved_byte_for_byte(data_dir, tmp_path, name):
    original = data_dir / "formats" / name
    load(original).save(tmp_path)
    assert (tmp_path / original.name).read_bytes() == original.read_bytes()
    assert len(os.listdir(tmp_path)) == 1 + name.endswith(".mraw")
    assert load(tmp_path).shape == load(original).shape


def test_davis_double_frame_has_its_scale_and_no_dt(data_dir):
    stack = load(data_dir / "formats/davis_im7", pairs="pages")
    assert (stack.shape, stack.dt, stack.metadata.length_units) == ((1, 2, 1024, 1376), None, "mm")
    np.testing.assert_allclose(np.diff(stack.x), 0.250682)


def test_jet_images_pair_by_name(data_dir):
    stack = load(data_dir / "jet_images", pairs="names")
    assert stack.shape == (10, 2, 1040, 1392)
    with Image.open(data_dir / "jet_images/Jet_0010B.jpg") as last:
        np.testing.assert_array_equal(stack[9][1], last)


def test_airfoil_frames(data_dir, tmp_path):
    for name in ("Img000049.tif", "Img000050.tif"):
        packed = data_dir / "airfoil" / f"{name}.bz2"
        (tmp_path / name).write_bytes(bz2.decompress(packed.read_bytes()))
    assert load(tmp_path)[1][400, 640] == 15952


def test_text_fields_agree_with_the_jet_record(data_dir):
    text = load(data_dir / "jet/dat")
    record = load(data_dir / "jet/jet.npz", variable="velocity", scale=1e-3, frames="0:5")
    assert (text.kind, text.metadata.units) == ("fields", "m/s")
    np.testing.assert_allclose(np.asarray(text), np.asarray(record), atol=5.1e-4)


@pytest.mark.parametrize("folder", ["davis_ascii", "tecplot"])
def test_a_licence_beside_a_field_is_no_field(data_dir, folder):
    assert len(load(data_dir / "formats" / folder)) == 1
