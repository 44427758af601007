"""Simulated kernels compute what CUDA defines, and their faults are caught."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.cuda.gpu import KERNEL_RUNS, faulting, run_kernels
from tests.cuda.simulator.kernels import Traffic

SOURCE = (Path(__file__).parent / "samples.cu").read_text()
ORDERS = ("forward", "reversed", "shuffled")
pytestmark = pytest.mark.usefixtures("simulated")


def run(name, grid, block, *arguments, source=SOURCE, how="shuffled", shared_bytes=0):
    """NumPy arrays go to the GPU and come back changed."""
    import cupy

    run_kernels(how)
    given = [np.int32(x) if isinstance(x, int) else x for x in arguments]
    there = [cupy.asarray(x) if isinstance(x, np.ndarray) else x for x in given]
    cupy.RawModule(code=source).get_function(name)(grid, block, there, shared_mem=shared_bytes)
    for host, device in zip(given, there, strict=True):
        if isinstance(host, np.ndarray):
            device.get(out=host)


def block_sums(source, how):
    values, sums = np.arange(300, dtype=np.float32), np.zeros(3, np.float32)
    run("block_sum", (3,), (128,), values, sums, 300, source=source, how=how)
    return np.array_equal(sums, np.add.reduceat(values, [0, 128, 256]))


def without(text):
    assert text in SOURCE
    return SOURCE.replace(text, "")


@pytest.mark.parametrize("how", KERNEL_RUNS)
def test_a_tree_sum_is_right_in_any_order(how):
    assert block_sums(SOURCE, how)


@pytest.mark.parametrize("order", ORDERS)
def test_a_removed_barrier_fails(order):
    with faulting("race in partial"):
        block_sums(without("__syncthreads();  // between levels"), order)


@pytest.mark.parametrize("order", ORDERS)
def test_overwriting_what_another_thread_may_still_read_fails(order):
    out = np.zeros(64, np.int32)
    run("shift", (1,), (64,), out, how=order)
    assert_array_equal(out, np.arange(64) - 1)
    broken = without("__syncthreads();  // before the cells are reused")
    with faulting("race in cells"):
        run("shift", (1,), (64,), out, source=broken, how=order)


@pytest.mark.parametrize("order", ORDERS)
def test_a_lost_update_fails_though_fibers_would_hide_it(order):
    out = np.array([0, 5], np.int32)
    run("count_odd_and_even", (1,), (65,), out, 1, how=order)
    assert_array_equal(out, [33, 5])
    with faulting("race in counts"):
        run("count_odd_and_even", (1,), (65,), out, 0, how=order)


def test_a_removed_bounds_check_fails():
    with faulting(r"out-of-bounds load of 4 bytes .* of values"):
        block_sums(without("index >= n ? 0 :"), "forward")


@pytest.mark.parametrize(
    ("where", "how", "message"),
    [
        (0, "forward", "store .* of out"),
        (1, "forward", "of dynamic shared"),
        (2, "forward", "of fixed"),
        (3, "source", r"index at .*:\d+"),
    ],
)
@pytest.mark.parametrize("index", [-1, 5])
def test_one_element_out_of_bounds_fails(gpu, where, how, message, index):
    whole = gpu.zeros(7, np.int32)
    run("poke", (1,), (1,), whole[1:6], where, 4, shared_bytes=20, how=how)
    with faulting(f"out-of-bounds.*{message}"):
        run("poke", (1,), (1,), whole[1:6], where, index, shared_bytes=20, how=how)
    assert whole[0] == whole[-1] == 0


def test_only_the_source_shows_an_index_that_runs_into_the_next_row():
    out = np.zeros(3, np.int32)
    run("last_of_row", (1,), (4, 3), out, 5)
    with faulting("out-of-bounds index"):
        run("last_of_row", (1,), (4, 3), out, 5, how="source")


def test_dividing_an_integer_by_zero_fails():
    with faulting("division by zero"):
        run("last_of_row", (1,), (4, 3), np.zeros(3, np.int32), 0, source=without(" - 1"))


def test_a_misaligned_vector_fails(gpu):
    values = gpu.arange(12, dtype=np.float32)
    run("copy_vector", (1,), (1,), values[4:], values)
    assert_array_equal(values[:4].get(), [4, 5, 6, 7])
    with faulting("misaligned load of 16"):
        run("copy_vector", (1,), (1,), values[5:], values)


def test_waiting_in_different_places_is_a_deadlock():
    with faulting("deadlock"):
        run("deadlock", (1,), (32,))


def test_a_python_sized_integer_for_an_int_fails():
    with faulting("bytes"):
        run("poke", (1,), (1,), np.zeros(5, np.int32), np.int64(0), 0)


def test_more_shared_memory_than_was_asked_for_fails():
    with faulting("shared memory"):
        run("poke", (1,), (1,), np.zeros(5, np.int32), 0, 0, shared_bytes=48 * 1024)


def test_an_instruction_that_is_not_implemented_fails():
    source = 'extern "C" __global__ void dot(int* x) { x[0] = __dp2a_lo(x[1], x[2], 0); }'
    with faulting("dp2a_lo. was not declared"):
        run("dot", (1,), (1,), np.zeros(3, np.int32), source=source)


@pytest.mark.parametrize("how", KERNEL_RUNS)
def test_shuffles_and_votes_follow_the_cuda_definitions(how):
    out = np.zeros((10, 64), np.int32)
    run("collectives", (1,), (8, 4, 2), out, how=how)
    thread = np.arange(64)
    lane = thread % 32
    assert_array_equal(out[0], thread - thread % 8 + 3)
    assert_array_equal(out[1], np.where(lane < 30, thread + 2, thread))
    assert_array_equal(out[2], np.where(thread % 16 >= 3, thread - 3, thread))
    assert_array_equal(out[3], thread ^ 5)
    assert_array_equal(out[4], np.where(thread < 32, 0x11111111, 0x11))
    assert_array_equal(out[5], np.where(thread < 32, 1, 2))
    assert_array_equal(out[6], 22)
    assert_array_equal(out[7], 0b101)
    assert_array_equal(out[8], thread - thread % 16)
    assert_array_equal(out[9], np.where(thread < 40, 40, 0))


def test_orders_apply_to_threads_and_to_blocks():
    tickets = {}
    for order in ORDERS:
        tickets[order] = np.zeros(2 * 3 * 40, np.int32)
        run("take_tickets", (2, 3), (40,), tickets[order], np.zeros(1, np.int32), how=order)
    assert_array_equal(tickets["forward"], np.arange(240))
    assert_array_equal(tickets["reversed"], np.arange(240)[::-1])
    assert_array_equal(np.sort(tickets["shuffled"]), np.arange(240))
    assert len(np.unique(np.diff(tickets["shuffled"]))) > 10


def test_shared_memory_starts_as_garbage_in_every_block():
    out = np.zeros(3, np.float32)
    run("read_unset", (3,), (1,), out, 1)
    assert np.isnan(out).all()


@pytest.mark.parametrize(
    ("stride", "sectors", "rounds"), [(1, 4, 1), (2, 8, 2), (32, 32, 32), (33, 32, 1)]
)
def test_traffic_counts_sectors_and_bank_conflicts(simulated, stride, sectors, rounds):
    simulated.traffic = []
    values = np.zeros(32 * 33, np.float32)
    run("strided", (1,), (32,), values, stride, shared_bytes=values.nbytes)
    [(_, traffic)] = simulated.traffic
    assert traffic["values"] == Traffic(False, sectors, 4)
    assert traffic["dynamic shared"] == Traffic(True, rounds, 1)


def test_the_portable_fibers_work_too():
    code = f"from {__name__} import *\nfrom tests.cuda.gpu import plugged_in\n"
    code += "with plugged_in(): assert block_sums(SOURCE, 'shuffled')"
    environment = {**os.environ, "GPU_DR_PORTABLE_FIBERS": "1"}
    root = Path(__file__).parents[2]
    assert subprocess.run([sys.executable, "-c", code], env=environment, cwd=root).returncode == 0
