import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpu_dr as dr
from gpu_dr.ops.products import large_gram
from gpu_dr.ops.products.byte_products import LONGEST_PIECE, SplitRows

TYPES = [np.uint8, np.int8, np.uint16, np.int16]


def whole_range(dtype, shape, seed=0):
    limits = np.iinfo(dtype)
    return np.random.default_rng(seed).integers(limits.min, limits.max, shape, dtype, True)


def products(gpu, left, right, reference, piece):
    total = gpu.zeros((len(left) + 2, len(right) + 3))
    first, second = (SplitRows.of(rows, reference, piece) for rows in (left, right))
    first.add_products(second, total[1:-1, 3:])
    assert not (total[[0, -1]].any() or total[:, :3].any())
    return total[1:-1, 3:].get()


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize(
    ("m", "n", "p", "skipped"), [(1, 1, 1, 3), (15, 16, 33, 3), (19, 5, 100, 4)]
)
def test_products_of_strided_rows_are_exact(thread_order, gpu, m, n, p, skipped, dtype):
    frames = whole_range(dtype, (m + n + 1, p + skipped), p)
    reference, on_gpu = frames[-1, skipped:].astype(np.float32), gpu.asarray(frames)[:-1, skipped:]
    centred = frames[:-1, skipped:].astype(np.int64) - frames[-1, skipped:]
    found = products(gpu, on_gpu[:m], on_gpu[m:], reference, 32)
    assert_array_equal(found, centred[:m] @ centred[m:].T)


@pytest.mark.parametrize("dtype", TYPES)
def test_long_black_and_white_frames_do_not_overflow(gpu, dtype):
    p, ends = 140_001, np.array([np.iinfo(dtype).min, np.iinfo(dtype).max])
    frames = gpu.asarray(np.repeat(ends.astype(dtype)[:, None], p, axis=1))
    found = products(gpu, frames, frames, np.ones(p), LONGEST_PIECE)
    assert_array_equal(found, p * np.outer(ends - 1, ends - 1))


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_a_gram_matrix_of_many_bands_is_exact_and_half_the_work(simulated, monkeypatch, dtype):
    monkeypatch.setattr(large_gram, "_SIDES_ON_GPU", (63, 63))
    frames = whole_range(dtype, (504, 160))
    centred = frames - frames.mean(axis=0)
    model = dr.POD(3, device="cuda").fit(np.tile(frames, 4))
    assert_allclose(model.eigenvalues_, 4 * np.linalg.svd(centred)[1][:3] ** 2, rtol=1e-6)
    whole_square = 2 * len(frames) ** 2 * 640 * frames.itemsize**2
    assert 0.5 < simulated.counts["int8_operations"] / whole_square < 0.6


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_integers_may_follow_floats_that_they_could_not_hold(device, dtype):
    import numba  # noqa: F401  (or so small a job would do without its compiled loop)

    later = np.random.default_rng(0).integers(0, 50, (200, 3), dtype)
    later = np.tile(later, 20_000)
    first = later[:20].astype(np.float32) * 0.7 - 20.3
    found = dr.POD(2, device=device).partial_fit(first).partial_fit(later).singular_values_
    both = np.vstack([first[:, :3], later[:, :3]]).astype(float)
    expected = np.linalg.svd(both - both.mean(axis=0))[1][:2] * 20_000**0.5
    assert_allclose(found, expected, rtol=1e-4)
