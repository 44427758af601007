"""Inputs and scikit-learn peers that the suites of the five methods share."""

import numpy as np

from bench.harness import optional_data

METHODS = ("pod", "kpca", "isomap", "lle")
# The published jet has a rank of about 200. A measurement has noise, here in m/s.
JETS = {"jet": 0, "noisy jet": 0.1}
_TOLERANCES = {"pod": 2e-3, "mds": 2e-3, "kpca": 2e-3, "isomap": 2e-3, "lle": 1e-2}


def as_rows(snapshots):
    return np.asarray(snapshots).reshape(len(snapshots), -1)


def images(n=100, side=1024):
    from gpu_dr.datasets.particles import particle_images

    return as_rows(particle_images(n, (side, side), seed=1))


def wake(n=13_200, seed=1):
    from gpu_dr.datasets.wake import transient_wake

    return as_rows(transient_wake(n, seed=seed))


def jet(noise=0):
    if (folder := optional_data("jet")) is None:
        return None
    with np.load(folder / "jet.npz") as stored:
        fields = stored["velocity"] * np.float32(stored["scale"])
    return as_rows(with_noise(fields, noise))


def with_noise(fields, level):
    return fields + level * np.random.default_rng(0).standard_normal(fields.shape, np.float32)


def ours(method, n_components=3, k=10, **settings):
    from gpu_dr.models import method_named

    neighbours = {"n_neighbors": k} if method in ("isomap", "lle") else {}
    return method_named(method)(n_components, **neighbours, **settings)


def peer(method, n_components=3, k=10, gamma=None, **settings):
    from sklearn.decomposition import PCA, KernelPCA
    from sklearn.manifold import ClassicalMDS, Isomap, LocallyLinearEmbedding

    if method == "kpca":
        return KernelPCA(n_components, kernel="rbf", gamma=gamma, **settings)
    if method in ("pod", "mds"):
        return (PCA if method == "pod" else ClassicalMDS)(n_components, **settings)
    kind = Isomap if method == "isomap" else LocallyLinearEmbedding
    return kind(n_components=n_components, n_neighbors=k, **settings)


def spectrum(method, model):
    """The eigenvalues of either package's model; for LLE their sum, which is all the peer keeps."""
    if hasattr(model, "eigenvalues_"):
        return model.eigenvalues_.sum() if method == "lle" else model.eigenvalues_
    if method == "pod":
        return model.singular_values_**2
    return model.kernel_pca_.eigenvalues_ if method == "isomap" else model.reconstruction_error_


def agree(method, found, expected):
    """Within the method's tolerance, or within float32's rounding of the largest value."""
    floor = 1e-12 if method == "lle" else 1e-6 * np.max(expected)
    return bool(np.allclose(found, expected, rtol=_TOLERANCES[method], atol=floor))
