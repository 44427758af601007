"""A coarse search over each run's phases and frequencies, from which least squares starts."""

import numpy as np

from gpu_dr.backend.arrays import Array, array_module
from gpu_dr.regimes.queries import Samples
from gpu_dr.regimes.templates import Seen, Templates

N_PHASES = 36
_SLIPS_AT_ONCE = 9


class PhaseSearch:
    """Tries one base frequency at a time, on a grid of its phase and its relative change."""

    def __init__(self, templates: Templates) -> None:
        self.templates = templates
        xp = templates.xp
        self._grid = xp.arange(N_PHASES) * (2 * np.pi / N_PHASES)
        self._products = []  # for each base, turns a Gram matrix into the misfit at every phase
        for base in range(templates.n_bases):
            turns = templates.orders[:, :, base, None] * self._grid
            ones = xp.ones((len(turns), 1, N_PHASES))
            mix = xp.concatenate([xp.cos(turns), -xp.sin(turns), -ones], axis=1)
            self._products.append((mix[:, :, None] * mix[:, None]).reshape(len(mix), -1, N_PHASES))

    def __call__(
        self, samples: Samples, seen: Seen, weights: Array, slips: Array, deviations: Array
    ) -> tuple[Array, Array]:
        """Phases and slips, `(runs, batch, n_bases)`. `deviations`: of slip, gain, offset, zero."""
        templates, xp = self.templates, self.templates.xp
        n_bases = templates.n_bases
        phases, chosen = xp.zeros((2, *seen.mean.shape[:2], n_bases))
        if not n_bases:
            return phases, chosen
        valid, roots = samples.valid[..., None], xp.sqrt(weights)[..., None]
        calibration = xp.empty((*seen.mean.shape, 2 + (n_zeros := samples.n_zeros)))
        calibration[..., 0], calibration[..., 1] = deviations[2], seen.mean * deviations[1]
        if samples.slots is not None:
            calibration[..., 2:] = deviations[3] * (samples.slots[..., None] == xp.arange(n_zeros))
        calibration = seen.rotate(calibration * valid) * roots
        # Any multiple of these columns, at unit variance, is taken off each misfit.
        across = calibration.swapaxes(-1, -2)
        normal = across @ calibration * (1 + 1e-13 * (identity := xp.eye(2 + n_zeros))) + identity
        forgiven = xp.linalg.inv(normal) @ across
        target = (samples.values - templates.level - seen.mean)[..., None]
        turning = templates.bases[:, None, None] * samples.times[..., None]

        for sweep, base in enumerate(list(range(n_bases)) * min(n_bases, 2)):
            waves = seen.waves
            if sweep < n_bases - 1:  # tones that need a later base have to wait for it
                waves = waves * (templates.orders[:, :, base + 1 :] == 0).all(-1)[:, None, None]
            phases[..., base] = 0
            misfits = []
            for start in range(0, len(slips), _SLIPS_AT_ONCE):
                tried = slips[start : start + _SLIPS_AT_ONCE]
                columns = self._columns(waves, target, phases, chosen, turning, base, tried)
                columns = seen.rotate(columns * valid) * roots
                multiples = forgiven @ columns  # their squares count too, as further rows
                columns = xp.concatenate([columns - calibration @ multiples, multiples], axis=2)
                misfits.append(self._misfits(columns, len(tried), base))
            # The frequency's prior settles ties, as between samples at one instant.
            misfit = xp.concatenate(misfits, axis=2) + ((slips / deviations[0]) ** 2)[:, None]
            best = misfit.reshape(*misfit.shape[:2], -1).argmin(-1)
            phases[..., base] = self._grid[best % N_PHASES]
            chosen[..., base] = slips[best // N_PHASES]
        return phases, chosen

    def _columns(
        self,
        waves: Array,
        target: Array,
        phases: Array,
        slips: Array,
        turning: Array,
        base: int,
        tried: Array,
    ) -> Array:
        """For each slip tried, the tones' real and imaginary parts and then the target."""
        xp = array_module(target)
        trials = xp.repeat(slips[None], len(tried), axis=0)
        trials[..., base] = tried[:, None, None]
        angles = phases[:, :, None] + turning * (1 + trials[:, :, :, None])
        real, imaginary = self.templates.advance(waves, angles)
        parts = [part for pair in zip(real, imaginary, strict=True) for part in (*pair, target)]
        return xp.concatenate(parts, axis=-1)

    def _misfits(self, columns: Array, n_slips: int, base: int) -> Array:
        n_runs, batch, m, _ = columns.shape
        columns = columns.reshape(n_runs, batch, m, n_slips, -1).swapaxes(2, 3)
        gram = (columns.swapaxes(-1, -2) @ columns).reshape(n_runs, batch * n_slips, -1)
        return (gram @ self._products[base]).reshape(n_runs, batch, n_slips, N_PHASES)
