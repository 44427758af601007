"""Decoders that regress the snapshots on functions of the coordinates."""

from typing import Self

import numpy as np
import scipy.linalg
from scipy.spatial.distance import cdist

from gpu_dr.backend.device import Device
from gpu_dr.backend.threads import map_parallel
from gpu_dr.methods import checks
from gpu_dr.methods.decoders.base import Decoder, Fold, Mixture

_SHARPNESSES = (0.03, 0.15, 0.6, 3.0, 15.0, 75.0)  # gamma times the coordinates' total variance
_ALPHAS = (1e-7, 1e-5, 1e-3, 1e-2, 1e-1, 0.5, 3.0, 100.0)
_MOST_VALIDATED = 4096
_PIVOT_FLOOR = 1e-10


class _Regression(Decoder):
    def _set_shares(self, features: np.ndarray) -> None:
        """Features are scaled so that their own transpose gives the coefficients."""
        n = len(features)
        self.shares_ = np.vstack([(features - features.mean(axis=0)).T, np.full(n, 1 / n)])


class LinearDecoder(_Regression):
    """The mean snapshot plus a least-squares linear function of the coordinates."""

    name = "linear"

    def check(self) -> None:
        """It has no settings."""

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
    """

    name = "ridge"

    def __init__(
        self, gamma: float | None = None, alpha: float | None = None, n_centers: int = 256
    ) -> None:
        self.gamma = gamma
        self.alpha = alpha
        self.n_centers = n_centers

    @property
    def is_settled(self) -> bool:
        return self.gamma is not None and self.alpha is not None

    def check(self) -> None:
        checks.whole_number("n_centers", self.n_centers)
        for name, value in (("gamma", self.gamma), ("alpha", self.alpha)):
            if value is not None:
                checks.positive_number(f"The decoder's {name}", value)

    def fit(self, z: np.ndarray, device: Device) -> Self:
        assert self.gamma is not None and self.alpha is not None, "validate() settles them"
        n_bytes = 24 * len(z) * min(len(z), self.n_centers)
        device.require(n_bytes, "The kernel ridge decoder", "lower its n_centers")
        self._centres, transform = _kernel_basis(z, self.gamma, self.n_centers)
        features = _kernel(z, self._centres, self.gamma) @ transform
        energies, axes = np.linalg.eigh(features.T @ features)
        axes /= np.sqrt(np.maximum(energies, 0) + self.alpha)
        self._transform, self.needs_float64 = transform @ axes, self.alpha < 1e-3
        self._set_shares(features @ axes)
        return self

    def mixture(self, z: np.ndarray, selves: np.ndarray | None = None) -> Mixture:
        assert self.gamma is not None and self.shares_ is not None
        features = _kernel(z, self._centres, self.gamma) @ self._transform
        features = np.column_stack([features, np.ones(len(z))])
        if selves is None:
            return Mixture(features)
        # Taking out a snapshot's own share and rescaling the rest is the fit without it.
        own = np.einsum("ij,ji->i", features, self.shares_[:, selves])[:, None]
        return Mixture(features / (1 - own), selves[:, None], -own / (1 - own))

    def validate(
        self, z: np.ndarray, targets: np.ndarray, folds: list[Fold], device: Device
    ) -> tuple[float, Decoder]:
        variance = z.var(axis=0).sum()
        gammas = [self.gamma] if self.gamma else [value / variance for value in _SHARPNESSES]
        alphas = [self.alpha] if self.alpha else _ALPHAS
        best: tuple[float, float, float] = (np.inf, gammas[0], alphas[-1])
        for pair in (gammas[i : i + 2] for i in range(0, len(gammas), 2)):
            errors = map_parallel(lambda g: self._errors(z, targets, folds, g, alphas), pair)
            for gamma, row in zip(pair, errors, strict=True):
                best = min(best, *((error, gamma, a) for error, a in zip(row, alphas, strict=True)))
            if min(errors[-1]) > best[0]:  # past the best width
                break
        return best[0], KernelRidgeDecoder(float(best[1]), best[2], self.n_centers)

    def _errors(
        self,
        z: np.ndarray,
        targets: np.ndarray,
        folds: list[Fold],
        gamma: float,
        alphas: list[float] | tuple[float, ...],
    ) -> np.ndarray:
        centres, transform = _kernel_basis(z, gamma, self.n_centers)
        errors = np.zeros(len(alphas))
        for fold in folds:
            train = fold.train
            if len(train) > _MOST_VALIDATED:
                train = np.random.default_rng(0).choice(train, _MOST_VALIDATED, replace=False)
            features, tested = (
                _kernel(z[r], centres, gamma) @ transform for r in (train, fold.test)
            )
            mean = targets[train].mean(axis=0)
            energies, axes = np.linalg.eigh(features.T @ features)
            loadings = axes.T @ (features.T @ (targets[train] - mean))
            tested, wanted = tested @ axes, targets[fold.test] - mean
            # The squared error is a quadratic in each axis's gain, so every alpha comes cheap.
            gains = 1 / (np.maximum(energies, 0) + np.array(alphas)[:, None])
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
    return drawn[order[:rank] - 1], scipy.linalg.solve_triangular(
        factor[:rank, :rank], np.eye(rank)
    )
