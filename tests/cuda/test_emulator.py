"""The emulator computes what CUDA defines, and catches the faults that it is there for."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.cuda import emulator
from tests.cuda.emulator import ORDERS, KernelFault

SOURCE = (Path(__file__).parent / "samples.cu").read_text()


def run(name, grid, block, *arguments, source=SOURCE, **options):
    arguments = [np.int32(x) if isinstance(x, int) else x for x in arguments]
    return emulator.load(source).run(name, grid, block, arguments, **options)


def block_sums(source, order, **options):
    values, sums = np.arange(300, dtype=np.float32), np.zeros(3, np.float32)
    run("block_sum", (3,), (128,), values, sums, 300, source=source, order=order, **options)
    return np.array_equal(sums, np.add.reduceat(values, [0, 128, 256]))


def without(text):
    assert text in SOURCE
    return SOURCE.replace(text, "")


@pytest.mark.parametrize("order", ORDERS)
def test_a_tree_sum_is_right_in_any_order(order):
    assert block_sums(SOURCE, order, races=True)


def test_a_removed_barrier_fails():
    broken = without("__syncthreads();  // between levels")
    assert not all(block_sums(broken, order) for order in ORDERS)


@pytest.mark.parametrize("order", ORDERS)
def test_a_lost_update_fails_though_fibers_would_hide_it(order):
    out = np.array([0, 5], np.int32)
    run("count_odd_and_even", (1,), (65,), out, 1, order=order, races=True)
    assert_array_equal(out, [33, 5])
    with pytest.raises(KernelFault, match="race in counts"):
        run("count_odd_and_even", (1,), (65,), out, 0, order=order, races=True)


def test_a_removed_bounds_check_fails():
    with pytest.raises(KernelFault, match=r"out-of-bounds load of 4 bytes .* of values"):
        block_sums(without("index >= n ? 0 :"), "forward")


@pytest.mark.parametrize(
    ("where", "message"),
    [(0, "store .* of out"), (1, "of dynamic shared"), (2, "of fixed"), (3, r"index at .*:\d+")],
)
@pytest.mark.parametrize("index", [-1, 5])
def test_one_element_out_of_bounds_fails(where, message, index):
    out = np.zeros(7, np.int32)[1:6]
    run("poke", (1,), (1,), out, where, 4, shared_bytes=20)
    with pytest.raises(KernelFault, match=f"out-of-bounds.*{message}"):
        run("poke", (1,), (1,), out, where, index, shared_bytes=20)
    assert out.base[0] == out.base[-1] == 0


def test_a_misaligned_vector_fails():
    values = np.arange(12, dtype=np.float32)
    run("copy_vector", (1,), (1,), values[4:], values)
    assert_array_equal(values[:4], [4, 5, 6, 7])
    with pytest.raises(KernelFault, match="misaligned load of 16"):
        run("copy_vector", (1,), (1,), values[5:], values)


def test_waiting_in_different_places_is_a_deadlock():
    with pytest.raises(KernelFault, match="deadlock"):
        run("deadlock", (1,), (32,))


def test_a_python_sized_integer_for_an_int_fails():
    with pytest.raises(KernelFault, match="bytes"):
        run("poke", (1,), (1,), np.zeros(5, np.int32), np.int64(0), 0)


@pytest.mark.parametrize("order", ORDERS)
def test_shuffles_and_votes_follow_the_cuda_definitions(order):
    out = np.zeros((10, 64), np.int32)
    run("collectives", (1,), (8, 4, 2), out, order=order)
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
        run("take_tickets", (2, 3), (40,), tickets[order], np.zeros(1, np.int32), order=order)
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
def test_traffic_counts_sectors_and_bank_conflicts(stride, sectors, rounds):
    values = np.zeros(32 * 33, np.float32)
    traffic = run("strided", (1,), (32,), values, stride, shared_bytes=values.nbytes, count=True)
    assert traffic["values"] == emulator.Traffic(False, sectors, 4)
    assert traffic["dynamic shared"] == emulator.Traffic(True, rounds, 1)


def test_the_portable_fibers_work_too():
    code = f"from {__name__} import *; assert block_sums(SOURCE, 'shuffled')"
    environment = {**os.environ, "GPU_DR_PORTABLE_FIBERS": "1"}
    root = Path(__file__).parents[2]
    assert subprocess.run([sys.executable, "-c", code], env=environment, cwd=root).returncode == 0
