"""The method of Bright, Lin and Kutz: the sparsest mix of all regimes' space-time atoms."""

from typing import Any

import numpy as np
from scipy.special import chdtri

from gpu_dr import ops
from gpu_dr.backend.arrays import Array, to_host
from gpu_dr.backend.device import Device
from gpu_dr.regimes.library import Run, level_and_spreads, usable_points
from gpu_dr.regimes.queries import Samples
from gpu_dr.regimes.verdict import FALSE_ALARMS, NOISIEST_SHARE, Choice, Drift, Forecast, Verdict

_ATOMS_MISS = 0.02  # of the fluctuation's energy, at the least


class SparseCoding:
    """A run's atoms are its mean, and each chosen mode times a cosine and a sine, at unit norm.

    The means are taken from the library's common mean, whose weight would otherwise go to
    whichever regime came first. The first two atoms take up an offset and a gain, for no regime.
    """

    def __init__(self, runs: list[Run], drift: Drift, device: Device) -> None:
        self._runs, self._device, n_points = runs, device, len(runs[0].mean)
        self._sizes = np.array([1 + 2 * len(run.atom_modes) for run in runs])
        device.require(16 * self._sizes.sum() * n_points, "The dictionary", "keep fewer points")
        self._starts = 2 + np.cumsum(self._sizes) - self._sizes
        self._level, self._spreads = level_and_spreads(runs)
        means = np.where(usable_points(runs), [run.mean - self._level for run in runs], 0)
        common = means.mean(0)
        self._common, self._common_norm = device.put(common), float(np.linalg.norm(common))
        shapes = [np.full((1, n_points), n_points**-0.5), common[None] / (self._common_norm or 1)]
        omegas, lags = [np.zeros(2)], [[0.0] * 2]
        shared = [drift.offset * n_points**0.5, drift.gain * self._common_norm]
        self._priors = []  # for least squares: a run's columns, their usual weights and deviations
        for run, own, start, size in zip(
            runs, means - common, self._starts, self._sizes, strict=True
        ):
            norm = float(np.linalg.norm(own))
            shapes += [own[None] / (norm or 1), *[np.sqrt(2) * run.modes[run.atom_modes]] * 2]
            omegas += [np.zeros(1), run.atom_omegas, run.atom_omegas]
            lags += [[0.0] + [0.0] * (size // 2) + [np.pi / 2] * (size // 2)]
            amplitudes = np.linalg.norm(run.whole.patterns, axis=1)[run.atom_modes]
            deviations = np.r_[shared, 0, amplitudes, amplitudes]
            usual = np.r_[0, self._common_norm, norm, np.zeros(size - 1)]
            columns = np.r_[0, 1, start : start + size]
            self._priors.append([device.put(part) for part in (columns, usual, deviations)])
        self._shapes = device.put(np.ascontiguousarray(np.concatenate(shapes).T))
        self._omegas, self._lags = (device.put(np.concatenate(part)) for part in (omegas, lags))
        own_means = np.concatenate(shapes)[self._starts]
        opposition = (-own_means @ own_means.T).clip(0)
        self._opposites = opposition / opposition.sum(1, keepdims=True).clip(1e-300)
        variances = np.array([run.variance.mean() for run in runs])
        outside = np.array([run.leftover.mean() + run.rest.energy / n_points for run in runs])
        self._missed = outside + _ATOMS_MISS * variances + (1e-4 * self._spreads) ** 2
        strongest = np.array([run.atom_omegas[:1].sum() for run in runs])
        self._slipping = variances * (drift.frequency * strongest) ** 2  # by the time squared

    def difficulty(self, spans: np.ndarray) -> np.ndarray:
        return np.zeros(len(spans), int)

    def bytes_per_query(self, m: int, difficulty: int) -> int:
        return 8 * len(self._omegas) * (6 * m + 200)

    def _dictionary(self, samples: Samples) -> Array:
        waves = self._device.xp.cos(samples.times[..., None] * self._omegas - self._lags)
        return self._shapes.take(samples.sensors, axis=0) * waves * samples.valid[..., None]

    def _least_squares(
        self, dictionary: Array, samples: Samples, run: int
    ) -> tuple[Array, np.ndarray, np.ndarray]:
        """Weights in one run's atoms, the misfit and its degrees of freedom.

        A ridge at the learned amplitudes keeps the weights sane where samples are too few.
        """
        xp, (columns, usual, deviations) = self._device.xp, self._priors[run]
        atoms = dictionary.take(columns, axis=2)
        target = (samples.values - self._level * samples.valid - atoms @ usual)[..., None]
        atoms = atoms * deviations
        ridge = self._missed[run] + (0 if samples.noise is None else samples.noise[:, None] ** 2)
        identity, across = xp.eye(len(columns)), atoms.swapaxes(1, 2)
        inverse = xp.linalg.inv(across @ atoms + identity * xp.asarray(ridge)[..., None])
        weights = inverse @ (across @ target)
        misfit = ((target - atoms @ weights) ** 2).sum((1, 2))
        degrees = samples.valid.sum(1) - (1 - ridge * inverse.diagonal(0, 1, 2)).sum(1)
        return usual + weights[..., 0] * deviations, to_host(misfit), to_host(degrees).clip(1)

    def judge(self, samples: Samples, difficulty: int, choose: Choice) -> Verdict:
        dictionary, counts = self._dictionary(samples), to_host(samples.valid.sum(1))
        fits = [self._least_squares(dictionary, samples, run)[1:] for run in range(len(self._runs))]
        misfits, degrees = np.transpose(fits, (1, 2, 0))
        if samples.noise is None:
            variances = misfits / degrees
            known = variances < NOISIEST_SHARE * self._spreads**2
        else:
            variances = to_host(samples.noise)[:, None] ** 2 + np.zeros_like(misfits)
            slipped = self._slipping * (to_host((samples.times**2).sum(1)) / counts)[:, None]
            known = misfits < chdtri(degrees, FALSE_ALARMS) * (variances + self._missed + slipped)
        allowed = np.sqrt(counts * (variances.min(1) + self._missed.min()))
        # Were the whole query within the tolerance, no atom would be chosen.
        target = samples.values - (self._level + self._common.take(samples.sensors)) * samples.valid
        allowed = np.minimum(allowed, np.linalg.norm(to_host(target), axis=1) / 2)
        place: dict[str, Any] = {
            "device": self._device.name,
            "memory_limit": self._device.spare,
        }
        coef = to_host(ops.lasso(dictionary, target, residual=allowed, **place).coef)
        weights, means = np.abs(coef), coef[:, self._starts]
        # A mean that enters with a minus sign speaks for the means on the other side.
        weights[:, self._starts] = means.clip(0) + (-means).clip(0) @ self._opposites
        sums = np.add.reduceat(weights, self._starts, axis=1)
        winners = choose(sums / np.sqrt(self._sizes), False)
        levels = np.sqrt(variances[np.arange(len(winners)), winners])
        return Verdict(
            winners, np.where(known.any(1), 0, np.inf), levels, np.zeros(len(winners), bool)
        )

    def predict(self, samples: Samples, difficulty: int, run: int, at: np.ndarray) -> Forecast:
        learned, (columns, _, _) = self._runs[run], self._priors[run]
        weights = to_host(self._least_squares(self._dictionary(samples), samples, run)[0][0])
        gain = weights[1] / self._common_norm if self._common_norm else 1.0
        offset = weights[0] / np.sqrt(len(learned.mean)) + (1 - gain) * self._level
        omegas, lags = to_host(self._omegas[columns[3:]]), to_host(self._lags[columns[3:]])
        waves = np.sqrt(2) * np.cos(np.outer(at, omegas) - lags) * weights[3:]
        series = waves @ np.eye(len(learned.modes))[np.tile(learned.atom_modes, 2)]
        return Forecast(series, gain, offset)
