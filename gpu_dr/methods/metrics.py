"""How well a reduction did."""

from typing import Any

import numpy as np

from gpu_dr.backend.arrays import Array, array_module, beside, to_host
from gpu_dr.backend.device import Device, select_device
from gpu_dr.backend.passes import Part, frame_parts, map_reduce
from gpu_dr.backend.threads import map_parallel, spans
from gpu_dr.errors import InputError, warn
from gpu_dr.io.source import ComputedSource
from gpu_dr.io.stack import Stack, as_stack
from gpu_dr.ops.principal import SecondMoments
from gpu_dr.ops.snapshots import Snapshots
from gpu_dr.ops.staging import block_bytes

_MOST_ENTRIES = 4e8  # of the geodesic matrix, before its rows are sampled
_CACHE_ENTRIES = 2**16


def reconstruction_error(
    x: Any,
    x_hat: Any,
    norm: str = "frobenius",
    *,
    mean: Any = None,
    device: str = "auto",
    memory_limit: float | None = None,
) -> float:
    """`|x - x_hat| / |x|`, over the values that neither has as NaN.

    Args:
        x: The true snapshots.
        x_hat: Their reconstruction.
        norm: "frobenius", or "spectral" for the largest singular value.
        mean: A snapshot to take from `x` in the denominator, so that returning it scores 1.
    """
    if norm not in ("frobenius", "spectral"):
        raise InputError(f'norm must be "frobenius" or "spectral", not {norm!r}.')
    pair = _Pair(as_stack(x), as_stack(x_hat), mean)
    measure = _frobenius_norms if norm == "frobenius" else _spectral_norms
    error, size = measure(pair, select_device(device, memory_limit))
    if not np.isfinite(error + size) or size == 0:
        raise InputError("A relative error needs finite snapshots that are not all 0.")
    return float(error / size)


class _Pair:
    """Reads the truth and the estimate side by side, and gives the two matrices to measure."""

    def __init__(self, truth: Stack, estimate: Stack, mean: Any) -> None:
        if truth.shape != estimate.shape:
            raise InputError(f"x has shape {truth.shape}, but x_hat has shape {estimate.shape}.")
        self.truth, self.estimate = truth, estimate
        self.mean = np.zeros(1) if mean is None else to_host(mean).reshape(-1)

    def read(self, frames: slice | np.ndarray, points: slice = slice(None)) -> Array:
        truth = self.truth.read(frames, points)
        return array_module(truth).stack([truth, beside(truth, self.estimate.read(frames, points))])

    def terms(self, both: Array) -> Array:
        xp, truth = array_module(both), both[0].astype(np.float64)
        terms = xp.stack([truth - both[1], truth - beside(both, self.mean)])
        return xp.where(xp.isnan(terms).any(axis=0), 0, terms)

    def sums_of_squares(self, both: Array, _: Part) -> np.ndarray:
        rows = spans(both.shape[1], 4 * _CACHE_ENTRIES // both.shape[2])
        return to_host(sum((self.terms(both[:, band]) ** 2).sum(axis=(1, 2)) for band in rows))


def _frobenius_norms(pair: _Pair, device: Device) -> np.ndarray:
    n, p, total = len(pair.truth), pair.truth.n_points, np.zeros(2)
    parts = frame_parts(n, p, min(block_bytes(device), 2**27) // (32 * max(p, 1)))
    map_reduce(
        "error", pair.sums_of_squares, pair.read, parts, device, lambda _, s: total.__iadd__(s)
    )
    return np.sqrt(total)


def _spectral_norms(pair: _Pair, device: Device) -> list[float]:
    def largest(which: int) -> float:
        source = ComputedSource(
            lambda frames: pair.terms(pair.read(frames))[which], pair.truth.shape, np.float64
        )
        data = Snapshots(Stack(source), device, shared=True)
        return float(np.sqrt(SecondMoments(data, centre=False).eigenpairs(1).values.sum()))

    return [largest(0), largest(1)]


def residual_variance(geodesics: Any, z: Any, *, memory_limit: float | None = None) -> float:
    """`1 - r²` between geodesic distances and distances in the coordinates `z`, over all pairs.

    Beyond 20,000 snapshots it is estimated from a sample of the rows, with a warning.
    """
    z = to_host(z).astype(np.float64)
    return float(residual_variances(geodesics, [z], memory_limit)[0])


def residual_variances(
    geodesics: Any, embeddings: list[np.ndarray], memory_limit: float | None = None
) -> np.ndarray:
    """The same for several embeddings, finding each geodesic only once."""
    n = len(geodesics)
    for z in embeddings:
        if z.ndim != 2 or np.shape(geodesics) != (len(z), len(z)):
            raise InputError(
                f"Geodesics of shape {np.shape(geodesics)} need coordinates of shape ({n}, k), "
                f"not {z.shape}."
            )
    rows = np.arange(n)
    if n * n > _MOST_ENTRIES:
        rows = np.sort(
            np.random.default_rng(0).choice(n, max(100, int(_MOST_ENTRIES / 4 / n)), False)
        )
        warn(f"The residual variance is an estimate from {len(rows):,} of {n:,} rows.")
    centred = [z - z.mean(axis=0) for z in embeddings]
    # With these factors one product gives the squared distances.
    left = [np.column_stack([-2 * z, (z * z).sum(axis=1), np.ones(n)]) for z in centred]
    right = [np.vstack([z.T, np.ones(n), (z * z).sum(axis=1)]) for z in centred]
    sums = np.zeros((len(embeddings), 5))
    for span in spans(len(rows), select_device("cpu", memory_limit).memory_limit // (32 * n)):
        block, chosen = to_host(geodesics[rows[span]]), rows[span]

        def add(band: slice, block: np.ndarray = block, chosen: np.ndarray = chosen) -> np.ndarray:
            g = block[band].astype(np.float64).ravel()
            own, result = (g.sum(), g @ g), []
            for a, b in zip(left, right, strict=True):
                d = np.sqrt(np.abs(a[chosen[band]] @ b)).ravel()
                result.append((*own, d.sum(), d @ d, g @ d))
            return np.array(result)

        sums += sum(map_parallel(add, spans(len(block), _CACHE_ENTRIES // n)))
    g, gg, d, dd, gd = sums.T / (len(rows) * (n - 1))  # the diagonal adds only zeros
    if not np.isfinite(sums).all():
        raise InputError("The geodesics or coordinates hold NaN or infinity. Is the graph whole?")
    variances = (gg - g * g) * (dd - d * d)
    return 1 - np.divide((gd - g * d) ** 2, variances, np.zeros_like(g), where=variances > 0)
