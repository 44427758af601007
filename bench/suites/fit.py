"""`fit` beside scikit-learn's defaults: 10 neighbours, 3 components."""

import numpy as np
from sklearn.decomposition import PCA, KernelPCA
from sklearn.manifold import Isomap, LocallyLinearEmbedding

from bench.harness import DATA, Row, best_time
from gpu_dr.methods.catalogue import method_named
from gpu_dr.workflows.synthetic.particles import particle_images
from gpu_dr.workflows.synthetic.wake import transient_wake

METHODS = ("pod", "kpca", "isomap", "lle")
TOLERANCES = {"pod": 2e-3, "kpca": 2e-3, "isomap": 2e-3, "lle": 1e-2}


def real_jet():
    with np.load(DATA / "jet" / "jet.npz") as stored:
        return stored["velocity"] * np.float32(stored["scale"])


def inputs(quick):
    """Each input's name, its snapshots, and the target for each method."""
    if quick:
        yield "images 100 x 256²", particle_images(100, (256, 256), seed=1), (None,) * 4
        yield "wake 4,000 x 4,260", np.asarray(transient_wake(4000, seed=1)), (None,) * 4
        return
    yield "images 100 x 1024²", particle_images(100, (1024, 1024), seed=1), (10, 10, 80, 15)
    if (DATA / "jet").is_dir():
        yield "jet 2,000 x 13,680", real_jet(), (3, 2.5, 5, 5)
    else:
        print(f"Skipping the jet: there is no {DATA / 'jet'}")
    yield "wake 13,200 x 4,260", np.asarray(transient_wake(seed=1)), (3, 2.5, 15, 10)


def peer_eigenvalues(method, x, ours):
    if method == "pod":
        return PCA(3).fit(x).singular_values_ ** 2
    if method == "kpca":
        return KernelPCA(3, kernel="rbf", gamma=ours.gamma_).fit(x).eigenvalues_
    if method == "isomap":
        return Isomap(n_neighbors=10, n_components=3).fit(x).kernel_pca_.eigenvalues_
    return LocallyLinearEmbedding(n_neighbors=10, n_components=3).fit(x).reconstruction_error_


def compare(method, name, snapshots, target, device):
    x = snapshots.reshape(len(snapshots), -1)
    model = method_named(method)(3, device=device)
    model.fit(x)  # compiles
    ours, _ = best_time(lambda: model.fit(x))
    theirs, expected = best_time(lambda: peer_eigenvalues(method, x, model))
    found = model.eigenvalues_.sum() if method == "lle" else model.eigenvalues_
    difference = float(np.abs(found / expected - 1).max())
    return Row(
        f"{method} fit, {name}",
        ours,
        "scikit-learn",
        theirs,
        target,
        agrees=difference < TOLERANCES[method],
        note=f"eigenvalues differ by {difference:.0e}",
    )


def rows(device, quick):
    for name, snapshots, targets in inputs(quick):
        for method, target in zip(METHODS, targets, strict=True):
            yield compare(method, name, snapshots, target, device)
