"""Small records whose frequencies, growth rates and shapes are known."""

import numpy as np

import gpu_dr as dr

DT = 1e-3
TIMED = {
    "spod": lambda **settings: dr.SPOD(2, 32, **settings),
    "dmd": lambda **settings: dr.DMD(5, **settings),
    "exact": lambda **settings: dr.DMD(5, "exact", **settings),
    "mpod": lambda **settings: dr.MultiscalePOD(4, [100], **settings),
    "fpod": lambda **settings: dr.FilteredPOD(4, 10, **settings),
}


def waves(n=200, shape=(2, 6, 8), lines=((62.5, 0), (156.25, 0)), noise=0.02, dt=DT, seed=0):
    """A mean and a travelling wave for each (frequency, growth rate), each weaker than the last."""
    random, t = np.random.default_rng(seed), dt * np.arange(n)
    places = np.linspace(0, 1, np.prod(shape))
    flow = 2 + places + noise * random.standard_normal((n, len(places)))
    for number, (frequency, growth) in enumerate(lines, 1):
        angle = 2 * np.pi * (frequency * t[:, None] - number * places)
        flow += np.exp(growth * t)[:, None] * np.cos(angle) / number**0.5
    return flow.reshape(n, *shape)


def record(values=None, **options):
    return dr.load(waves() if values is None else values, **{"dt": DT} | options)


def overlaps(a, b):
    """Of corresponding rows, whatever their sign or phase."""
    a, b = (np.reshape(each, (len(each), -1)) for each in (a, b))
    return abs((a.conj() * b).sum(axis=1)) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)


def summary(model):
    """Numbers that depend on all of a fit, and on no sign or phase."""
    if isinstance(model, dr.SPOD):
        return np.append(model.eigenvalues_[[2, 5], 0], abs(np.asarray(model.modes_[2][0])))
    if isinstance(model, dr.DMD):
        return np.append(model.frequencies_ / 100, model.amplitudes_)
    return np.asarray(model.eigenvalues_)
