import pickle
import struct
import tracemalloc
import warnings

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from gpu_dr.errors import GpuDrWarning, InputError
from gpu_dr.io.recording.load import load
from tests.loading.image_files import (
    WRITERS,
    packed,
    picture,
    write_b16,
    write_cine,
    write_im7,
    write_mraw,
)

ONE_FRAME = ("libtiff", "deep", "pco", "packing")


@pytest.mark.parametrize("name", WRITERS)
def test_counts_come_back_whole_and_in_any_range(tmp_path, frames, name):
    WRITERS[name](tmp_path / name, frames)
    frames = frames[:1] if name.startswith(ONE_FRAME) else frames
    stack = pickle.loads(pickle.dumps(load(tmp_path / name)))
    np.testing.assert_array_equal(np.asarray(stack), frames, strict=True)
    rng = np.random.default_rng(1)
    for _ in range(10):
        chosen, points = (
            rng.integers(len(frames), size=3),
            slice(*np.sort(rng.integers(141, size=2))),
        )
        expected = frames.reshape(len(frames), -1)[chosen, points]
        np.testing.assert_array_equal(stack.read(chosen, points), expected)


@pytest.mark.parametrize("name", ["plain.tif", "pco.b16", "packed.cine", "packed.mraw"])
def test_uncompressed_formats_offer_cheap_points(tmp_path, frames, name):
    WRITERS[name](tmp_path / name, frames)
    assert load(tmp_path / name).source.cheap_points


@pytest.mark.parametrize("name", [*WRITERS, "grey.bmp", "grey.jpg"])
def test_a_truncated_file_is_named(tmp_path, frames, name):
    path = tmp_path / name
    WRITERS.get(name, picture())(path, frames if name in WRITERS else frames.astype(np.uint8))
    data = path.read_bytes()
    for length in (0, 7, len(data) // 2, len(data) - 60):
        path.write_bytes(data[:length])
        with pytest.raises(InputError, match=name):
            np.asarray(load(path))


@pytest.mark.parametrize("name", [*WRITERS, "grey.bmp", "grey.jpg"])
def test_damaged_bytes_give_data_or_an_input_error_in_little_memory(tmp_path, frames, name):
    path, rng = tmp_path / name, np.random.default_rng(2)
    WRITERS.get(name, picture())(path, frames[:3] if name in WRITERS else frames.astype(np.uint8))
    data = np.fromfile(path, np.uint8)
    np.asarray(load(path))
    tracemalloc.start()
    try:
        for _ in range(25):
            damaged = data.copy()
            damaged[rng.integers(min(len(data), 200), size=2)] = rng.choice([0, 1, 127, 255], 2)
            damaged.tofile(path)
            with warnings.catch_warnings(action="ignore"):
                try:
                    stack = load(path)
                    assert np.asarray(stack).shape == stack.shape
                except InputError as error:
                    assert name in str(error)
        assert tracemalloc.get_traced_memory()[1] < 30e6
    finally:
        tracemalloc.stop()


def test_a_header_that_claims_too_much_is_refused_on_opening(tmp_path, frames):
    write_b16(path := tmp_path / "a.b16", frames)
    path.write_bytes(path.read_bytes()[:12] + struct.pack("<2i", 10**5, 10**5) + bytes(500))
    with pytest.raises(InputError, match="claims 20,000,000,128 bytes"):
        load(path)


@pytest.mark.filterwarnings("error")
def test_pillows_own_limit_on_pixels_has_no_say(tmp_path, frames, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    picture()(tmp_path / "a.png", frames)
    np.testing.assert_array_equal(load(tmp_path / "a.png")[0], frames[0])


def test_colour_becomes_luma_in_its_own_depth(tmp_path):
    rng = np.random.default_rng(3)
    deep = rng.integers(0, 2**16, (6, 7, 3), dtype=np.uint16)
    shallow = (deep >> 8).astype(np.uint8)
    (tmp_path / "deep.png").write_bytes(imagecodecs.png_encode(deep))
    tifffile.imwrite(tmp_path / "deep.tif", deep, photometric="rgb")
    tifffile.imwrite(
        tmp_path / "planes.tif", np.moveaxis(deep, 2, 0), photometric="rgb", planarconfig=2
    )
    write_mraw(tmp_path / "deep.mraw", deep[None], 48)
    Image.fromarray(shallow).save(tmp_path / "flat.bmp")
    Image.fromarray(shallow).convert("RGBA").save(tmp_path / "flat.png")
    rows = np.pad(shallow[::-1, :, ::-1].reshape(6, -1), ((0, 0), (0, 3)))
    write_cine(tmp_path / "flat.cine", shallow[None], 24, stored=[rows.tobytes()])
    for path in tmp_path.iterdir():
        colour, grey = shallow if path.stem == "flat" else deep, load(path)[0]
        assert grey.dtype == colour.dtype
        np.testing.assert_allclose(grey, colour @ [0.299, 0.587, 0.114], atol=0.501, rtol=0)


@pytest.mark.parametrize("name", ["a.png", "a.bmp", "a.tif"])
def test_one_bit_images_are_not_stretched(tmp_path, frames, name):
    Image.fromarray(frames[0] > 2000).save(tmp_path / name)
    np.testing.assert_array_equal(
        load(tmp_path / name)[0], (frames[0] > 2000).astype(np.uint8), strict=True
    )


def test_a_thumbnail_is_no_frame_and_a_page_of_another_size_is_named(tmp_path, frames):
    tifffile.imwrite(path := tmp_path / "a.tif", frames[0], metadata=None)
    tifffile.imwrite(path, frames[0, :4], append=True, subfiletype=1, metadata=None)
    assert load(path).shape == (1, 10, 14)
    tifffile.imwrite(path, frames[0, :4], append=True, metadata=None)
    with pytest.raises(InputError, match=r"Page 1 of .*a\.tif is 4 x 14"):
        load(path)


def test_frames_that_no_page_describes_are_all_read(tmp_path, frames):
    tifffile.imwrite(tmp_path / "a.tif", frames, truncate=True)
    np.testing.assert_array_equal(load(tmp_path / "a.tif"), frames)


@pytest.mark.parametrize("photometric", ["minisblack", "separated"])
def test_channels_that_are_no_colours_are_not_mixed(tmp_path, frames, photometric):
    tifffile.imwrite(tmp_path / "a.tif", frames[:4], photometric=photometric, planarconfig=2)
    with pytest.raises(InputError, match="4 channels"):
        load(tmp_path / "a.tif")


def spoil_tag(path, code, new_type=99):
    with tifffile.TiffFile(path) as tiff:
        type_at = tiff.pages.first.tags[code].offset + 2
    with open(path, "r+b") as file:
        file.seek(type_at)
        file.write(bytes([new_type]))


def test_an_unreadable_tag_matters_only_if_the_pixels_depend_on_it(tmp_path, frames):
    tifffile.imwrite(path := tmp_path / "a.tif", frames[0], compression="lzw", predictor=True)
    spoil_tag(path, "Software")
    np.testing.assert_array_equal(load(path)[0], frames[0])
    spoil_tag(path, "Predictor")
    with pytest.raises(InputError, match="tag 317"):
        load(path)


@pytest.mark.parametrize("code", ["ImageWidth", "ImageLength", "StripOffsets", "StripByteCounts"])
def test_a_size_stored_as_a_float_is_damage(tmp_path, frames, code):
    tifffile.imwrite(path := tmp_path / "a.tif", frames[0], compression="lzw")
    spoil_tag(path, code, tifffile.DATATYPE.FLOAT)
    with pytest.raises(InputError, match="damaged"):
        load(path)


def test_a_second_page_is_noticed_behind_an_unreadable_tag(recording, frames):
    for number in (0, 1):
        tifffile.imwrite(path := recording / f"img{number + 1}.tif", frames[0], metadata=None)
        if number:
            tifffile.imwrite(path, frames[1], metadata=None, append=True)
        spoil_tag(path, "Software")
    with pytest.raises(InputError, match="holds 2 frames"):
        np.asarray(load(recording))


def test_video_rates_become_dt(tmp_path, frames):
    write_cine(tmp_path / "a.cine", frames)
    write_mraw(tmp_path / "b.mraw", frames)
    assert load(tmp_path / "a.cine").dt == 1 / 2000
    assert load(tmp_path / "a.cine", pairs="alternate").dt == 2 / 2000
    assert load(tmp_path / "b.CIH").dt == 2 / 1000


def test_rates_and_scales_beyond_all_reason_give_no_infinities(tmp_path, frames):
    write_mraw(tmp_path / "a.mraw", frames)
    header = tmp_path / "a.CIH"
    header.write_bytes(header.read_bytes().replace(b"1000", b"1e-320"))
    assert load(header).dt is None
    write_im7(path := tmp_path / "a.im7", frames)
    path.write_bytes(path.read_bytes()[:-8] + struct.pack("<2i", 1, 7) + b"1e308 0" + bytes(8))
    with pytest.raises(InputError, match="scale is not finite"):
        load(path)


def test_ten_bit_cine_says_that_it_is_gamma_coded(tmp_path, frames):
    frames = frames[:, :, :12] >> 2
    write_cine(tmp_path / "a.cine", frames, 16, 256, [packed(frame, 10) for frame in frames])
    with pytest.warns(GpuDrWarning, match="gamma"):
        np.testing.assert_array_equal(load(tmp_path / "a.cine"), frames)


def test_mraw_without_its_header(tmp_path):
    (tmp_path / "a.mraw").write_bytes(bytes(100))
    with pytest.raises(InputError, match=r"needs a\.cihx or \.cih"):
        load(tmp_path / "a.mraw")


@pytest.mark.parametrize("packing", range(4))
def test_lavision_reads_these_im7_files_alike(tmp_path, frames, packing):
    lvpyio = pytest.importorskip("lvpyio")
    write_im7(path := tmp_path / "a.im7", frames, packing)
    np.testing.assert_array_equal(load(path)[0], lvpyio.read_buffer(str(path))[0].images[0])
