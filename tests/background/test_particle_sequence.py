import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import correlate

from gpu_dr.datasets.particles import ParticleSequence, background_error
from gpu_dr.errors import InputError


@pytest.mark.parametrize("bits", [8, 12])
def test_a_frame_is_particles_and_background_and_noise_up_to_saturation(record, bits):
    made, top = record(10, bits=bits, noise=2, pairs=True), 2**bits - 1
    light = made.ideal + made.background
    noise = (made.images - light)[light < 0.9 * top] * 255 / top
    assert (noise.mean(), noise.std()) == pytest.approx((0, 2), abs=0.06)
    assert_array_equal(made.images[light > 1.1 * top], top)
    assert (made.background > top).any()


def test_frames_depend_on_the_seed_and_not_on_the_order_of_reading(small):
    assert_array_equal(small.sequence.images[[9, 2]], small.images[[9, 2]])
    assert (ParticleSequence(30, (48, 56), seed=102).images[0] != small.images[0]).mean() > 0.5


@pytest.mark.parametrize("corner", [(48, 20), (176, 112)])
def test_particles_move_by_the_stated_displacement(corner):
    sequence, (top, left) = ParticleSequence(8, (256, 256), pairs=True), corner
    windows = np.asarray(sequence.ideal)[..., top : top + 32, left : left + 32].astype(float)
    plane = sum(correlate(b, a) for a, b in windows)
    row, column = np.unravel_index(plane.argmax(), plane.shape)

    def peak(three):
        before, at, after = np.log(three)
        return (before - after) / (2 * (before - 2 * at + after))

    u = column - 31 + peak(plane[row, column - 1 : column + 2])
    v = row - 31 + peak(plane[row - 1 : row + 2, column])
    assert_allclose((u, v), sequence.displacement(left + 15.5, top + 15.5), atol=0.12)


def test_the_error_is_a_root_mean_square_that_does_not_wrap():
    ideal, cleaned = np.full((4, 6, 6), 9, np.uint8), np.full((4, 6, 6), 9, np.uint8)
    cleaned[:, :3, :3] = 5
    assert background_error(cleaned, ideal) == 2
    assert background_error(cleaned, ideal, (slice(0, 3), slice(0, 2))) == 4
    with pytest.raises(InputError, match="shape"):
        background_error(cleaned[1:], ideal)


@pytest.mark.parametrize("settings", [{"bits": 24}, {"n_frames": 0}, {"density": -1}])
def test_impossible_settings(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        ParticleSequence(**settings)
