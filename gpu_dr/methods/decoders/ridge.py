"""Decoders that regress the snapshots on functions of the coordinates."""

from typing import Self

import numpy as np
import scipy.linalg
from scipy.spatial.distance import cdist

from gpu_dr.backend.device import Device
from gpu_dr.errors import positive_number, whole_number
from gpu_dr.methods.decoders import base
from gpu_dr.methods.decoders.base import Decoder, Mixture
from gpu_dr.methods.decoders.local import nearest_others
from gpu_dr.methods.decoders.validation import Validation
from gpu_dr.ops.neighbours.nearest import PointIndex

_SHARPNESSES = (0.03, 0.15, 0.6, 3.0, 15.0, 75.0)  # gamma times the coordinates' total variance
_ALPHAS = (1e-7, 1e-5, 1e-3, 1e-2, 1e-1, 0.5, 3.0, 100.0)
_FIRST_TRIED = 2
_FEW_CENTRES = 64
_WORTH_ALL_CENTRES = 0.4  # the share of the energy that a few centres leave
_PIVOT_FLOOR = 1e-10
_LEAST_RIDGE = 1e-15  # of the trace: rounding


class _Regression(Decoder):
    def _set_shares(self, features: np.ndarray) -> None:
        """Features are scaled so that their own transpose gives the coefficients."""
        n = len(features)
        self._means = np.append(features.mean(axis=0), 1 - 1 / n)
        self.shares_ = np.empty((len(self._means), n), order="F")
        np.subtract(features, self._means[:-1], out=self.shares_[:-1].T)
        self.shares_[-1] = 1 / n


class LinearDecoder(_Regression):
    """The mean snapshot plus a least-squares linear function of the coordinates.

    Examples:
        >>> model = dr.Isomap(3, decoder=dr.LinearDecoder()).fit(dr.transient_wake(100))
        >>> model.decode([[0.0, 0.0, 0.0]]).shape
        (1, 2, 30, 71)
    """

    name = "linear"

    def fit(self, z: np.ndarray, device: Device) -> Self:
        self._centre = z.mean(axis=0)
        orthonormal, triangle = np.linalg.qr(z - self._centre)
        self._whitening = np.linalg.pinv(triangle)
        self._set_shares(orthonormal)
        return self

    def mixture(self, z: np.ndarray, selves: np.ndarray | None = None) -> Mixture:
        return Mixture(np.column_stack([(z - self._centre) @ self._whitening, np.ones(len(z))]))


class KernelRidgeDecoder(_Regression):
    """Gaussian kernel ridge regression of the snapshots, less their mean, on the coordinates.

    Args:
        gamma: The kernel is `exp(-gamma * squared distance)` between coordinates.
        alpha: The ridge. Each of the two that is None is chosen on held-out blocks of time.
        n_centers: The kernel is centred on at most this many snapshots (Nyström).
        max_gain: As for `NeighborDecoder`, but set by validation whenever gamma or alpha is.

    References:
        Bakır, Weston and Schölkopf, Learning to find pre-images, NIPS 16, 2003.

    Examples:
        >>> model = dr.Isomap(3, decoder=dr.KernelRidgeDecoder()).fit(dr.transient_wake(100))
        >>> model.decode([[0.0, 0.0, 0.0]]).shape
        (1, 2, 30, 71)
    """

    name = "ridge"

    def __init__(
        self,
        gamma: float | None = None,
        alpha: float | None = None,
        n_centers: int = 256,
        max_gain: float | None = None,
    ) -> None:
        self.gamma = gamma
        self.alpha = alpha
        self.n_centers = n_centers
        self.max_gain = max_gain

    @property
    def is_settled(self) -> bool:
        return self.gamma is not None and self.alpha is not None

    def check(self) -> None:
        super().check()
        whole_number("n_centers", self.n_centers)
        for name, value in (("gamma", self.gamma), ("alpha", self.alpha)):
            if value is not None:
                positive_number(f"The decoder's {name}", value)

    def fit(self, z: np.ndarray, device: Device) -> Self:
        assert self.gamma is not None and self.alpha is not None, "validate() settles them"
        n_bytes = 24 * len(z) * min(len(z), self.n_centers)
        device.require(n_bytes, "The kernel ridge decoder", "lower its n_centers")
        self._centres, transform = _kernel_basis(z, self.gamma, self.n_centers)
        features = _kernel(z, self._centres, self.gamma) @ transform
        normal = features.T @ features
        normal[np.diag_indices_from(normal)] += max(self.alpha, _LEAST_RIDGE * normal.trace())
        axes = _inverse_triangle(np.linalg.cholesky(normal).T)
        self._transform, self.needs_float64 = transform @ axes, self.alpha < 1e-3
        self._set_shares(features @ axes)
        self._z, self._device = z, device
        return self

    def mixture(self, z: np.ndarray, selves: np.ndarray | None = None) -> Mixture:
        mixture = self._regression(z, selves)
        assert mixture.features is not None
        if not len(wild := base.beyond(self.max_gain, mixture.features[:, :-1])):
            return mixture
        index = PointIndex(self._z, self._device)
        k = min(base.FALLBACK_NEIGHBOURS, len(self._z) - 1)
        nearest = nearest_others(index, z[wild], k, None if selves is None else selves[wild])
        return base.with_means(mixture, wild, nearest)

    def _regression(self, z: np.ndarray, selves: np.ndarray | None) -> Mixture:
        assert self.gamma is not None and self.shares_ is not None
        if selves is None:
            features = _kernel(z, self._centres, self.gamma) @ self._transform
            return Mixture(np.column_stack([features, np.ones(len(z))]))
        shares = self.shares_.T[selves]
        features = shares + self._means
        # Taking out a snapshot's own share and rescaling the rest is the fit without it.
        own = np.einsum("ij,ij->i", features, shares)[:, None]
        features /= 1 - own
        return Mixture(features, selves[:, None], -own / (1 - own))

    def validate(self, trial: Validation) -> tuple[float, Decoder]:
        """Search with a few centres. More change the choice only where those explain much."""
        variance = trial.z.var(axis=0).sum() or 1
        gammas = [self.gamma] if self.gamma else [value / variance for value in _SHARPNESSES]
        few = min(_FEW_CENTRES, self.n_centers)
        error, place, alpha = self._descend(trial, gammas, min(_FIRST_TRIED, len(gammas) - 1), few)
        if few < min(self.n_centers, len(trial.z)) and error < _WORTH_ALL_CENTRES * trial.energy:
            error, place, alpha = self._descend(trial, gammas, place, self.n_centers)
        return error, KernelRidgeDecoder(float(gammas[place]), alpha, self.n_centers, self.max_gain)

    def _descend(
        self, trial: Validation, gammas: list[float], start: int, n_centres: int
    ) -> tuple[float, int, float]:
        """Step along `gammas` while the error falls. Gives it, the place reached, and alpha."""
        alphas = np.array([self.alpha] if self.alpha else _ALPHAS)

        def attempt(place: int) -> tuple[float, int, float]:
            errors = _errors(trial, gammas[place], alphas, n_centres)
            return errors.min(), place, float(alphas[errors.argmin()])

        best = attempt(start)
        for step in (-1, 1):
            while 0 <= best[1] + step < len(gammas) and (found := attempt(best[1] + step)) < best:
                best = found
            if best[1] != start:
                break
        return best


def _errors(trial: Validation, gamma: float, alphas: np.ndarray, n_centres: int) -> np.ndarray:
    centres, transform = _kernel_basis(trial.z, gamma, n_centres)
    z, folds = trial.regression_cases
    all_features, errors = _kernel(z, centres, gamma) @ transform, np.zeros(len(alphas))
    for train, known, test, wanted in folds:
        features = all_features[train]
        energies, axes = np.linalg.eigh(features.T @ features)
        loadings, tested = axes.T @ (features.T @ known), all_features[test] @ axes
        # The squared error is a quadratic in each axis's gain, so every alpha comes cheap.
        gains = 1 / (np.maximum(energies, 0) + alphas[:, None])
        linear = ((tested.T @ wanted) * loadings).sum(axis=1)
        quadratic = (tested.T @ tested) * (loadings @ loadings.T)
        errors += (wanted**2).sum() - 2 * gains @ linear + ((gains @ quadratic) * gains).sum(1)
    return errors


def _kernel(z: np.ndarray, centres: np.ndarray, gamma: float) -> np.ndarray:
    exponents = cdist(z, centres, "sqeuclidean")
    exponents *= -gamma
    return np.exp(np.maximum(exponents, -80, out=exponents), out=exponents)  # no slow denormals


def _kernel_basis(z: np.ndarray, gamma: float, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Centres, and the map from the kernel at them to features whose products are the kernel."""
    drawn = z[np.sort(np.random.default_rng(0).permutation(len(z))[:count])]
    factor, order, rank, _ = scipy.linalg.lapack.dpstrf(_kernel(drawn, drawn, gamma), _PIVOT_FLOOR)
    return drawn[order[:rank] - 1], _inverse_triangle(factor[:rank, :rank])


def _inverse_triangle(upper: np.ndarray) -> np.ndarray:
    return np.triu(scipy.linalg.lapack.dtrtri(upper)[0])
