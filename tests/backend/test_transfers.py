import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpu_dr.backend.arrays import copy_into, to_gpu, to_host

DATA = np.random.default_rng(0).integers(0, 4096, (6, 700, 900)).astype(np.uint16)
LAYOUTS = {
    "contiguous": lambda x: x,
    "by columns": np.asfortranarray,
    "every other frame": lambda x: x[::2],
    "a window": lambda x: x[:, 3:, 5:-1],
    "reversed": lambda x: x[::-1, :, ::-1],
    "one long strided row": lambda x: x.reshape(1, -1)[:, ::2],
    "big-endian": lambda x: x.astype(">u2"),
    "broadcast": lambda x: np.broadcast_to(x[0], x.shape),
}


@pytest.fixture(autouse=True)
def many_threads(monkeypatch):
    monkeypatch.setenv("GPU_DR_THREADS", "8")


@pytest.mark.parametrize("dtype", [None, np.float32])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_array_goes_up_and_comes_back(gpu, layout, dtype):
    array = LAYOUTS[layout](DATA)
    there, expected = to_gpu(array, dtype), array.astype(dtype or np.uint16)
    assert_array_equal(there.get(), expected, strict=True)
    assert_array_equal(to_host(there), expected, strict=True)


@pytest.mark.parametrize("up", [True, False])
@pytest.mark.parametrize("place", [np.s_[1:4], np.s_[:, 2:, 7:]], ids=["whole rows", "a window"])
def test_a_copy_fills_its_place_and_nothing_else(gpu, up, place):
    source, out = (DATA, gpu.zeros(DATA.shape)) if up else (gpu.asarray(DATA), np.zeros(DATA.shape))
    copy_into(out[place], source[place])
    expected = np.zeros(DATA.shape)
    expected[place] = DATA[place]
    assert_array_equal(to_host(out), expected)


def test_copies_follow_the_work_in_the_callers_stream(gpu):
    with gpu.cuda.Stream(non_blocking=True):
        there = to_gpu(DATA[0], np.float32)
        doubled = there + there
        copy_into(there, DATA[1])
        assert_array_equal(to_host(doubled + there), 2 * DATA[0] + DATA[1])


def test_large_copies_use_a_few_small_pinned_buffers(gpu, simulated):
    gpu.get_default_pinned_memory_pool().free_all_blocks()
    before = simulated.pinned.used
    for _ in range(3):
        to_host(to_gpu(DATA))
    counts = simulated.counts
    assert counts["pinned_upload_bytes"] == counts["pinned_download_bytes"] == 3 * DATA.nbytes
    assert simulated.pinned.used - before <= 8 * 2**20
