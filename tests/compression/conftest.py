import numpy as np
import pytest


@pytest.fixture(scope="session")
def waves():
    """Read-only fields of three travelling waves, of rank 6, about a mean of 10, with noise."""

    def make(n=96, ny=13, nx=37, noise=0.02, seed=0):
        time, component, y, x = np.ogrid[:n, :2, -2 : 2 : ny * 1j, 0 : 12 : nx * 1j]
        flow = sum(np.cos(k * (x - 0.21 * time) + component * y) / k**2 for k in (1, 2, 3))
        flow = 10 + np.exp(-(y**2)) * flow
        flow = (flow + noise * np.random.default_rng(seed).standard_normal(flow.shape)).astype("f4")
        flow.flags.writeable = False
        return flow

    return make


@pytest.fixture(scope="session")
def errors():
    """The relative error about the mean, whole and by snapshot, over the valid samples."""

    def measure(original, decoded):
        x = np.ma.masked_invalid(np.asarray(original, float).reshape(len(original), -1))
        wrong = ((x - np.asarray(decoded, float).reshape(x.shape)) ** 2).sum(axis=1)
        energy = ((x - x.mean(axis=0)) ** 2).sum(axis=1)
        return float(np.sqrt(wrong.sum() / energy.sum())), np.sqrt(wrong / energy)

    return measure
