"""Our GPU jobs in the plain array calls of PyTorch and CuPy, and in cuML, where installed."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from bench.harness import optional_peer, skip
from gpu_dr.backend import rapids
from gpu_dr.backend.device import select_device


@dataclass
class PlainArrays:
    """The steps that both libraries spell alike."""

    xp: Any

    def isomap_eigenvalues(self, x, k, n_components):
        xp, n = self.xp, len(x)
        distances, indices = self.knn(x, k)
        paths, rows = self.put(np.full(n, np.inf, np.float32)), self.put(np.arange(n))
        paths = paths + paths[:, None]
        paths[rows[:, None], indices], paths[rows, rows] = distances, 0
        paths = xp.minimum(paths, paths.T)
        for pivot in range(n):
            xp.minimum(paths, paths[:, pivot, None] + paths[pivot], out=paths)
        paths *= -0.5 * paths
        paths -= paths.mean(0)
        paths -= paths.mean(1)[:, None]
        basis = self.put(np.random.default_rng(0).standard_normal((n, 16), np.float32))
        for _ in range(15):
            basis = xp.linalg.qr(paths @ basis)[0]
        return np.linalg.eigvalsh(self.get(basis.T @ (paths @ basis)))[::-1][:n_components]

    def knn_distances(self, x, k):
        return self.get(self.knn(x, k)[0])

    def centred(self, x):
        x = self.put(x)
        return x - x.mean(0)


class PlainCuPy(PlainArrays):
    def put(self, array):
        return self.xp.asarray(array)

    def get(self, array):
        return array.get()

    def knn(self, x, k):
        xp, x = self.xp, self.centred(x)
        norms = (x * x).sum(1)
        squared = norms[:, None] - 2 * x @ x.T + norms
        indices = xp.argsort(squared, axis=1)[:, 1 : k + 1]
        return xp.sqrt(xp.take_along_axis(squared, indices, 1)), indices

    def singular_values(self, x, count):
        x = self.centred(x)
        return self.get(self.xp.linalg.eigvalsh(x.T @ x))[::-1][:count] ** 0.5


@dataclass
class PlainTorch(PlainArrays):
    device: str = "cuda"

    def put(self, array):
        return self.xp.as_tensor(array, device=self.device)

    def get(self, array):
        return array.cpu().numpy()

    def knn(self, x, k):
        x = self.centred(x)
        distances, indices = self.xp.topk(self.xp.cdist(x, x), k + 1, largest=False)
        return distances[:, 1:], indices[:, 1:]

    def singular_values(self, x, count):
        return self.get(self.xp.svd_lowrank(self.centred(x), count + 10, niter=4)[1])[:count]


def array_libraries():
    import cupy

    libraries = {"plain CuPy": PlainCuPy(cupy)}
    if (torch := optional_peer("torch")) and torch.cuda.is_available():
        libraries["PyTorch"] = PlainTorch(torch)
    elif torch:
        skip("this PyTorch has no CUDA")
    return libraries


def cuml_search():
    """A function like `knn_distances`, or None."""
    if not (neighbors := rapids.library("cuml.neighbors", select_device("cuda"), np.inf)):
        skip("the peer cuML is not installed, or is switched off")
        return None
    return partial(_with_cuml, neighbors)


def _with_cuml(neighbors, x, k):
    search = neighbors.NearestNeighbors(algorithm="brute", output_type="numpy")
    return search.fit(x - x.mean(axis=0)).kneighbors(n_neighbors=k)[0]
