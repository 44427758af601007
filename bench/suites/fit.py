"""`fit` beside scikit-learn's defaults, with 10 neighbours and 3 components.

Peak memory is what one fit adds to a fresh process. Imports and compilation are not timed.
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
    yield "8-bit images 100 x 1024²", reductions.images, (10, 10, 80, 15), 2
    yield (
        "float32 images 100 x 1024²",
        lambda: reductions.images().astype(np.float32),
        (10, 10, 80, 15),
        None,
    )
    for name, noise in reductions.JETS.items():
        yield f"{name} 2,000 x 13,680", partial(reductions.jet, noise), (3, 2.5, 5, 5), None
    yield "wake 13,200 x 4,260", reductions.wake, (3, 2.5, 15, 10), 2


def fit(method, model, x):
    return spectrum(method, model.fit(x)), getattr(model, "gamma_", None)


def warmed_up(model, path):
    """The snapshots, once the model's code has been loaded on a few of them."""
    import numba  # noqa: F401  (or short jobs would do without their compiled loops)

    x = np.load(path)
    model.fit(np.ascontiguousarray(x[:300, ::7][:, :500]))
    return x


def measure(method, model, path):
    """Seconds, megabytes, eigenvalues and gamma. A fit of under 10 s is timed again, unwatched."""
    run = peak_memory(partial(fit, method, model), partial(warmed_up, model, path))
    seconds = run.seconds
    if seconds < 10:
        x = warmed_up(model, path)
        seconds = min(seconds, best_time(lambda: model.fit(x), repeats=5, patience=7)[0])
    return seconds, run.added / 1e6, *run.result


def rows(device, quick):
    for name, make, targets, memory_target in inputs(quick):
        if (x := make()) is None:
            continue
        with tempfile.TemporaryDirectory() as folder:
            np.save(path := Path(folder) / "x.npy", x)
            del x
            for method, target in zip(METHODS, targets, strict=True):
                mine = reductions.ours(method, device=device)
                seconds, size, found, gamma = measure(method, mine, path)
                peer = reductions.peer(method, gamma=gamma)
                their_seconds, their_size, expected, _ = measure(method, peer, path)
                job, same = f"{method} fit, {name}", agree(method, found, expected)
                yield Row(job, seconds, "scikit-learn", their_seconds, target, agrees=same)
                if memory_target:
                    job = f"{method} memory, {name}"
                    yield Row(job, size, "scikit-learn", their_size, memory_target, unit="MB")
