"""Whole processes: start-up, a first job that compiles its loops, and the same job cached."""

import tempfile
from pathlib import Path

import numpy as np

from bench.harness import Row, time_command, time_python
from gpu_dr.datasets.wake import transient_wake

_PEER = """
import sys
import numpy as np
from sklearn.manifold import Isomap
x = np.load(sys.argv[1])
z = Isomap(n_neighbors=10, n_components=3).fit_transform(x.reshape(len(x), -1))
np.savetxt(sys.argv[2], z, delimiter=",")
"""


def rows(device, quick):
    seconds, text = time_command("--help", repeats=5)
    yield Row("`gpu-dr --help`", seconds, target=0.3, at_most=True, agrees="embed" in text)
    yield Row("`import gpu_dr`", time_python("-c", "import gpu_dr", repeats=5)[0])
    for count in (100,) if quick else (100, 4000):
        with tempfile.TemporaryDirectory() as folder:
            yield from _embedding(Path(folder), count, device, repeats=1 if quick else 3)


def _embedding(folder, count, device, repeats):
    wake, output = folder / "wake.npy", folder / "out"
    np.save(wake, np.asarray(transient_wake(count, seed=1)))
    theirs, _ = time_python("-c", _PEER, wake, folder / "peer.csv", repeats=repeats, patience=12)
    expected = np.linalg.norm(np.loadtxt(folder / "peer.csv", delimiter=","), axis=0)
    empty_caches = {name: str(folder / name) for name in ("NUMBA_CACHE_DIR", "CUPY_CACHE_DIR")}
    options = ["--method", "isomap", "-n", 3, "--no-plot", "--overwrite", "--device", device]
    for state, times in (("nothing compiled yet", 1), ("compiled code cached", repeats)):
        ours, _ = time_command(
            "embed", wake, "-o", output, *options, repeats=times, env=empty_caches
        )
        found = np.loadtxt(output / "embedding.csv", delimiter=",", skiprows=1)[:, -3:]
        agrees = np.allclose(np.linalg.norm(found, axis=0), expected, rtol=2e-3)
        job = f"`gpu-dr embed`, Isomap of {count:,} snapshots, {state}"
        yield Row(job, ours, "a scikit-learn script", theirs, agrees=agrees)
