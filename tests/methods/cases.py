"""Small data sets and comparisons that the methods' tests share."""

import numpy as np
import pytest

import gpu_dr as dr

every_method = pytest.mark.parametrize("method", ["POD", "MDS", "KernelPCA", "Isomap", "LLE"])
manifold_methods = pytest.mark.parametrize("method", ["MDS", "KernelPCA", "Isomap", "LLE"])


def make(method, *arguments, **settings):
    return getattr(dr, method)(*arguments, **settings)


def sheet(n=90, shape=(4, 6), seed=0, noise=0.01):
    """Read-only snapshots on a curved, two-dimensional sheet."""
    random = np.random.default_rng(seed)
    a, b = random.uniform(0, 3, n), random.uniform(0, 1.3, n)
    curved = np.stack([np.sin(a) * 2, np.cos(a), b, 0.3 * a * b, 0.2 * b**2], axis=1)
    mixing = np.random.default_rng(99).standard_normal((5, int(np.prod(shape))))
    x = (curved @ mixing).reshape(n, *shape) + noise * random.standard_normal((n, *shape))
    x.flags.writeable = False
    return x


def flat(x):
    return np.asarray(x).reshape(len(x), -1)


def assert_close(ours, theirs, tolerance):
    """Relative to the largest entry; NaN must match NaN."""
    theirs = np.asarray(theirs, np.float64)
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * np.nanmax(np.abs(theirs)))


def signs_between(ours, theirs):
    return np.sign((ours * theirs).sum(axis=0))
