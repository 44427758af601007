import os

import numpy as np
import pytest

from gpu_dr.errors import GpuDrWarning, InputError
from gpu_dr.io.recording.load import load

pytestmark = pytest.mark.filterwarnings("error::gpu_dr.errors.GpuDrWarning")

NAMINGS = [
    ("Jet_{n:04}{side}.tif", "AB"),
    ("beam_{n}_{side}.tif", "ab"),
    ("{side}{n}.tif", "AB"),
    ("Run{n:06}.T000.D000.P000.H000.L{side}.TIF", "AB"),
    ("cam1_{n}_{side}.tif", "01"),
]


def names_of(pattern, sides):
    return [pattern.format(n=n, side=side) for n in range(7, 13) for side in sides]


@pytest.mark.parametrize(("pattern", "sides"), NAMINGS)
def test_names_pair_and_a_missing_partner_is_named(write_tiffs, frames, pattern, sides):
    names = names_of(pattern, sides)
    folder = write_tiffs(names, frames)
    np.testing.assert_array_equal(load(folder, pairs="names"), frames.reshape(6, 2, 10, 14))
    for missing in (names[11], names[0]):
        write_tiffs(names, frames)
        (folder / missing).unlink()
        with pytest.raises(InputError, match=f"no partner: {missing}"):
            load(folder, pairs="names")


@pytest.mark.parametrize("pairs", ["names", "pages", "alternate", "stacked"])
def test_each_layout_reads_in_ranges_and_saves_as_it_came(write_tiffs, frames, tmp_path, pairs):
    expected = frames.reshape(6, 2, 10, 14)
    files = {"pages": expected, "stacked": frames.reshape(6, 20, 14)}.get(pairs, frames)
    names = (
        names_of(*NAMINGS[0]) if pairs == "names" else [f"i{n:02}.tif" for n in range(len(files))]
    )
    stack = load(write_tiffs(names, files), pairs=pairs)
    assert (stack.kind, stack.dt) == ("pairs", None)
    np.testing.assert_array_equal(stack, expected)
    np.testing.assert_array_equal(
        stack.read(points=slice(90, 201)), expected.reshape(6, -1)[:, 90:201]
    )
    stack[3:].save(tmp_path / "out")
    assert sorted(os.listdir(tmp_path / "out")) == names[len(names) // 2 :]
    for name in os.listdir(tmp_path / "out"):
        assert (tmp_path / "out" / name).read_bytes() == (tmp_path / "in" / name).read_bytes()


def test_likely_pairs_stay_single_with_a_note(write_tiffs, frames):
    by_name = write_tiffs(names_of(*NAMINGS[0]), frames)
    by_page = write_tiffs(["1.tif", "2.tif"], frames.reshape(6, 2, 10, 14), "pages")
    for folder, pairs in ((by_name, "names"), (by_page, "pages")):
        with pytest.warns(GpuDrWarning, match=f'pairs="{pairs}"'):
            assert load(folder).kind == "images"
        assert load(folder, pairs="none").kind == "images"


def test_alternating_frames_do_not_slip_across_a_gap(recording):
    for number in (4, 9):
        (recording / f"img{number}.tif").unlink()
    with pytest.warns(GpuDrWarning), pytest.raises(InputError, match=r"img3\.tif and img5\.tif"):
        load(recording, pairs="alternate")


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        ("alternate", r"img3\.tif"),
        ("pages", "holds 1"),
        ("names", "A and B"),
        ("stacked", "9 rows"),
        (True, "Say how"),
    ],
)
def test_layouts_that_do_not_fit(write_tiffs, frames, pairs, message):
    folder = write_tiffs(["img1.tif", "img2.tif", "img3.tif"], frames[:, :9])
    with pytest.raises(InputError, match=message):
        load(folder, pairs=pairs)


def test_the_remedy_for_a_video_of_odd_length_works(write_tiffs, frames):
    folder = write_tiffs(["video.tif"], [frames[:11]])
    with pytest.raises(InputError, match="frames 0:5"):
        load(folder, pairs="alternate")
    pairs = load(folder, pairs="alternate", frames="0:5")
    np.testing.assert_array_equal(pairs, frames[:10].reshape(5, 2, 10, 14))
