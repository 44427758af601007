"""`compare` beside the paper's way: scikit-learn and the neighbour decoder, refitted at each size.

The peer finds errors and residual variances. Ours also finds the held-out errors.
"""

import csv
import io
import tempfile
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import numpy as np
from scipy.spatial.distance import pdist, squareform
from sklearn.decomposition import PCA, KernelPCA
from sklearn.manifold import Isomap, LocallyLinearEmbedding
from sklearn.manifold._locally_linear import barycenter_kneighbors_graph
from sklearn.metrics.pairwise import euclidean_distances

from bench.harness import Row, best_time, optional_data, peak_memory, time_command
from bench.reductions import JETS, with_noise
from gpu_dr.cli.demos.jet import load_jet
from gpu_dr.cli.main import main
from gpu_dr.comparison.run import compare
from gpu_dr.datasets import wake

PEER = "scikit-learn, refitted"


def the_papers_way(x, sizes):
    """The error and the residual variance for each method and size."""
    x = x - x.mean(axis=0)
    gamma = -np.log(1e-3) / euclidean_distances(x, squared=True).max()
    found, norm = {}, np.linalg.norm(x, axis=1)
    for size in sizes:
        models = {
            "isomap": Isomap(n_neighbors=10, n_components=size),
            "pod": PCA(size, random_state=0),
            "kpca": KernelPCA(size, kernel="rbf", gamma=gamma),
            "lle": LocallyLinearEmbedding(n_neighbors=10, n_components=size, random_state=0),
        }
        for method, model in models.items():
            z = model.fit_transform(x)
            if method == "isomap":
                geodesics = squareform(model.dist_matrix_, checks=False)
            if method == "pod":
                decoded = model.inverse_transform(z)
            else:
                decoded = barycenter_kneighbors_graph(z.astype("f8"), 10, 1e-6).astype(x.dtype) @ x
            error = np.linalg.norm(np.linalg.norm(x - decoded, axis=1)) / np.linalg.norm(norm)
            found[method, size] = error, 1 - np.corrcoef(geodesics, pdist(z))[0, 1] ** 2
    return found


def agreement(result, expected, methods):
    """Whether the errors of `methods` and all residual variances match, and how closely."""
    rows = [(row, *expected[row["method"], row["n_components"]]) for row in result.rows]
    errors = max(abs(row["error"] / e - 1) for row, e, _ in rows if row["method"] in methods)
    variances = max(abs(row["residual_variance"] - variance) for row, _, variance in rows)
    note = f"errors differ by {errors:.0e}, residual variances by {variances:.0e}"
    return {"agrees": bool(errors < 0.02 and variances < 0.005), "note": note}


def sweeps(name, snapshots, sizes, target, device):
    x = snapshots.reshape(len(snapshots), -1)
    theirs, expected = best_time(lambda: the_papers_way(x, sizes), repeats=1)
    for decoder, alike in (("auto", ["pod"]), ("neighbor", ["pod", "kpca", "isomap", "lle"])):
        job = partial(compare, snapshots, sizes, decoder=decoder, device=device)
        ours, result = best_time(job, repeats=2)
        title = f"four methods at sizes 1 to {sizes[-1]}, {decoder} decoder, {name}"
        yield Row(title, ours, PEER, theirs, target, **agreement(result, expected, alike))


def demo_wake(folder, n, device):
    try:
        with redirect_stdout(io.StringIO()):
            main(["demo", "wake", "--snapshots", str(n), "-o", str(folder), "--device", device])
    except SystemExit as stopped:
        if stopped.code:
            raise RuntimeError("gpu-dr demo wake failed") from None


def wake_report(folder, n, device):
    used, job = (
        peak_memory(partial(demo_wake, folder, n, device)),
        f"gpu-dr demo wake, {n:,} fields",
    )
    yield Row(job, used.seconds, target=60, at_most=True)
    yield Row(f"{job}: peak memory", used.total / 1e9, target=4, at_most=True, unit="GB")
    with open(folder / "frequencies.csv", encoding="utf-8") as file:
        shedding = next(row for row in csv.DictReader(file) if row["frequency"])
    for end, speed in zip(("start", "end"), wake.SPEEDS, strict=True):
        ratio = float(shedding[f"frequency_at_{end}"]) / (wake.STROUHAL * speed / wake.DIAMETER)
        title = f"{job}: error of the shedding frequency at the {end}"
        yield Row(title, 100 * abs(ratio - 1), target=2, at_most=True, unit="%")


def rows(device, quick):
    small = np.asarray(wake.transient_wake(400, seed=1))
    yield from sweeps("wake 400 x 4,260", small, range(1, 4 if quick else 11), None, device)
    with tempfile.TemporaryDirectory() as scratch:
        if not quick and (record := optional_data("jet")):
            jet = np.asarray(load_jet(record))
            for name, noise in JETS.items():
                fields = with_noise(jet, noise)
                yield from sweeps(f"{name} 2,000 x 13,680", fields, range(1, 11), 20, device)
            arguments = "demo", "jet", record, "-o", Path(scratch, "jet"), "--device", device
            yield Row("gpu-dr demo jet, with its report", time_command(*arguments, repeats=1)[0])
        yield from wake_report(Path(scratch, "wake"), 200 if quick else 13_200, device)
