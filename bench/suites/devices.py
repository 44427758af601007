"""Whole jobs on the GPU beside the same machine's CPU, from host memory and back to it."""

import tempfile
import warnings
from functools import partial
from pathlib import Path

from bench import jobs
from bench.harness import Row, skip
from bench.race import relative_difference, seconds_of


def rows_at(sizes):
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        for name, job in jobs.jobs(sizes, Path(folder)).items():
            ours, found = seconds_of(partial(job, "cuda"))
            theirs, expected = seconds_of(partial(job, "cpu"), warms_up=False)
            error = float(relative_difference(found, expected))
            note = f"results differ by {error:.0e}"
            yield Row(name, ours, "our CPU path", theirs, agrees=error < 2e-2, note=note)


def rows(device, quick):
    if device != "cuda":
        skip("there is no GPU to compare without --device cuda")
    else:
        yield from rows_at(jobs.QUICK if quick else jobs.Sizes())
