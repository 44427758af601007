"""Fitting the history of each pixel with given temporal modes."""

import functools
from dataclasses import dataclass

from gpu_dr.backend.arrays import Array, array_module, working_dtype
from gpu_dr.background.robust_fit import RobustFit, robust_fit, without_outliers
from gpu_dr.background.slow import flickers, under_lingering

REACH = 4  # pixels to either side that a guess looks at
_HIGH_LEVERAGE, _FEW_FRAMES = 0.3, 16
_ALIKE = 4  # noise levels between two fits, over all frames
_MOST_BENT = 0.25  # of the frames


@dataclass(frozen=True, eq=False)
class PixelFitter:
    basis: Array  # (frames, modes), orthonormal
    ceiling: float
    resolution: float
    compiled: bool
    slow: bool = False  # some particles linger on their pixels

    @property
    def needs_guess(self) -> bool:
        """Whether some frame weighs so much that a fit can bend to its particles and stay there."""
        return self.slow or self._bendable > 0

    @functools.cached_property
    def _bendable(self) -> float:
        """How many more frames a fit might explain by bending to particles."""
        most = _MOST_BENT * len(self.basis)
        if len(self.basis) <= _FEW_FRAMES:
            return most
        heavy = int(((self.basis**2).sum(axis=1) > _HIGH_LEVERAGE).sum())
        return min(most, heavy + 1) if heavy else 0  # one more may be chance

    def fit(self, samples: Array, guess: Array | None) -> RobustFit:
        return self._chosen_and_plain(samples, guess)[0]

    def _chosen_and_plain(self, samples: Array, guess: Array | None) -> tuple[RobustFit, RobustFit]:
        """From `guess` where there is one, unless the plain start explains clearly more frames.

        It does on a thin reflection, which the guess takes for a particle. But it also explains a
        slow particle, so among those it wins only by what flickers.
        """
        xp = array_module(samples)
        problem = samples, self.basis, self._ceilings(), self.resolution
        plain = robust_fit(*problem, compiled=self.compiled)
        if guess is None:
            return plain, plain
        guessed = robust_fit(*problem, guess=guess, compiled=self.compiled)

        # At most pixels both starts end alike.
        apart = ((plain.coefficients - guessed.coefficients) ** 2).sum(axis=0)
        at = xp.flatnonzero(apart > (_ALIKE * plain.noise) ** 2)
        seen, reach = samples.take(at, axis=1), 2 * plain.noise[at]

        def explained(fit: RobustFit) -> Array:
            light = xp.minimum(self.basis @ fit.coefficients.take(at, axis=1), self.ceiling)
            return (xp.abs(seen - light) < reach).sum(axis=0)

        better = xp.zeros(samples.shape[1], bool)
        better[at] = explained(plain) - explained(guessed) > max(1, self._bendable)
        if self.slow:
            better &= flickers(self.basis, plain.coefficients - guessed.coefficients)
        chosen = (xp.where(better, a, b) for a, b in zip(plain, guessed, strict=True))
        return RobustFit(*chosen), plain

    def cleaned(self, samples: Array, guess: Array | None) -> tuple[Array, Array]:
        """The samples without their particles, and the noise of each pixel."""
        fit = self.fit(samples, guess)
        return without_outliers(samples, self.basis, self._ceilings(), fit), fit.noise

    def coefficients(self, needs_guess: bool, histories: Array) -> Array:
        """`(modes, pixels)` for a run of pixels. A guess needs `REACH` more at either end.

        Among slow particles, as many rows follow with what the plain start would add.
        """
        samples = gapless(histories).astype(self.basis.dtype, copy=False)
        if not needs_guess:
            return self.fit(samples, None).coefficients
        guess = without_spots(histories if histories.dtype.kind == "u" else samples)  # fewer bytes
        inner = array_module(samples).ascontiguousarray(samples[:, REACH:-REACH])
        chosen, plain = self._chosen_and_plain(inner, guess.astype(samples.dtype, copy=False))
        if not self.slow:
            return chosen.coefficients
        kept = under_lingering(inner, self.basis, chosen)
        return array_module(samples).concatenate([kept, plain.coefficients - kept])

    def _ceilings(self) -> Array:
        return array_module(self.basis).full(len(self.basis), self.ceiling, self.basis.dtype)


def without_spots(samples: Array) -> Array:
    """Frames less every passing bright spot up to `REACH` pixels wide: a morphological opening.

    Neighbours lie along the second axis, which loses `REACH` entries at either end.
    """
    xp, lasting = array_module(samples), samples.min(axis=0)
    passing = samples - lasting
    for extreme in (xp.minimum, xp.maximum):
        for shift in (1, 1, 2):
            passing = extreme(passing[:, shift:], passing[:, :-shift])
    return passing + lasting[REACH:-REACH]


def gapless(histories: Array) -> Array:
    """Floats in which a sample that is not finite takes the mean of its pixel."""
    xp = array_module(histories)
    samples = histories.astype(working_dtype(histories.dtype), order="C")
    if histories.dtype.kind == "f" and not (valid := xp.isfinite(samples)).all():
        counts = xp.maximum(valid.sum(axis=0), 1).astype(samples.dtype)
        return xp.where(valid, samples, xp.where(valid, samples, 0).sum(axis=0) / counts)
    return samples
