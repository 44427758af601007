"""Joining the principal components of two runs of snapshots, without the snapshots."""

import numpy as np

from gpu_dr.ops.spectral.principal import PrincipalComponents, row_products


def joined_components(
    first: PrincipalComponents,
    second: PrincipalComponents,
    k: int,
    centred: bool,
    weights: np.ndarray | None,
) -> PrincipalComponents:
    """At most k components of both runs, as their own components give them back."""
    m, n = first.temporal.shape[1], second.temporal.shape[1]
    step = second.mean - first.mean
    rows = np.vstack([first.modes, second.modes, step * centred], dtype=second.modes.dtype)
    shares = np.zeros((m + n, len(rows)))
    shares[:m, : len(first.modes)] = first.temporal.T * first.singular_values
    shares[m:, len(first.modes) : -1] = second.temporal.T * second.singular_values
    products = row_products(rows, weights)
    length = np.sqrt(products[-1, -1]) or 1.0  # a unit row, so that its size costs no digits
    rows[-1] /= length
    products[-1] /= length
    products[:, -1] /= length
    shares[:, -1] = length * np.repeat([-n / (m + n), m / (m + n)], [m, n])

    values, axes = np.linalg.eigh(products)
    temporal, singular, _ = np.linalg.svd(shares @ axes * np.sqrt(values.clip(0)), False)
    floor = singular[0] * max(30 * np.finfo(rows.dtype).eps, 1e-7)
    k = min(k, int((singular > floor).sum()))
    modes = (temporal[:, :k].T @ shares / singular[:k, None]).astype(rows.dtype) @ rows
    between = length**2 * products[-1, -1] * m * n / (m + n)
    return PrincipalComponents(
        singular[:k],
        temporal[:, :k].T,
        modes,
        first.mean + step * n / (m + n),
        first.energy + second.energy + between,
        singular[k] ** 2 if k < len(singular) else -np.inf,
    )
