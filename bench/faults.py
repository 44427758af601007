"""Faults at random moments under each command that writes: `python -m bench.faults [JOB ...]`.

It takes several minutes, and needs Linux. With `--small-disk FOLDER`, a file system of its own
of at most 256 MB such as a tmpfs, it also fills that disk. tests/faults is the quick version.
"""

import argparse
import random
import sys
import tempfile
from pathlib import Path

from tests.faults.jobs import JOBS, write_inputs
from tests.faults.trials import CHANGES, Trials

_SNAPSHOTS = 240
_SECONDS_TO_STOP = 2


def campaign(trials, kills, others, fills_disk):
    """Yields a kind of fault, and a list of calls. Every other one meets an earlier output."""

    def calls(trial, count, *choices):
        return [
            (trial, random.uniform(0.02, 1), *(choose() for choose in choices), number % 2 == 1)
            for number in range(count)
        ]

    def kill(moment, earlier):
        while not trials.kill(moment, earlier):  # it had ended, so this one does not count
            moment *= random.uniform(0.6, 1)
        return True

    yield "kill", calls(kill, kills)
    yield "Ctrl-C", calls(trials.interrupt, others)
    if fills_disk:
        yield "full disk", calls(trials.fill_disk, others, random.random)
    yield "changed input", calls(trials.change_input, others, lambda: random.choice(CHANGES))
    yield "second run", calls(trials.race, others)


def attempt(fault, calls):
    """Prints how the calls went, and returns whether all was well."""
    figures = []
    for trial, *arguments in calls:
        try:
            figures.append(trial(*arguments))
        except AssertionError as error:
            print(f"  FAILED {fault} {arguments}: {error}")
    held = f"  {fault}: {len(figures)} of {len(calls)} held"
    if fault == "Ctrl-C":
        print(f"{held}; the slowest stop took {max(figures, default=0):.2f} s", flush=True)
        return len(figures) == len(calls) and max(figures, default=0) < _SECONDS_TO_STOP
    print(f"{held}; {sum(figures)} stopped a run", flush=True)
    return len(figures) == len(calls)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=list(JOBS), help=", ".join(JOBS))
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--others", type=int, default=10, help="trials of each other fault")
    parser.add_argument("--small-disk", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    random.seed(options.seed)
    all_held = True
    with tempfile.TemporaryDirectory() as sources:
        inputs = [Path(sources, str(seed)) for seed in (0, 1)]
        for seed, folder in enumerate(inputs):
            write_inputs(folder, seed, _SNAPSHOTS)
        for name in options.jobs:
            with tempfile.TemporaryDirectory(dir=options.small_disk) as folder:
                trials = Trials(JOBS[name], *inputs, Path(folder).resolve())
                print(f"{name} ({trials.cpu_seconds:.2f} s of CPU)", flush=True)
                plan = campaign(trials, options.kills, options.others, bool(options.small_disk))
                for fault, calls in plan:
                    all_held &= attempt(fault, calls)
    return 0 if all_held else 1


if __name__ == "__main__":
    sys.exit(main())
