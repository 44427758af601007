"""Faults at set steps of each command's writing. bench/faults.py tries many random moments."""

import itertools
import os
from dataclasses import replace

import pytest

if not hasattr(os, "fork"):
    pytest.skip("commands run in forked processes", allow_module_level=True)

from tests.faults.jobs import JOBS, write_inputs
from tests.faults.trials import Trials

pytestmark = pytest.mark.filterwarnings("ignore::gpu_dr.errors.GpuDrWarning")


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folders = [tmp_path_factory.mktemp("inputs") for _ in range(2)]
    for seed, folder in enumerate(folders):
        write_inputs(folder, seed, n_snapshots=48)
    return folders


@pytest.fixture(scope="module", params=[name for name in JOBS if name != "compare"])
def trials(request, inputs, tmp_path_factory):
    return Trials(JOBS[request.param], *inputs, tmp_path_factory.mktemp("run").resolve())


def test_a_kill(trials):
    assert trials.kill(3, earlier=False)


def test_ctrl_c(trials):
    trials.interrupt(3, earlier=True)


def test_a_full_disk(trials):
    trials.limit_file_size(0.9, earlier=True)


def test_an_input_that_is_rewritten(trials):
    trials.change_input(1, "rewrite", earlier=False)


@pytest.mark.parametrize("earlier", [False, True])
def test_a_kill_at_every_step_of_writing_a_set_of_files(inputs, tmp_path, earlier):
    job = replace(JOBS["embed"], command="embed in/wake.npy --no-plot --save-model -o out")
    trials = Trials(job, *inputs, tmp_path.resolve())
    steps = itertools.takewhile(lambda step: trials.kill(step, earlier), itertools.count(0))
    assert len(list(steps)) > 10


@pytest.mark.parametrize("name", ["embed", "decode frames"])
def test_two_runs_do_not_mix(inputs, tmp_path, name):
    Trials(JOBS[name], *inputs, tmp_path.resolve()).race(0.0, overwrite=True)
