"""How well each run explains a query, once its phases and the rig's drift are fitted.

A query is `gain * (mean + tones(phases, frequencies)) + offset + broadband part + noise`.
The last two are Gaussian. The unknowns are integrated out around their best values.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri

from gpu_dr.backend.arrays import Array, to_host
from gpu_dr.backend.device import Device
from gpu_dr.regimes.forecast import mode_coefficients
from gpu_dr.regimes.library import Run
from gpu_dr.regimes.phase_search import N_PHASES, PhaseSearch
from gpu_dr.regimes.queries import Samples
from gpu_dr.regimes.templates import BLOCK_SAMPLES, Seen, Templates
from gpu_dr.regimes.verdict import FALSE_ALARMS, NOISIEST_SHARE, Drift, Verdict
from gpu_dr.regimes.whiteness import wave_energy

# Most rigs do not drift, and a forecast is far better if it need not pay for a free frequency.
_HYPOTHESES = np.array(  # prior probability; slip, gain and offset in units of the allowed drift
    [
        (0.70, 0.0, 0.0, 0.0),
        (0.10, 0.5, 0.0, 0.0),
        (0.10, 0.0, 0.5, 0.5),
        (0.09, 0.5, 0.5, 0.5),
        (0.01, 0.5, 0.5, 20.0),
    ]
)
_PHASE_DEVIATION = math.sqrt(2 * math.pi)  # the Gaussian that peaks at a uniform phase's density
_STEPS = 3
_STRANGE_WAVE = 8  # times the energy that the library leaves open; chance gets there 3 in 10,000
_MOST_SLIPS = 2048
_MOST_DEGREES = 50  # beyond these, a test would ask for the noise level to better than a third


@dataclass(frozen=True)
class _Fit:
    """`(runs, batch, ...)`, linearised about the best values under the widest hypothesis."""

    unknowns: Array  # phases, slips, gain less one, offset
    gram: Array  # weighted, of the unknowns' slopes and then the target
    log_weights: Array
    noise: Array  # a variance
    learned_share: Array  # of the variance: the part that comes from the library, not the noise
    seen: Seen
    rest: Array  # the misfit along the axes of `seen`, if the noise was not given


class Likelihood:
    """Scores by the probability of the samples. With `free`, no amplitude or phase is kept."""

    def __init__(self, runs: list[Run], drift: Drift, device: Device, free: bool = False) -> None:
        self.templates = Templates(runs, free, device)
        self._search = PhaseSearch(self.templates)
        self._xp, self._drift = device.xp, drift
        n_bases = self.templates.n_bases
        allowed = np.array([drift.frequency, drift.gain, drift.offset])
        deviations = _HYPOTHESES[:, 1:] * allowed
        phases = np.full((len(deviations), n_bases), _PHASE_DEVIATION)
        scales = np.hstack([phases, np.repeat(deviations, [n_bases, 1, 1], axis=1)])
        self._scales = device.put(scales)
        self._widest = device.put(np.maximum(deviations[-1], [1e-12, 0, 0]))
        self._limits = device.put(2 * np.repeat(allowed, [n_bases, 1, 1]))
        with_target = np.pad(scales, [(0, 0), (0, 1)], constant_values=1)
        self._products = device.put(with_target[:, :, None] * with_target[:, None])
        self._log_priors = device.put(np.log(_HYPOTHESES[:, 0]))
        self._identity = device.put(np.eye(with_target.shape[1]))

    def difficulty(self, spans: np.ndarray) -> np.ndarray:
        """Slips to try on each side, a power of two; -1 where a query is too long for phases."""
        needed = self._drift.frequency * self.templates.fastest * spans  # 0.5 rad at the ends
        count = 2 ** np.ceil(np.log2(np.maximum(needed, 1))) * (needed > 0.25)
        return np.where(count > _MOST_SLIPS, -1, count).astype(int)

    def bytes_per_query(self, m: int, difficulty: int) -> int:
        templates, slips = self.templates, 2 * difficulty + 1
        width = 2 * templates.n_tones + 1
        per_run = 4 * m * (min(slips, 9) * width + 8) + slips * 3 * N_PHASES + 9 * width**2
        pairs = m * min(m, BLOCK_SAMPLES) * (len(templates.correlated) + 2 * templates.n_patterns)
        return 8 * (len(templates.runs) * per_run + pairs + 128 * min(m, BLOCK_SAMPLES))

    def judge(self, samples: Samples, difficulty: int) -> Verdict:
        xp, templates = self._xp, self.templates
        fit = self._fit(samples, difficulty)
        counts = samples.valid.sum(1)
        evidence, misfit = self._evidence(fit, counts, samples.noise is None)
        best = evidence.max(-1)
        scores = best + xp.log(xp.exp(evidence - best[..., None]).sum(-1))
        known = (xp.abs(fit.unknowns[..., templates.n_bases :]) <= self._limits).all(-1)
        if samples.noise is None:
            known &= fit.noise < NOISIEST_SHARE * templates.spreads[:, None] ** 2
            known &= ~self._leaves_a_wave(samples, fit, scores.argmax(0))
        else:  # a learned variance is less certain than a stated one
            degrees = np.minimum(to_host(counts), _MOST_DEGREES)
            limit = counts * xp.asarray(chdtri(degrees, FALSE_ALARMS) / degrees)
            known &= misfit[..., -1] < limit * (1 + fit.learned_share / 2)
        scores, known, noise = (to_host(part).T for part in (scores, known, xp.sqrt(fit.noise)))
        return Verdict(scores, known, noise, logarithmic=True)

    def _leaves_a_wave(self, samples: Samples, fit: _Fit, runs: Array) -> Array:
        """Whether the first block of each query holds a wave that its run of `runs` lacks."""
        rows, block = self._xp.arange(len(runs)), slice(BLOCK_SAMPLES)
        misfit = fit.seen.rotate(fit.rest[..., None], back=True)[runs, rows][:, block, 0]
        shapes = self.templates.shapes[runs[:, None], samples.sensors[:, block]]
        energy = wave_energy(samples.times[:, block], shapes, misfit, samples.valid[:, block])
        allowed = (fit.seen.variances * fit.seen.valid)[runs, rows][:, block].sum(1)
        return energy > _STRANGE_WAVE * allowed

    def unknowns(self, samples: Samples, difficulty: int, run: int) -> tuple[np.ndarray, float]:
        """Of the first query under its likeliest hypothesis, and the variance of its noise."""
        fit = self._fit(samples, difficulty)
        evidence = self._evidence(fit, samples.valid.sum(1), samples.noise is None)[0]
        unknowns = self._solve(fit.gram, self._scales[int(evidence[run, 0].argmax())])[0]
        unknowns[..., : self.templates.n_bases] += fit.unknowns[..., : self.templates.n_bases]
        return to_host(unknowns[run, 0]), float(fit.noise[run, 0])

    def _fit(self, samples: Samples, difficulty: int) -> _Fit:
        xp, templates, n_bases = self._xp, self.templates, self.templates.n_bases
        seen, counts = templates.seen_by(samples), samples.valid.sum(1)
        noise = xp.zeros(seen.mean.shape[:2])
        if samples.noise is None:
            noise += 0.1 * templates.fluctuations[:, None]
        else:
            noise += samples.noise**2
        weights = seen.valid / (seen.variances + noise[..., None])
        slips = xp.arange(-difficulty, difficulty + 1) * (
            self._drift.frequency / max(difficulty, 1)
        )
        start = self._search(samples, seen, weights, slips, self._widest)
        unknowns = xp.concatenate([*start, xp.zeros((*noise.shape, 2))], axis=-1)
        columns = self._linearise(samples, seen, unknowns)
        rest = None
        for step in range(_STEPS):
            gram = (columns * weights[..., None]).swapaxes(-1, -2) @ columns
            solution, freedom = self._solve(gram, self._scales[-1])
            if samples.noise is None:  # a step of Fisher scoring
                rest = columns[..., -1] - (columns[..., :-1] @ solution[..., None])[..., 0]
                unbiased = (counts / xp.maximum(counts - freedom, 1))[..., None]
                squares = weights * weights
                excess = (squares * (rest * rest * unbiased - seen.variances)).sum(-1)
                noise = xp.maximum(excess / squares.sum(-1), 0)
                weights = seen.valid / (seen.variances + noise[..., None])
            solution[..., :n_bases] += unknowns[..., :n_bases]
            if n_bases and step < _STEPS - 1:
                columns = self._linearise(samples, seen, solution)
            elif step == _STEPS - 1:
                solution[..., :n_bases] = unknowns[..., :n_bases]  # where `columns` were taken
            unknowns = solution
        gram = (columns * weights[..., None]).swapaxes(-1, -2) @ columns
        log_weights = xp.log(weights + ~seen.valid).sum(-1)
        learned_share = (seen.variances * weights).sum(-1) / counts
        return _Fit(unknowns, gram, log_weights, noise, learned_share, seen, rest)

    def _linearise(self, samples: Samples, seen: Seen, unknowns: Array) -> Array:
        """Slopes and target, for the change in the phases and the whole of the other unknowns."""
        xp, templates, n = self._xp, self.templates, self.templates.n_bases
        columns = xp.empty((*seen.mean.shape, 2 * n + 3))
        signal, target = seen.mean, samples.values - templates.level
        if n:
            phases, slips = unknowns[:, :, None, :n], unknowns[:, :, None, n : 2 * n]
            turning = templates.bases[:, None, None] * samples.times[..., None]
            real, imaginary = templates.advance(seen.waves, phases + turning * (1 + slips))
            signal = signal + real.sum(-1)
            slopes = (imaginary @ templates.orders[:, None]) * (-1 - unknowns[:, :, None, -2:-1])
            columns[..., :n], columns[..., n : 2 * n] = slopes, slopes * turning
            target = target + (columns[..., n : 2 * n] * slips).sum(-1)
        columns[..., -3], columns[..., -2], columns[..., -1] = signal, 1, target - signal
        columns *= samples.valid[..., None]
        return seen.rotate(columns)

    def _solve(self, gram: Array, scales: Array) -> tuple[Array, Array]:
        """The most probable unknowns, and how many of them the samples determine."""
        scaled = gram[..., :-1, :] * scales[:, None]
        inverse = self._xp.linalg.inv(scaled[..., :-1] * scales + self._identity[1:, 1:])
        freedom = len(scales) - inverse.diagonal(0, -2, -1).sum(-1)
        return (inverse @ scaled[..., -1:])[..., 0] * scales, freedom

    def _evidence(self, fit: _Fit, counts: Array, noise_is_free: bool) -> tuple[Array, Array]:
        """The log probability and the chi-square, `(runs, batch, hypotheses)`."""
        xp = self._xp
        # The last pivot is the misfit and the others give the determinant. The slightly raised
        # diagonal keeps every pivot positive whatever the rounding.
        matrix = fit.gram[:, :, None] * (self._products * (1 + 1e-13 * self._identity))
        pivots = xp.linalg.cholesky(matrix + self._identity).diagonal(0, -2, -1)
        cost = misfit = pivots[..., -1] ** 2 - 1
        if noise_is_free:  # a narrower hypothesis may blame more on the noise
            m = counts[:, None]
            relaxed = xp.minimum(misfit, m * (1 + xp.log(xp.maximum(misfit / m, 1))))
            cost = xp.where(self.templates.is_white[:, None, None], relaxed, misfit)
        occam = xp.log(pivots[..., :-1]).sum(-1)
        return self._log_priors + (fit.log_weights[..., None] - cost) / 2 - occam, misfit

    def predict(
        self, samples: Samples, difficulty: int, run: int, at: np.ndarray
    ) -> tuple[np.ndarray, float, float]:
        """Mode coefficients at times from the query's origin, and the gain and the offset."""
        unknowns, noise = self.unknowns(samples, difficulty, run)
        gain = 1 + unknowns[-2]
        offset = unknowns[-1] - unknowns[-2] * self.templates.level
        phases, slips = unknowns[:-2].reshape(2, -1)
        series = mode_coefficients(
            self.templates, run, samples, at, phases, slips, gain, offset, noise
        )
        return gain * series, gain, offset
