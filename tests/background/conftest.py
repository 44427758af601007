from types import SimpleNamespace

import numpy as np
import pytest

from gpu_dr.datasets.particles import ParticleSequence


@pytest.fixture(scope="session")
def record():
    """Makes read-only arrays of a generated sequence."""

    def make(n_frames=30, size=(48, 56), **settings):
        sequence = ParticleSequence(n_frames, size, **{"seed": 101} | settings)
        arrays = {n: np.asarray(getattr(sequence, n)) for n in ("images", "ideal", "background")}
        for array in arrays.values():
            array.flags.writeable = False
        return SimpleNamespace(sequence=sequence, **arrays)

    return make


@pytest.fixture(scope="session")
def small(record):
    return record()


@pytest.fixture(params=["robust", "pod", "kpca", "isomap", "lle", "min", "mean", "median"])
def method(request):
    return request.param
