"""How well each run explains a query, once its phases and the rig's drift are fitted.

A query is `gain * (mean + tones(phases, frequencies)) + offset + zeros + broadband part +
noise`. The last two are Gaussian. The unknowns are integrated out around their best values.
"""

import functools
import math
from dataclasses import dataclass, replace

import numpy as np

from gpu_dr.backend.arrays import Array, to_host
from gpu_dr.backend.device import Device
from gpu_dr.regimes.faults import MOST_ZEROS
from gpu_dr.regimes.forecast import Fitted, forecast, forecast_deviation
from gpu_dr.regimes.library import Run
from gpu_dr.regimes.phase_search import N_PHASES, PhaseSearch
from gpu_dr.regimes.queries import Samples
from gpu_dr.regimes.replicas import N_REPLICAS, strangeness, strongest_waves
from gpu_dr.regimes.templates import Seen, Templates, block_length
from gpu_dr.regimes.verdict import NOISIEST_SHARE, Choice, Drift, Forecast, Verdict
from gpu_dr.regimes.whiteness import wave_energy

# Most rigs do not drift, and a forecast is far better if it need not pay for a free frequency.
_HYPOTHESES = np.array(  # prior weight; slip, gain, offset and zeros in units of the allowed drift
    [
        (0.06, 0.0, 0.0, 0.0, 0.5),
        (0.06, 0.5, 0.5, 0.5, 0.5),
        (0.70, 0.0, 0.0, 0.0, 0.0),
        (0.10, 0.5, 0.0, 0.0, 0.0),
        (0.10, 0.0, 0.5, 0.5, 0.0),
        (0.09, 0.5, 0.5, 0.5, 0.0),
        (0.01, 0.5, 0.5, 20.0, 0.5),
    ]
)
_WITHOUT_ZEROS = [0, 3]  # which of the later ones the first two equal, but for their zeros
_MORE_NOISE = math.log(0.02)  # the prior weight of readings that are noisier than the records
_PHASE_DEVIATION = math.sqrt(2 * math.pi)  # the Gaussian that peaks at a uniform phase's density
_STEPS = 3
_ONE_TEST = 0.5  # deviations: the limit is made for the largest of a replica's several tests
_STRANGE_WAVE = 8  # times the energy that the library leaves open; chance gets there 3 in 10,000
_MOST_SLIPS = 2048
_MOST_DEGREES = 50  # beyond these, a test would ask for the noise level to better than a third


@dataclass(frozen=True)
class _Fit:
    """`(runs, batch, ...)`, linearised about the best values under the widest hypothesis."""

    unknowns: Array  # phases, slips, zeros, gain less one, offset
    columns: Array  # the unknowns' slopes and then the target, along the axes of `seen`
    weights: Array
    gram: Array  # of the weighted columns
    noise: Array  # the variance beyond that of the records
    seen: Seen
    rest: Array  # the misfit along the axes of `seen`, if the noise was not given

    def with_noise(self, noise: Array) -> "_Fit":
        weights = self.seen.valid / (self.seen.variances + noise[..., None])
        gram = (self.columns * weights[..., None]).swapaxes(-1, -2) @ self.columns
        return replace(self, weights=weights, gram=gram, noise=noise)


class _Priors:
    """Of the unknowns, under each hypothesis. The last is the widest."""

    def __init__(self, drift: Drift, n_bases: int, n_zeros: int, device: Device) -> None:
        hypotheses = _HYPOTHESES[0 if n_zeros else len(_WITHOUT_ZEROS) :].copy()
        if drift.zero and not n_zeros:
            hypotheses[_WITHOUT_ZEROS, 0] += _HYPOTHESES[: len(_WITHOUT_ZEROS), 0]
        allowed = np.array([drift.frequency, drift.gain, drift.offset, drift.zero])
        deviations = hypotheses[:, 1:] * allowed
        kinds = np.repeat([0, 3, 1, 2], [n_bases, n_zeros, 1, 1])
        phases = np.full((len(deviations), n_bases), _PHASE_DEVIATION)
        scales = np.hstack([phases, deviations[:, kinds]])
        with_target = np.pad(scales, [(0, 0), (0, 1)], constant_values=1)
        identity = np.eye(with_target.shape[1])
        self.scales, self.identity = device.put(scales), device.put(identity)
        self.widest = device.put(np.maximum(deviations[-1], [1e-12, 0, 0, 0]))
        self.limits, self.logs = (
            device.put(2 * allowed[kinds]),
            device.put(np.log(hypotheses[:, 0])),
        )
        # The slightly raised diagonal keeps every pivot positive whatever the rounding.
        products = with_target[:, :, None] * with_target[:, None]
        self.products = device.put(products * (1 + 1e-13 * identity))


class Likelihood:
    """Scores by the probability of the samples. With `free`, no amplitude or phase is kept."""

    def __init__(self, runs: list[Run], drift: Drift, device: Device, free: bool = False) -> None:
        self.templates = templates = Templates(runs, free, device)
        self._search = PhaseSearch(self.templates)
        self._xp, self._drift = device.xp, drift
        self._priors = functools.cache(lambda n: _Priors(drift, templates.n_bases, n, device))

    def difficulty(self, spans: np.ndarray) -> np.ndarray:
        """Slips to try on each side, a power of two; -1 where a query is too long for phases."""
        needed = self._drift.frequency * self.templates.fastest * spans  # 0.5 rad at the ends
        count = 2 ** np.ceil(np.log2(np.maximum(needed, 1))) * (needed > 0.25)
        return np.where(count > _MOST_SLIPS, -1, count).astype(int)

    def bytes_per_query(self, m: int, difficulty: int) -> int:
        templates, slips = self.templates, 2 * difficulty + 1
        width, zeros = 2 * templates.n_tones + 1, min(m // 2, MOST_ZEROS) * bool(self._drift.zero)
        per_run = 4 * m * (min(slips, 9) * width + 8 + zeros) + slips * 3 * N_PHASES + 9 * width**2
        per_run += 3 * len(_HYPOTHESES) * (2 * templates.n_bases + zeros + 3) ** 2
        pairs = m * block_length(m) * (len(templates.correlated) + 2 * templates.n_patterns)
        replicas = N_REPLICAS * (26 * m + 600) * bool(templates.replicas)
        return 8 * (len(templates.runs) * per_run + max(pairs, replicas) + 128 * m)

    def judge(self, samples: Samples, difficulty: int, choose: Choice) -> Verdict:
        xp, templates = self._xp, self.templates
        free, believed = self._fits(samples, difficulty)
        evidence = self._evidence(believed, samples, samples.estimates_noise)
        if believed is not free:  # the label must stay right where readings are noisier
            noisier = self._evidence(free, samples, True) + _MORE_NOISE
            evidence = xp.concatenate([evidence, noisier], axis=-1)
        best = evidence.max(-1)
        scores = best + xp.log(xp.exp(evidence - best[..., None]).sum(-1))
        winners = choose(to_host(scores).T, True)
        runs, rows = xp.asarray(winners), xp.arange(len(winners))
        strange = np.zeros(len(winners))
        if not samples.estimates_noise:
            strange = self._strangeness(samples, believed, winners)
        extra = free.noise[runs, rows]
        passes = np.zeros(len(winners), bool)
        if samples.noise is None and (samples.estimates_noise or (strange > 2).any()):
            quiet = extra < NOISIEST_SHARE * templates.spreads[runs] ** 2
            quiet &= self._within_limits(free.unknowns[runs, rows], samples)
            passes = to_host(quiet & ~self._leaves_a_wave(samples, free, runs))
        if samples.estimates_noise:
            strange[~passes] = np.inf
        level = (
            xp.sqrt(extra + templates.noise_levels[runs])
            if samples.noise is None
            else samples.noise
        )
        return Verdict(winners, strange, to_host(level), passes & to_host(extra > 0))

    def _fits(self, samples: Samples, difficulty: int) -> tuple[_Fit, _Fit]:
        """The fit with a free level of noise, if none is given; and that with the believed one."""
        free = self._fit(samples, difficulty)
        is_believed = samples.noise is not None or samples.estimates_noise
        return free, free if is_believed else free.with_noise(0 * free.noise)

    def _strangeness(self, samples: Samples, fit: _Fit, winners: np.ndarray) -> np.ndarray:
        xp, counts = self._xp, to_host(samples.valid.sum(1))
        runs, rows = xp.asarray(winners), xp.arange(len(winners))
        # Chi-square by its cube root. A learned variance is less certain than a stated one.
        learned = to_host((fit.seen.variances * fit.weights)[runs, rows].sum(-1)) / counts
        scales = self._priors(samples.n_zeros).scales[-1]
        unknowns, freedom, _ = self._solve(fit.gram[runs, rows], scales)
        columns = fit.columns[runs, rows]
        rest = columns[..., -1] - (columns[..., :-1] @ unknowns[..., None])[..., 0]
        degrees = np.maximum(counts - to_host(freedom), 1)
        ratios = to_host((rest * rest * fit.weights[runs, rows]).sum(-1)) / degrees
        spread = 2 / (9 * np.minimum(degrees, _MOST_DEGREES))
        found = (np.cbrt(ratios / (1 + learned / 10)) - 1 + spread) / np.sqrt(spread) + _ONE_TEST
        for run in self.templates.replicas.keys() & set(winners.tolist()):
            chosen = np.flatnonzero(winners == run)
            found[chosen] = to_host(self._beside_replicas(samples, fit, run, xp.asarray(chosen)))
        # A new regime can pose as a known one that has drifted far in every way at once.
        limits = self._priors(samples.n_zeros).limits + 1e-300
        drifted = to_host(
            xp.linalg.norm(4 * unknowns[:, self.templates.n_bases :] / limits, axis=1)
        )
        n_zeros = 0 if samples.slots is None else to_host(samples.slots.max(1)) + 1
        found = np.hypot(found.clip(0), (drifted - np.sqrt(n_zeros + 2)).clip(0))
        return np.where(to_host(self._within_limits(unknowns, samples)), found, np.inf)

    def _within_limits(self, unknowns: Array, samples: Samples) -> Array:
        drifts = self._xp.abs(unknowns[:, self.templates.n_bases :])
        return (drifts <= self._priors(samples.n_zeros).limits).all(-1)

    def _beside_replicas(self, samples: Samples, fit: _Fit, run: int, rows: Array) -> Array:
        """The replicas take the target's place in the linear fit, so that all are judged alike."""
        xp, templates, priors = self._xp, self.templates, self._priors(samples.n_zeros)
        times, sensors, valid = samples.times[rows], samples.sensors[rows], samples.valid[rows]
        seen, weights, columns = (
            fit.seen.of_run(run, rows),
            fit.weights[run, rows],
            fit.columns[run, rows],
        )
        white = templates.whites[run][sensors] + fit.noise[run, rows, None]
        if samples.repeats is not None:
            white += templates.steps[run][sensors] * (samples.repeats[rows] == 2)
        drawn, spanned = templates.replicas[run].draw(times, sensors, white)
        targets = seen.rotate((drawn * valid[..., None])[None])[0]
        targets = xp.concatenate([columns[..., -1:], targets], axis=-1)
        slopes = columns[..., :-1] * priors.scales[-1]
        across = (slopes * weights[..., None]).swapaxes(1, 2)
        normal = across @ slopes + priors.identity[1:, 1:]
        inverse = xp.linalg.inv(normal)
        rests = targets - slopes @ (inverse @ (across @ targets))
        pulls = rests * weights[..., None]
        misfits = (pulls * targets).sum(1)
        energies = (rests * rests * (weights > 0)[..., None]).sum(1)
        pulls = seen.rotate(pulls[None], back=True)[0]
        shapes, pattern = templates.shapes[run][sensors], templates.patterns[run]
        waves = strongest_waves(times, shapes, pattern, pulls, valid)
        noise = ((white + templates.noises[run][sensors]) * valid).sum(1)
        unheard = xp.stack([noise / valid.sum(1) * weights.sum(1), noise])
        gains = (1 + fit.unknowns[run, rows, -2]).clip(0.5, 2)
        sureness = (gains - 1) / (priors.scales[-1, -2] * xp.sqrt(inverse[:, -2, -2]) + 1e-300)
        return strangeness(xp.stack([misfits, energies, *waves]), unheard, gains, sureness, spanned)

    def _leaves_a_wave(self, samples: Samples, fit: _Fit, runs: Array) -> Array:
        """Whether the first block of each query holds a wave that its run of `runs` lacks."""
        rows, block = self._xp.arange(len(runs)), slice(block_length(samples.valid.shape[1]))
        misfit = fit.seen.rotate(fit.rest[..., None], back=True)[runs, rows][:, block, 0]
        shapes = self.templates.shapes[runs[:, None], samples.sensors[:, block]]
        energy = wave_energy(samples.times[:, block], shapes, misfit, samples.valid[:, block])
        allowed = (fit.seen.variances * fit.seen.valid)[runs, rows][:, block].sum(1)
        return energy > _STRANGE_WAVE * allowed

    def fitted(self, samples: Samples, difficulty: int, run: int) -> Fitted:
        """The first query under its likeliest hypothesis."""
        priors, n = self._priors(samples.n_zeros), self.templates.n_bases
        fit, believed = self._fits(samples, difficulty)
        evidence = self._evidence(fit, samples, samples.noise is None)[run, 0]
        if believed is not fit:
            as_recorded = self._evidence(believed, samples, False)[run, 0]
            if as_recorded.max() > evidence.max() + _MORE_NOISE:
                fit, evidence = believed, as_recorded
        scales = priors.scales[int(evidence.argmax())]
        unknowns, _, inverse = self._solve(fit.gram[run, 0], scales)
        unknowns[:n] += fit.unknowns[run, 0, :n]
        covariance = to_host(inverse * scales * scales[:, None])
        return Fitted(
            self.templates, run, samples, to_host(unknowns), covariance, float(fit.noise[run, 0])
        )

    def _fit(self, samples: Samples, difficulty: int) -> _Fit:
        xp, templates, n_bases = self._xp, self.templates, self.templates.n_bases
        seen, counts = templates.seen_by(samples), samples.valid.sum(1)
        noise, priors = xp.zeros(seen.mean.shape[:2]), self._priors(n_zeros := samples.n_zeros)
        if samples.noise is None:
            noise += 0.1 * templates.fluctuations[:, None]
        else:
            noise += xp.maximum(samples.noise**2 - templates.noise_levels[:, None], 0)
        weights = seen.valid / (seen.variances + noise[..., None])
        slips = xp.arange(-difficulty, difficulty + 1) * (
            self._drift.frequency / max(difficulty, 1)
        )
        start = self._search(samples, seen, weights, slips, priors.widest)
        unknowns = xp.concatenate([*start, xp.zeros((*noise.shape, n_zeros + 2))], axis=-1)
        columns = self._linearise(samples, seen, unknowns)
        rest = None
        for step in range(_STEPS):
            gram = (columns * weights[..., None]).swapaxes(-1, -2) @ columns
            solution, freedom, _ = self._solve(gram, priors.scales[-1])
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
        return _Fit(unknowns, columns, weights, gram, noise, seen, rest).with_noise(noise)

    def _linearise(self, samples: Samples, seen: Seen, unknowns: Array) -> Array:
        """Slopes and target, for the change in the phases and the whole of the other unknowns."""
        xp, templates, n = self._xp, self.templates, self.templates.n_bases
        columns = xp.empty((*seen.mean.shape, unknowns.shape[-1] + 1))
        if samples.slots is not None and (n_zeros := samples.n_zeros):
            columns[..., 2 * n : -3] = samples.slots[..., None] == xp.arange(n_zeros)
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

    def _solve(self, gram: Array, scales: Array) -> tuple[Array, Array, Array]:
        """The likeliest unknowns, how many the samples determine, and their scaled covariance."""
        scaled = gram[..., :-1, :] * scales[:, None]
        inverse = self._xp.linalg.inv(scaled[..., :-1] * scales + self._xp.eye(len(scales)))
        freedom = len(scales) - inverse.diagonal(0, -2, -1).sum(-1)
        return (inverse @ scaled[..., -1:])[..., 0] * scales, freedom, inverse

    def _evidence(self, fit: _Fit, samples: Samples, noise_is_free: bool) -> Array:
        """The log probability, `(runs, batch, hypotheses)`."""
        xp, priors = self._xp, self._priors(samples.n_zeros)
        # The last pivot is the misfit and the others give the determinant.
        matrix = fit.gram[:, :, None] * priors.products + priors.identity
        pivots = xp.linalg.cholesky(matrix).diagonal(0, -2, -1)
        cost = misfit = pivots[..., -1] ** 2 - 1
        if noise_is_free:  # a narrower hypothesis may blame more on the noise
            m = samples.valid.sum(1)[:, None]
            relaxed = xp.minimum(misfit, m * (1 + xp.log(xp.maximum(misfit / m, 1))))
            cost = xp.where(self.templates.is_white[:, None, None], relaxed, misfit)
        occam, log_weights = (
            xp.log(pivots[..., :-1]).sum(-1),
            xp.log(fit.weights + ~fit.seen.valid).sum(-1),
        )
        return priors.logs + (log_weights[..., None] - cost) / 2 - occam

    def predict(self, samples: Samples, difficulty: int, run: int, at: np.ndarray) -> Forecast:
        """At times from the query's origin."""
        return forecast(self.fitted(samples, difficulty, run), at)

    def deviation(self, samples: Samples, difficulty: int, run: int, at: np.ndarray) -> np.ndarray:
        """The standard deviation of the forecast, `(times, points)`."""
        return forecast_deviation(self.fitted(samples, difficulty, run), at)
