"""What a lossy archive of vector fields has lost, in the terms of a paper."""

import numpy as np

from gpu_dr.compression.record import Record
from gpu_dr.compression.survey import Survey
from gpu_dr.data.source import Source
from gpu_dr.flow.vorticity import curl, has_vorticity

_SNAPSHOTS, _VALUES, _FEWEST = 256, 2**20, 8


def flow_losses(record: Record, survey: Survey, decoded: Source) -> dict[str, float]:
    """Relative errors, over one run of snapshots from the middle of the record."""
    stack = record.stack
    count = record.affordable(min(_SNAPSHOTS, max(_FEWEST, _VALUES // stack.n_points)), 64)
    if not (has_vorticity(stack.metadata, stack.shape[1:]) and count >= _FEWEST and survey.energy):
        return {}
    frames = (len(stack) - count) // 2 + np.arange(count)
    (before, gone), rows = (
        survey.fluctuation(record.read(frames), np.dtype(float)),
        slice(0, stack.n_points),
    )
    after = (decoded.read(frames, rows) - survey.mean) / survey.scale
    if gone is not None:
        after[gone] = 0
    both = np.array([before, after], np.float32).reshape(2, count, *stack.shape[1:])
    means = both.mean(axis=1, keepdims=True)
    both -= means
    spectra = np.abs(np.fft.rfft(both, axis=1)[:, count // 4 :]) ** 2
    return {
        "mean": _ratio(means[1] - means[0], both[0]),
        "Reynolds stresses": _change(np.einsum("nti...,ntj...->nij...", both, both)),
        "vorticity": _change(np.array([curl(each, stack.metadata) for each in both])),
        "upper half of the spectrum": 1 - float(spectra[1].sum() / (spectra[0].sum() or np.inf)),
    }


def _change(both: np.ndarray) -> float:
    return _ratio(both[1] - both[0], both[0])


def _ratio(values: np.ndarray, reference: np.ndarray) -> float:
    above, below = (np.square(each, dtype=float).mean() for each in (values, reference))
    return float(np.sqrt(above / (below or 1)))
