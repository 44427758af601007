import threading
import time

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from gpu_dr.backend import threads
from gpu_dr.backend.arrays import gpu_module
from gpu_dr.backend.stages import stage


@pytest.fixture(autouse=True)
def three_threads(monkeypatch):
    monkeypatch.setenv("GPU_DR_THREADS", "3")


@pytest.mark.parametrize("run", [threads.map_ahead, threads.map_parallel])
def test_items_run_at_once_and_come_back_in_order(run):
    all_three = threading.Barrier(3, timeout=30)

    def work(item):
        all_three.wait()
        return item, threads.thread_count()

    assert list(run(work, range(9))) == [(item, 1) for item in range(9)]
    assert threads.thread_count() == 3


@pytest.mark.parametrize("failing_thread_is_the_caller", [True, False])
def test_an_error_on_any_thread_is_raised_and_stops_the_rest(failing_thread_is_the_caller):
    all_three, caller, done = threading.Barrier(3, timeout=30), threading.get_ident(), []
    failed = threading.Event()

    def work(item):
        if item < 3:
            all_three.wait()
        if (threading.get_ident() == caller) == failing_thread_is_the_caller:
            failed.set()
            raise KeyError
        failed.wait(30)
        time.sleep(0.01)
        done.append(item)

    with pytest.raises(KeyError):
        threads.map_parallel(work, range(10_000))
    assert len(done) < 5000
    assert threads.thread_count() == 3


def test_reading_ahead_is_bounded():
    items = iter(range(100))
    results = threads.map_ahead(abs, items)
    assert next(results) == 0
    results.close()
    assert next(items) == 4


def test_spans_cover_a_length():
    assert threads.spans(5, 2) == [slice(0, 2), slice(2, 4), slice(4, 5)]
    assert threads.spans(2, 0.3) == [slice(0, 1), slice(1, 2)]
    assert threads.spans(0, 2) == []


def test_overlapping_blas_limits_are_lifted_by_the_last_to_leave():
    def counts():
        ours = {library.filepath for library in threads._blas().lib_controllers}
        return {pool["num_threads"] for pool in threadpool_info() if pool["filepath"] in ours}

    if not counts():
        pytest.skip("this BLAS cannot be limited")
    first, second = threads.single_threaded_blas(), threads.single_threaded_blas()
    with threadpool_limits(2, "blas"):
        first.__enter__()
        with second:
            first.__exit__(None, None, None)
            assert counts() == {1}
        assert counts() == {2}


def test_stages_nest_as_nvtx_ranges_and_finish_on_errors(stages, monkeypatch):
    import nvtx

    ranges, annotate = [], nvtx.annotate
    monkeypatch.setattr(
        nvtx, "annotate", lambda name, **k: ranges.append(name) or annotate(name, **k)
    )
    with pytest.raises(KeyError), stage("outer"), stage("inner"):
        raise KeyError
    assert ranges == ["outer", "inner"]
    assert [finished.name for finished in stages] == ["inner", "outer"]


def test_threads_take_over_the_callers_stream(gpu):
    gpu_module()
    with gpu.cuda.Stream(non_blocking=True) as stream:
        seen = list(threads.map_ahead(lambda _: gpu.cuda.get_current_stream().ptr, range(4)))
    assert seen == [stream.ptr] * 4
