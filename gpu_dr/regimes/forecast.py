"""A run's mode coefficients at any time, given a fitted query."""

import numpy as np

from gpu_dr.backend.arrays import to_host
from gpu_dr.backend.threads import spans
from gpu_dr.regimes.broadband import Broadband, correlation_between, covariance
from gpu_dr.regimes.queries import Samples
from gpu_dr.regimes.templates import Templates

_NEAREST_SAMPLES = 384
_TIMES_AT_ONCE = 256


def mode_coefficients(
    templates: Templates,
    number: int,
    samples: Samples,
    at: np.ndarray,
    phases: np.ndarray,
    slips: np.ndarray,
    gain: float,
    offset: float,
    noise: float,
) -> np.ndarray:
    """The tones, plus what the samples still tell of the broadband part at each time."""
    run, tones = templates.runs[number], templates.tones[number]
    n_bases = len(tones.bases)
    phases, omegas = phases[:n_bases], tones.bases * (1 + slips[:n_bases])
    series = tones.at(phases + np.outer(at, omegas))
    if number not in templates.correlated:
        return series
    times, sensors, values = (
        to_host(a[0]) for a in (samples.times, samples.sensors, samples.values)
    )
    modes = run.modes[:, sensors].T
    expected = run.mean[sensors] + (tones.at(phases + np.outer(times, omegas)) * modes).sum(1)
    rest = (values - offset) / gain - expected
    white = templates.white[number][sensors] + noise
    return series + _krige(templates.broadband[number], times, modes, rest, white, at)


def _krige(
    part: Broadband,
    times: np.ndarray,
    modes: np.ndarray,
    values: np.ndarray,
    white: np.ndarray,
    at: np.ndarray,
) -> np.ndarray:
    """The conditional mean at each time, from the samples nearest to it."""
    series = np.empty((len(at), len(part.patterns)))
    stride = _NEAREST_SAMPLES // 3
    starts = (np.searchsorted(times, at) // stride - 1) * stride
    starts = starts.clip(0, max(0, len(times) - _NEAREST_SAMPLES))
    for start in np.unique(starts):
        near = slice(start, start + _NEAREST_SAMPLES)
        patterns = modes[near] @ part.patterns
        matrix = covariance(part.correlation, part.tick, times[near], patterns)
        weights = np.linalg.solve(matrix + np.diag(white[near]), values[near])
        rows = np.flatnonzero(starts == start)
        for span in spans(len(rows), _TIMES_AT_ONCE):
            lagged = correlation_between(part.correlation, part.tick, at[rows[span]], times[near])
            strengths = np.einsum("tmp,mp->tp", lagged, patterns.conj() * weights[:, None])
            series[rows[span]] = (strengths @ part.patterns.T).real
    return series
