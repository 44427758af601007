import json
import threading
import time
from contextvars import copy_context

import numpy as np
import pytest

from gpu_dr.backend import cuda
from gpu_dr.backend.device import select_device
from gpu_dr.backend.profiling_table import Limits, StageRow
from gpu_dr.backend.stages import stage
from gpu_dr.data.passes import frame_parts, map_reduce
from gpu_dr.errors import InputError, OutputError
from gpu_dr.io.arrays import as_stack
from gpu_dr.profiling.limits import machine_limits
from gpu_dr.profiling.profile import profile
from gpu_dr.profiling.timeline import timing_stages

DATA = np.ones((40, 1000), np.uint16)


def a_pass(device):
    parts = frame_parts(*DATA.shape, step=10)
    map_reduce("pass", lambda block, _: block.max(), as_stack(DATA), parts, device, lambda *_: None)


@pytest.fixture
def seen_gpu(gpu, monkeypatch):
    monkeypatch.setattr(cuda, "driver_obstacle", lambda: None)
    return gpu


def test_runs_of_a_stage_add_up_under_the_stages_around_them():
    with profile(show=False) as recorded:
        for _ in range(2):
            with stage("outer", flops=1), stage("inner", flops=10):
                time.sleep(0.01)
            with stage("inner", flops=100):
                pass
        with stage("outer"):
            a_pass(select_device("cpu"))
    assert [(row.path[1:], row.calls, row.flops, row.bytes_read) for row in recorded.rows] == [
        ((), 1, 222, DATA.nbytes),
        (("outer",), 3, 22, DATA.nbytes),
        (("outer", "inner"), 2, 20, 0),
        (("outer", "pass"), 1, 0, DATA.nbytes),
        (("inner",), 2, 200, 0),
    ]
    total, outer, inner, *_ = recorded.rows
    assert total.seconds >= outer.seconds >= inner.seconds >= 0.02


def test_memory_that_is_freed_again_counts_for_its_own_stage_only():
    with profile(show=False) as recorded:
        with stage("large"):
            held = np.ones(80_000_000, np.uint8)
            time.sleep(0.2)
            del held
        with stage("small"):
            pass
    total, large, small = recorded.rows
    assert large.peak_host - small.peak_host > 70e6
    assert total.peak_host >= large.peak_host


def test_the_share_is_of_the_nearest_limit():
    limits = Limits(arithmetic=100, bandwidth=10, link=1)
    row = StageRow(("a",), seconds=2, flops=100, bytes_read=4)
    assert row.nearest_limit(limits) == ("arithmetic", 0.5)
    row.bytes_moved = 2
    assert row.nearest_limit(limits) == ("link", 1)
    assert StageRow(("a",), seconds=2).nearest_limit(limits) is None


def test_the_table_is_shown_and_the_trace_nests(tmp_path, capsys):
    with profile(tmp_path / "trace.json"), stage("outer", flops=np.int64(5)):
        a_pass(select_device("cpu"))
    header, *rows, footer = capsys.readouterr().err.splitlines()
    assert "GPU" not in header and "No GPU: " in footer
    assert [row[:9].rstrip() for row in rows] == ["total", "  outer", "    pass"]
    assert "80 kB" in rows[2]
    assert "GFLOP/s" in footer
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    slices = [event for event in events if event["ph"] == "X"]
    assert [event["name"] for event in slices] == ["total", "outer", "pass"]
    edges = [it["ts"] for it in slices] + [it["ts"] + it["dur"] for it in reversed(slices)]
    assert edges == sorted(edges)
    assert slices[2]["args"]["bytes_read"] == DATA.nbytes


def test_an_existing_trace_is_refused_before_the_work(tmp_path):
    (path := tmp_path / "trace.json").write_text("mine")
    with pytest.raises(OutputError, match="exists"), profile(path):
        pytest.fail("the work started")
    assert path.read_text() == "mine"


def test_a_failed_block_can_be_read_and_leaves_no_thread_or_file(tmp_path, capsys):
    threads = set(threading.enumerate())
    with pytest.raises(KeyError), profile(tmp_path / "trace.json") as recorded, stage("fails"):
        with pytest.raises(InputError, match="still recording"):
            print(recorded)
        raise KeyError
    assert [row.path[-1] for row in recorded.rows] == ["total", "fails"]
    assert set(threading.enumerate()) <= threads
    assert (list(tmp_path.iterdir()), capsys.readouterr().err) == ([], "")


def test_stages_of_generators_and_other_threads_keep_their_place():
    def blocks():
        with stage("blocks"):
            yield

    def elsewhere():
        with stage("elsewhere"):
            pass

    with timing_stages() as timeline, stage("outer"):
        thread = threading.Thread(target=copy_context().run, args=(elsewhere,))
        thread.start()
        thread.join()
        next(unfinished := blocks())
    unfinished.close()
    assert [span.path for span in timeline.spans] == [
        ("outer",),
        ("elsewhere",),
        ("outer", "blocks"),
    ]
    assert timeline.seconds().keys() == {"outer", "elsewhere"}
    assert timeline.seconds(depth=1)["blocks"] > 0


def test_a_gpu_job_shows_its_uploads_memory_and_limits(seen_gpu):
    with profile(show=False) as recorded, stage("hold"):
        held = seen_gpu.zeros(3_000_000, np.uint8)
        a_pass(select_device("cuda"))
    _, hold, one_pass = recorded.rows
    assert one_pass.bytes_moved == DATA.nbytes
    assert hold.peak_device >= held.nbytes
    assert recorded.limits == machine_limits("cuda")
    assert all(text in str(recorded) for text in ("To GPU", "Peak GPU", "% link"))


def test_a_cpu_job_beside_a_gpu_is_set_against_the_cpu(seen_gpu):
    with profile(show=False) as recorded:
        a_pass(select_device("cpu"))
    assert recorded.limits.link is None


def test_gpu_times_come_from_events_and_no_stage_waits(seen_gpu, simulated, monkeypatch):
    with timing_stages() as timeline:
        with stage("first"):
            pass
        before = dict(simulated.counts)
        with stage("second"):
            pass
        assert dict(simulated.counts) == before
        milliseconds = iter([0, 250, 1000, 5000])
        monkeypatch.setattr(seen_gpu.cuda, "get_elapsed_time", lambda *_: next(milliseconds))
    assert timeline.seconds() == pytest.approx({"first": 0.25, "second": 4})
