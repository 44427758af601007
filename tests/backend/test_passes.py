import threading
import time
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpu_dr.backend.arrays import is_on_gpu, to_host
from gpu_dr.backend.device import select_device
from gpu_dr.data.passes import blocks_in_flight, frame_parts, map_reduce, point_parts
from gpu_dr.errors import MemoryLimitError
from tests.cuda.gpu import pool_of

DATA = np.random.default_rng(0).integers(0, 4096, (61, 1000)).astype(np.uint16)


def reading(read):
    return SimpleNamespace(read=read, cluster=None)


def copy_of(data, parts, device="cuda", function=lambda block, part: block, read=None):
    """What a pass delivers, put together again, and the parts that it came in."""
    results = []
    read = read or (lambda frames, points: data[frames, points])
    collect = lambda part, result: results.append((part, to_host(result)))  # noqa: E731
    map_reduce("copy", function, reading(read), parts, select_device(device), collect)
    whole = np.zeros(data.shape, results[0][1].dtype)
    for part, result in results:
        whole[part.frames, part.points] += result
    return whole, [part for part, _ in results]


@pytest.mark.parametrize("cut", [frame_parts, point_parts])
@pytest.mark.parametrize("step", [7, 60, 5000])
@pytest.mark.parametrize("dtype", [np.uint16, np.float32, bool])
def test_blocks_arrive_once_in_order_in_their_own_type(device, cut, step, dtype):
    data, parts = np.asfortranarray(DATA.astype(dtype)), cut(*DATA.shape, step)

    def check(block, part):
        assert is_on_gpu(block) == (device == "cuda")
        return block

    whole, seen = copy_of(data, parts, device, check)
    assert_array_equal(whole, data, strict=True)
    assert seen == parts


def test_a_stage_counts_blocks_and_bytes(device, stages):
    copy_of(DATA, frame_parts(*DATA.shape, 7), device)
    (stage,) = stages
    assert (stage.done, stage.total, stage.bytes_read) == (9, 9, DATA.nbytes)
    assert stage.bytes_moved == (DATA.nbytes if device == "cuda" else 0)


@pytest.mark.parametrize("culprit", ["read", "function", "collect"])
def test_an_error_stops_the_pass_and_its_threads(device, culprit):
    calls, threads_before = [], threading.active_count()

    def step(name, frames):
        calls.append(frames.start)
        if name == culprit and frames.start == 3:
            raise KeyError(name)
        return DATA[frames]

    with pytest.raises(KeyError, match=culprit):
        map_reduce(
            "fail",
            lambda _, part: step("function", part.frames),
            reading(lambda frames, _: step("read", frames)),
            frame_parts(*DATA.shape, 1),
            select_device(device),
            lambda part, _: step("collect", part.frames),
        )
    assert max(calls) <= 3 + blocks_in_flight()
    assert threading.active_count() == threads_before


def test_uploads_reuse_pinned_buffers_and_never_stall_the_gpu(gpu, simulated, monkeypatch):
    monkeypatch.setenv("GPU_DR_THREADS", "2")
    total, uploads_queued = gpu.zeros(DATA.shape[1]), []

    def column_sums(block, part):
        ahead, patience = min(len(uploads_queued) + 2, len(parts)), time.monotonic() + 20
        while simulated.counts["uploads"] < ahead and time.monotonic() < patience:
            time.sleep(1e-3)
        uploads_queued.append(simulated.counts["uploads"])
        return block.sum(axis=0)

    parts = frame_parts(*DATA.shape, 2)
    read = lambda *key: DATA[key]  # noqa: E731
    add = lambda _, sums: total.__iadd__(sums)  # noqa: E731
    map_reduce("sum", column_sums, reading(read), parts, select_device("cuda"), add)
    assert simulated.counts["waits"] == simulated.counts["downloads"] == 0
    assert simulated.counts["uploads"] == len(parts)
    assert simulated.counts["pinned_upload_bytes"] == DATA.nbytes
    assert simulated.counts["pinned_allocations"] <= blocks_in_flight() + 1
    assert uploads_queued == [*range(2, len(parts) + 1), len(parts)]  # always one block ahead
    assert_array_equal(total.get(), DATA.sum(axis=0))


def test_data_that_is_pinned_already_goes_straight_to_the_gpu(gpu, monkeypatch):
    import cupyx

    pinned = cupyx.empty_pinned(DATA.shape, DATA.dtype)
    pinned[:] = DATA
    assert_array_equal(copy_of(pinned, point_parts(*DATA.shape, 300))[0], DATA)
    monkeypatch.setattr(cupyx, "empty_pinned", None)
    assert_array_equal(copy_of(pinned, frame_parts(*DATA.shape, 9))[0], DATA)


def test_a_pass_follows_the_callers_stream(gpu):
    with gpu.cuda.Stream(non_blocking=True):
        on_gpu = gpu.asarray(DATA) + 1
        computed = lambda *key: on_gpu[key] - 1  # noqa: E731
        for read in (None, computed):
            assert_array_equal(copy_of(DATA, frame_parts(*DATA.shape, 9), read=read)[0], DATA)


def test_blocks_on_the_gpu_are_not_copied(gpu, stages):
    on_gpu = gpu.asarray(DATA)

    def check(block, part):
        assert block.data.ptr == on_gpu[part.frames].data.ptr
        return block

    assert_array_equal(copy_of(on_gpu, frame_parts(*DATA.shape, 9), function=check)[0], DATA)
    assert stages[0].bytes_moved == 0


def test_blocks_arrive_where_no_memory_can_be_pinned(gpu, monkeypatch):
    def refuse(*_):
        raise gpu.cuda.runtime.CUDARuntimeError(2)

    monkeypatch.setattr("cupyx.empty_pinned", refuse)
    assert_array_equal(copy_of(DATA, frame_parts(*DATA.shape, 9))[0], DATA)


@pytest.mark.parametrize("cut", [frame_parts, point_parts])
@pytest.mark.parametrize("widen", [np.uint16, np.float64], ids=["upload", "work"])
def test_a_full_gpu_gets_smaller_blocks(gpu, stages, cut, widen):
    parts = cut(*DATA.shape, DATA.shape[cut is point_parts] // 2 + 1)
    with pool_of(DATA.nbytes * 3 // 4):
        whole, seen = copy_of(
            DATA, parts, function=lambda block, _: block.astype(widen, copy=False)
        )
    assert_array_equal(whole, DATA)
    assert len(parts) < len(seen) <= 32
    assert stages[0].done == stages[0].total == len(seen)


def test_a_gpu_that_fills_midway_loses_and_repeats_nothing(gpu):
    def greedy(block, part):
        if part.frames.start >= 30 and len(block) > 3:
            gpu.empty(10**14, np.uint8)
        return block

    whole, seen = copy_of(DATA, frame_parts(*DATA.shape, 10), function=greedy)
    assert_array_equal(whole, DATA)
    assert [part.frames.start for part in seen[:5]] == [0, 10, 20, 30, 32]


def test_no_room_for_one_frame_is_a_clear_error(gpu):
    with pytest.raises(MemoryLimitError, match=r'even for one frame.*device="cpu"'):
        copy_of(DATA, frame_parts(*DATA.shape, 30), function=lambda *_: gpu.empty(10**14, np.uint8))
