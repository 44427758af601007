"""`fit` beside scikit-learn's defaults, with 10 neighbours and 3 components.

Each side runs in a fresh process, so that one run gives both its time and its peak memory.
"""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from bench import reductions
from bench.harness import Row, best_time, peak_memory
from bench.reductions import METHODS, agree, spectrum


def inputs(quick):
    """Each input's name, its maker, the target for each method, and that for memory."""
    if quick:
        yield "wake 3,200 x 4,260", partial(reductions.wake, 3200), (None,) * 4, None
        return
    yield "images 100 x 1024²", reductions.images, (10, 10, 80, 15), 2
    yield "jet 2,000 x 13,680", reductions.jet, (3, 2.5, 5, 5), None
    yield "wake 13,200 x 4,260", reductions.wake, (3, 2.5, 15, 10), 2


def timed_fit(method, model, x):
    seconds, _ = best_time(lambda: model.fit(x), repeats=5, patience=8)
    return seconds, spectrum(method, model), getattr(model, "gamma_", None)


def warmed_up(model, path):
    """The snapshots, once the model's code has been loaded on a few of them."""
    x = np.load(path)
    model.fit(np.ascontiguousarray(x[:300, ::7][:, :500]))
    return x


def measure(method, model, path):
    return peak_memory(partial(timed_fit, method, model), partial(warmed_up, model, path))


def rows(device, quick):
    for name, make, targets, memory_target in inputs(quick):
        if (x := make()) is None:
            continue
        with tempfile.TemporaryDirectory() as folder:
            np.save(path := Path(folder) / "x.npy", x)
            del x
            for method, target in zip(METHODS, targets, strict=True):
                mine = measure(method, reductions.ours(method, device=device), path)
                seconds, found, gamma = mine.result
                theirs = measure(method, reductions.peer(method, gamma=gamma), path)
                their_seconds, expected, _ = theirs.result
                same = agree(method, found, expected)
                job = f"{method} fit, {name}"
                yield Row(job, seconds, "scikit-learn", their_seconds, target, agrees=same)
                if memory_target:
                    job, sizes = f"{method} memory, {name}", (mine.added / 1e6, theirs.added / 1e6)
                    yield Row(job, sizes[0], "scikit-learn", sizes[1], memory_target, unit="MB")
