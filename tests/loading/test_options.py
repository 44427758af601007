import pickle

import numpy as np
import pytest
from PIL import Image

from gpu_dr.errors import InputError, OutputError
from gpu_dr.io.recording.load import load


@pytest.fixture
def velocity():
    return np.random.default_rng(0).integers(-999, 999, (8, 3, 5, 7), dtype=np.int16)


@pytest.fixture
def record(tmp_path, velocity):
    np.savez(tmp_path / "a.npz", velocity=velocity, x=np.arange(7.0), y=[1.0, 2, 4, 8, 16])
    return tmp_path / "a.npz"


def test_all_options_together(record, velocity):
    hidden = np.eye(5, 7, dtype=bool)
    stack = load(
        record,
        components="wv",
        scale=0.5,
        dt=0.1,
        flip_y=True,
        mask=hidden,
        crop="1:4,2:",
        frames="1::3",
    )
    expected = velocity[:, [2, 1], ::-1] * np.array([0.5, -0.5])[:, None, None]
    expected = np.where(hidden, np.nan, expected)[1::3, :, 1:4, 2:]
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(stack)), expected)
    np.testing.assert_array_equal(stack.read(points=slice(4, 23)), expected.reshape(3, -1)[:, 4:23])
    assert (stack.metadata.components, stack.dt) == (("w", "v"), pytest.approx(0.3))
    assert (stack.x.tolist(), stack.y.tolist()) == ([2, 3, 4, 5, 6], [9, 13, 15])


def test_components_on_the_last_axis_move_to_the_front(tmp_path, velocity):
    np.save(tmp_path / "a.npy", np.moveaxis(velocity, 1, -1))
    np.testing.assert_array_equal(load(tmp_path / "a.npy", components="uv"), velocity[:, :2])


def test_images_keep_their_counts_under_a_mask_flip_and_crop(recording, frames, tmp_path):
    hidden = frames[0] > 3000
    Image.fromarray(hidden.astype(np.uint8) * 255).convert("RGB").save(mask := tmp_path / "m.png")
    stack = load(recording, flip_y=True, mask=mask, crop=((2, 9), slice(3)), frames=[4, 1])
    expected = (frames[:, ::-1] * ~hidden)[[4, 1], 2:9, :3]
    np.testing.assert_array_equal(np.asarray(stack), expected, strict=True)
    with pytest.raises(OutputError, match="is an input"):
        stack[:1].save(mask, overwrite=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"frames": "8:20"}, "among 8"),
        ({"frames": "3"}, "start:stop"),
        ({"frames": [9]}, "among 8"),
        ({"crop": "0:9,0:2"}, "5 rows"),
        ({"crop": "0:2"}, "rows and columns"),
        ({"mask": np.zeros((7, 5))}, r"\(7, 5\).*\(5, 7\)"),
        ({"mask": np.ones((5, 7))}, "every point"),
        ({"mask": "nowhere.png"}, "nowhere.png"),
        ({"components": "up"}, "has 3"),
        ({"dt": 0}, "positive"),
        ({"scale": np.nan}, "finite"),
        ({"camera": 1}, "DaVis"),
        ({"pairs": "alternate"}, "applies to images"),
    ],
)
def test_bad_options(record, options, message):
    with pytest.raises(InputError, match=message):
        load(record, **options)
