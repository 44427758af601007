import sys

import numpy as np
import pytest

import gpu_dr as dr
from gpu_dr.errors import InputError

av = pytest.importorskip("av")
TIME, Y, X = np.ogrid[:40, :32, :48]
FRAMES = (128 + 100 * np.sin(0.2 * X + 0.1 * Y - 0.5 * TIME)).astype("u1")


def filmed(path, codec, pixels, frames=FRAMES, **options):
    with av.open(str(path), "w") as file:
        stream = file.add_stream(codec, 250, options)
        stream.height, stream.width, stream.pix_fmt = *frames.shape[1:], pixels
        for frame in frames:
            given = "gray" if frames.itemsize == 1 else "gray16le"
            file.mux(stream.encode(av.VideoFrame.from_ndarray(frame, given)))
        file.mux(stream.encode())
    return path


@pytest.mark.parametrize(
    ("name", "codec", "pixels", "options", "tolerance"),
    [
        ("a.avi", "rawvideo", "gray", {}, 0),
        ("a.avi", "rawvideo", "bgr24", {}, 0),
        ("a.mkv", "ffv1", "gray", {"g": "7"}, 0),
        ("a.AVI", "mpeg4", "yuv420p", {"g": "7", "bf": "2", "qmax": "2"}, 12),
        ("a.mp4", "mpeg4", "yuv420p", {"g": "7", "bf": "2", "qmax": "2"}, 12),
        ("a.mov", "libx264", "yuv420p", {"g": "9", "crf": "8"}, 12),
    ],
)
def test_any_frame_in_any_order(tmp_path, name, codec, pixels, options, tolerance):
    video = dr.load(filmed(tmp_path / name, codec, pixels, **options))
    assert (video.shape, video.dt) == (FRAMES.shape, pytest.approx(1 / 250))
    whole, chosen = np.asarray(video), [39, 3, 3, 20, 21, 8, 0]
    assert np.abs(whole.astype(int) - FRAMES).max() <= tolerance
    np.testing.assert_array_equal(video[chosen], whole[chosen])
    np.testing.assert_array_equal(list(map(video.__getitem__, range(40))), whole)


def test_sixteen_bits_stay(tmp_path):
    deep = FRAMES.astype("u2") * 13
    np.testing.assert_array_equal(
        dr.load(filmed(tmp_path / "a.mkv", "ffv1", "gray16le", deep)), deep
    )


def test_a_truncated_video_or_a_missing_library_is_named(tmp_path, monkeypatch):
    path = filmed(tmp_path / "a.avi", "rawvideo", "gray")
    path.write_bytes(path.read_bytes()[:40_000])
    with pytest.raises(InputError, match="of its 40 frames"):
        dr.load(path)
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(InputError, match="pip install av"):
        dr.load(path)
