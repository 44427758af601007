"""How well a reduction did."""

from functools import partial
from typing import Any

import numpy as np

from gpu_dr.backend import tuning
from gpu_dr.backend.arrays import Array, array_module, to_device_of, to_host, working_dtype
from gpu_dr.backend.device import Device, select_device
from gpu_dr.backend.threads import spans
from gpu_dr.data.passes import Part, frame_parts, map_reduce
from gpu_dr.data.planner import block_bytes
from gpu_dr.data.source import ComputedSource
from gpu_dr.data.stack import Stack
from gpu_dr.errors import InputError, warn
from gpu_dr.io.arrays import as_stack
from gpu_dr.ops.eigen.principal import SecondMoments
from gpu_dr.ops.paths.lengths import Geodesics
from gpu_dr.ops.snapshots.space import flat_weights
from gpu_dr.ops.snapshots.view import Snapshots

_MOST_ENTRIES = 4e8  # of the geodesic matrix, before its rows are sampled
_GEODESIC_BYTES = 2**29
_BYTES_A_VALUE = 96  # of one snapshot while its error is measured


def reconstruction_error(
    x: Any,
    x_hat: Any,
    norm: str = "frobenius",
    *,
    mean: Any = None,
    weights: Any = "grid",
    device: str = "auto",
    memory_limit: float | None = None,
) -> float:
    """`|x - x_hat| / |x|`, over the values that neither has as NaN.

    Args:
        x: The true snapshots.
        x_hat: Their reconstruction.
        norm: "frobenius", or "spectral" for the largest singular value.
        mean: A snapshot to take from `x` in the denominator, so that returning it scores 1.
        weights: As for `POD`, and so are `device` and `memory_limit`.

    Returns:
        The relative error.

    Raises:
        InputError: If the shapes differ.

    Examples:
        >>> x = np.ones((4, 10))
        >>> round(dr.reconstruction_error(x, 0.9 * x), 6)
        0.1
    """
    if norm not in ("frobenius", "spectral"):
        raise InputError(f'norm must be "frobenius" or "spectral", not {norm!r}.')
    pair = _Pair(as_stack(x), as_stack(x_hat), mean, weights)
    measure = _frobenius_norms if norm == "frobenius" else _spectral_norms
    error, size = measure(pair, select_device(device, memory_limit))
    if not np.isfinite(error + size) or size == 0:
        raise InputError("A relative error needs finite snapshots that are not all 0.")
    return float(error / size)


class _Pair:
    """Reads the truth and the estimate side by side, and gives the two matrices to measure."""

    def __init__(self, truth: Stack, estimate: Stack, mean: Any, weights: Any) -> None:
        if truth.shape != estimate.shape:
            raise InputError(f"x has shape {truth.shape}, but x_hat has shape {estimate.shape}.")
        self.truth, self.estimate = truth, estimate
        self.mean = np.zeros(1) if mean is None else to_host(mean).reshape(-1)
        weights = flat_weights(weights, truth if truth.x is not None else estimate)
        self.roots = None if weights is None else np.sqrt(weights)
        # The pass goes to the workers that read the truth, if they can make the estimate too.
        made, cluster = estimate.source, truth.cluster
        travels = cluster and not made.in_memory and cluster.each_can_hold(made.bytes_to_travel)
        self.cluster = cluster if travels else None

    def lazy(self) -> None:
        """Its blocks are no Dask array."""

    def read(self, frames: slice | np.ndarray, points: slice = slice(None)) -> Array:
        truth = self.truth.read(frames, points)
        return array_module(truth).stack(
            [truth, to_device_of(truth, self.estimate.read(frames, points))]
        )

    def terms(self, both: Array) -> Array:
        xp, truth = array_module(both), both[0].astype(np.float64)
        terms = xp.stack([truth - both[1], truth - to_device_of(both, self.mean)])
        if self.roots is not None:
            terms *= to_device_of(both, self.roots)
        return xp.where(xp.isnan(terms).any(axis=0), 0, terms)

    def sums_of_squares(self, both: Array, _: Part) -> np.ndarray:
        rows = spans(both.shape[1], 4 * tuning.ON_CPU.elementwise_entries // both.shape[2])
        return to_host(sum((self.terms(both[:, band]) ** 2).sum(axis=(1, 2)) for band in rows))


def _frobenius_norms(pair: _Pair, device: Device) -> np.ndarray:
    n, p, total = len(pair.truth), pair.truth.n_points, np.zeros(2)
    if device.is_gpu:
        device.require(_BYTES_A_VALUE * p, "The error of one snapshot", 'use device="cpu"')
    step = min(block_bytes(device), 2**27) // (32 * max(p, 1))
    parts = frame_parts(n, p, min(step, -(-n // pair.cluster.threads)) if pair.cluster else step)

    def add(_: Part, sums: np.ndarray) -> None:
        total[:] += sums

    map_reduce("error", pair.sums_of_squares, pair, parts, device, add)
    return np.sqrt(total)


def _spectral_norms(pair: _Pair, device: Device) -> list[float]:
    def largest(which: int) -> float:
        source = ComputedSource(
            lambda frames: pair.terms(pair.read(frames))[which], pair.truth.shape, np.float64
        )
        data = Snapshots(Stack(source), device, shared=True)
        return float(np.sqrt(SecondMoments(data, centre=False).eigenpairs(1).values.sum()))

    return [largest(0), largest(1)]


def residual_variance(
    geodesics: Any, z: Any, *, device: str = "auto", memory_limit: float | None = None
) -> float:
    """`1 - r²` between geodesic distances and distances in the coordinates `z`, over all pairs.

    Beyond 20,000 snapshots it is estimated from a sample of the rows, with a warning.

    Args:
        geodesics: `(n, n)`, such as `Isomap.geodesics_`.
        z: `(n, n_components)`.
        device: "auto", "cpu" or "cuda".
        memory_limit: The budget in bytes. By default 80% of the free memory.

    Returns:
        From 0, where the coordinates keep all distances, to 1.

    Raises:
        InputError: If the shapes do not fit.

    References:
        Tenenbaum, de Silva and Langford, Science 290, 2000.

    Examples:
        >>> z = np.arange(5.0)[:, None]
        >>> round(dr.residual_variance(abs(z - z.T), z), 6)
        0.0
    """
    z = to_host(z).astype(np.float64)
    if z.ndim == 2 and len(z) > len(geodesics):  # lost snapshots have no geodesics
        z = z[~np.isnan(z).all(axis=1)]
    return float(residual_variances(geodesics, [z], select_device(device, memory_limit))[0])


def residual_variances(geodesics: Any, embeddings: list[np.ndarray], device: Device) -> np.ndarray:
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
    geodesics = geodesics if hasattr(geodesics, "dtype") else np.asarray(geodesics)
    pairs = _PairSums(embeddings, to_host(geodesics[:1])[0], len(rows) == n, device)
    sums = np.zeros((len(embeddings), 6))
    entries = min(device.sizes.elementwise_entries, block_bytes(device) // 32)
    for span in spans(len(rows), min(device.spare // 4, _GEODESIC_BYTES) // (8 * n)):
        if isinstance(geodesics, Geodesics):
            block = device.put(geodesics.on_device(rows[span]))
        else:
            block = device.put(geodesics[span if len(rows) == n else rows[span]])
        add = partial(pairs.over, block, rows[span])
        sums += sum(device.map(add, spans(len(block), entries // n)))
    if not np.isfinite(sums).all():
        raise InputError("The geodesics or coordinates hold NaN or infinity. Is the graph whole?")
    _, g, gg, d, dd, gd = sums.T / np.maximum(sums[:, 0], 1)
    variances = (gg - g * g) * (dd - d * d)
    squared = np.divide((gd - g * d) ** 2, variances, np.zeros_like(g), where=variances > 0)
    return np.maximum(1 - squared, 0)


class _PairSums:
    """The sums over pairs that a correlation needs, in the precision of the geodesics."""

    def __init__(
        self, embeddings: list[np.ndarray], first_row: np.ndarray, all_rows: bool, device: Device
    ) -> None:
        self.dtype, self.all_rows = working_dtype(first_row.dtype), all_rows
        # Neither a shift nor a scale changes a correlation, and these keep the sums small.
        self.typical = float(first_row.mean(dtype=np.float64)) or 1.0
        self.factors = []
        for z in embeddings:
            z = z - z.mean(axis=0)
            z /= np.abs(z).max() or 1
            norms, ones = (z * z).sum(axis=1), np.ones(len(z))
            # One product of these two gives the squared distances.
            left, right = np.column_stack([-2 * z, norms, ones]), np.vstack([z.T, ones, norms])
            self.factors.append([device.put(f.astype(self.dtype, "C")) for f in (left, right)])

    def over(self, block: Array, rows: np.ndarray, band: slice) -> np.ndarray:
        xp, rows = array_module(block), rows[band]
        if self.all_rows:  # each pair once
            start, ignored = int(rows[0]), xp.tri(len(rows), dtype=bool).nonzero()
        else:
            start, ignored = 0, (np.arange(len(rows)), rows)
        g = (block[band, start:] / self.typical - 1).astype(self.dtype, copy=False)
        places = to_device_of(g, ignored[0] * g.shape[1] + ignored[1])
        g, d, rows = g.ravel(), xp.empty(g.shape, g.dtype), to_device_of(g, rows)
        g[places] = 0
        ones, flat, sums = xp.ones(len(g), g.dtype), d.ravel(), []
        for left, right in self.factors:
            xp.matmul(left[rows], right[:, start:], out=d)
            xp.sqrt(xp.abs(d, out=d), out=d)
            flat[places] = 0
            sums += [flat @ ones, flat @ flat, flat @ g]
        own = [len(g) - len(places), float(g @ ones), float(g @ g)]
        found = to_host(xp.stack(sums)).reshape(-1, 3)
        return np.column_stack([np.tile(own, (len(found), 1)), found])
