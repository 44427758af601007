"""The mean flow, its stresses, and averages over phases and runs, all over the valid samples."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations_with_replacement, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from gpu_dr.backend.arrays import Array, array_module, to_device_of, to_host, working_dtype
from gpu_dr.backend.device import Device, select_device
from gpu_dr.backend.threads import spans
from gpu_dr.data.grid import is_monotonic
from gpu_dr.data.metadata import Metadata, component_names
from gpu_dr.data.passes import Part, map_reduce
from gpu_dr.data.planner import block_bytes
from gpu_dr.data.source import ArraySource, Source, WrappingSource
from gpu_dr.data.stack import Stack
from gpu_dr.errors import InputError, warn, whole_number
from gpu_dr.flow.validation import measured
from gpu_dr.io.arrays import as_stack
from gpu_dr.io.formats import suffix_of
from gpu_dr.ops.snapshots.space import scattered_frames
from gpu_dr.ops.snapshots.view import check_not_empty

_FEWEST_BATCHES = 20
_LONGEST_SUM = 64  # snapshots that are added in the working precision
_BYTES_A_SUM = 64  # in float64: of a block, of a batch, and the totals of the batches


@dataclass(frozen=True, eq=False)
class Statistics:
    """What `statistics` found at each node. Where no sample is valid, it is NaN.

    Attributes:
        mean: In the shape of a snapshot, `(c, ...)` for a vector field.
        rms: The root mean square of the fluctuation, likewise.
        stresses: The mean products of the fluctuations, `(c, c, ...)`, divided by the valid count.
        tke: The turbulent kinetic energy: half their trace.
        valid: How many samples are valid. A vector that lacks a component is not.
        standard_error: Of the mean, with correlation in time allowed for.
        stress_error: The same for `stresses`.
        n_outliers: How many vectors were left out as spurious.
        metadata: The grid and the units.

    Examples:
        >>> found = dr.statistics(dr.transient_wake(200))
        >>> found.stresses.shape, int(found.valid.min())
        ((2, 2, 30, 71), 200)
        >>> found.export("statistics.vtkhdf")
    """

    mean: np.ndarray
    rms: np.ndarray
    stresses: np.ndarray
    tke: np.ndarray
    valid: np.ndarray
    standard_error: np.ndarray
    stress_error: np.ndarray
    n_outliers: int
    metadata: Metadata
    files: Sequence[Path] = ()

    def quantities(self) -> dict[str, np.ndarray]:
        """Each by itself, with a value a node: "mean u", "rms u", "u'v'", "tke" and so on."""
        names = component_names(self.metadata, self.mean.shape)
        found: dict[str, np.ndarray] = {}
        for title, values in (
            ("mean", self.mean),
            ("rms", self.rms),
            ("error", self.standard_error),
        ):
            planes = values.reshape(-1, *self.tke.shape)
            found |= {f"{title} {name}": plane for name, plane in zip(names, planes, strict=True)}
        for i, j in combinations_with_replacement(range(len(names)), 2):
            found[f"{names[i]}'{names[j]}'"] = self.stresses[i, j]
        return found | {"tke": self.tke, "valid": self.valid}

    def export(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write all of it, with the grid, as .h5, .mat, Tecplot .dat or ParaView .vtkhdf.

        Args:
            path: The file, whose suffix names the format.
            overwrite: Whether to replace an earlier file. An input is never replaced.
        """
        from gpu_dr.io.writers.export import export_results

        metadata, named = self.metadata, self.quantities()
        fields = {name: getattr(self, name)[None] for name in ("mean", "rms", "standard_error")}
        series = {
            name: getattr(self, name) for name in ("stresses", "stress_error", "tke", "valid")
        }
        if suffix_of(path) in (".dat", ".vtkhdf") and metadata.kind != "rows":  # a value a node
            planes, series = np.array(list(named.values()), self.mean.dtype), {}
            metadata = replace(metadata, kind="scalars", components=None, units=None)
            fields = {name: plane[None] for name, plane in zip(named, planes, strict=True)}
            if suffix_of(path) == ".dat":
                metadata = replace(metadata, kind="fields", components=tuple(named))
                fields = {"statistics": planes[None]}
        export_results(
            path, metadata, fields=fields, series=series, overwrite=overwrite, inputs=self.files
        )


def statistics(
    stack: Any, *, outliers: str = "auto", device: str = "auto", memory_limit: float | None = None
) -> Statistics:
    """The mean, the Reynolds stresses and their standard errors, over the valid samples.

    The sums take one pass. The errors come from the scatter of 20 or more batches of time (batch
    means: Schmeiser, Operations Research 30, 1982), so each batch should span several integral
    times. Runs are pooled about one mean; see `fluctuations`.

    Args:
        stack: The snapshots: an array or a `Stack`, with NaN for invalid values.
        outliers: "auto" leaves out what `POD` would find spurious; "keep" takes the data as it is.
        device: "auto", "cpu" or "cuda".
        memory_limit: The budget in bytes. By default 80% of the free memory.

    Returns:
        The `Statistics`, on the host.

    Raises:
        InputError: If there are no snapshots.

    Examples:
        >>> found = dr.statistics(dr.transient_wake(200, noise=0, turbulence=0))
        >>> round(float(found.mean[0, 0, 0]), 1)  # the free stream falls from 12 to 8 m/s
        10.0
    """
    stack, chosen = as_stack(stack), select_device(device, memory_limit)
    check_not_empty(stack)
    return statistics_of(*measured(stack, outliers, chosen), chosen)


def statistics_of(stack: Stack, n_outliers: int, device: Device) -> Statistics:
    """Of snapshots in which spurious values are NaN already."""
    n, c = len(stack), len(stack.components)
    n_batches = min(n, max(_FEWEST_BATCHES, round(n ** (1 / 3))))
    pairs: list[tuple[int, ...]] = list(combinations_with_replacement(range(c), 2))
    first, second = np.transpose(pairs)
    sums = _Sums(stack, device, np.arange(n) * n_batches // n, pairs)
    total = np.zeros((1 + c + len(pairs), stack.n_points // c))
    # Of each batch's count m and totals t, the sums of t, m t and t², and then of m².
    scatter, counts_squared = np.zeros((3, *total[1:].shape)), np.zeros(total.shape[1])

    def add(_: int, batch: np.ndarray) -> None:
        total[:] += batch
        count, totals = batch[0], batch[1:]
        # About the mean so far: a batch's own would hide the slow part of the scatter.
        mean = total[1 : 1 + c] / np.maximum(total[0], 1)
        totals[c:] -= mean[first] * (totals[second] - count * mean[second])
        totals[c:] -= mean[second] * totals[first]
        scatter[:] += totals, count * totals, totals**2
        counts_squared[:] += count**2

    sums.each_group("statistics", add)
    with np.errstate(all="ignore"):
        count = total[0]
        shift = total[1 : 1 + c] / count
        products = total[1 + c :] / count - shift[first] * shift[second]
        level = scatter[0] / count
        squares = (scatter[2] - 2 * level * scatter[1] + level**2 * counts_squared).clip(0)
        errors = np.sqrt(
            squares / np.where(count**2 > counts_squared, count**2 - counts_squared, np.nan)
        )
    shape, dtype = stack.shape[1:], working_dtype(stack.dtype)
    nodes = shape[1:] if stack.kind in ("fields", "pairs") else shape

    def symmetric(rows: np.ndarray) -> np.ndarray:
        full = np.empty((c, c, rows.shape[1]), dtype)
        full[first, second] = full[second, first] = rows
        return full.reshape(c, c, *nodes)

    variances = products[first == second].clip(0)
    return Statistics(
        mean=(sums.origin + shift).astype(dtype).reshape(shape),
        rms=np.sqrt(variances).astype(dtype).reshape(shape),
        stresses=symmetric(products),
        tke=(variances.sum(axis=0) / 2).astype(dtype).reshape(nodes),
        valid=count.astype(np.int64).reshape(nodes),
        standard_error=errors[:c].astype(dtype).reshape(shape),
        stress_error=symmetric(errors[c:]),
        n_outliers=n_outliers,
        metadata=stack.metadata.timeless(),
        files=stack.source.files(),
    )


def phase_average(
    stack: Any,
    phase: Any,
    n_bins: int = 12,
    *,
    outliers: str = "auto",
    device: str = "auto",
    memory_limit: float | None = None,
) -> Stack:
    """The mean of the valid samples in each bin of a cycle (Hussain and Reynolds, JFM 41, 1970).

    Args:
        stack: The snapshots: an array or a `Stack`.
        phase: In radians, one for each snapshot, as from `pod.phase(1, 2)`. NaN leaves one out.
        n_bins: Bin k holds the phases from 2πk / n_bins up to the next bin's.
        outliers: As for `statistics`, and so are `device` and `memory_limit`.

    Returns:
        A `Stack` of `n_bins` snapshots on the same grid, with NaN where a bin has no sample.

    Raises:
        InputError: If there is not one phase for each snapshot.

    Examples:
        >>> wake = dr.transient_wake(300)
        >>> dr.phase_average(wake, dr.POD(3).fit(wake).phase(2, 3), n_bins=8).shape
        (8, 2, 30, 71)
    """
    stack, chosen = as_stack(stack), select_device(device, memory_limit)
    whole_number("n_bins", n_bins)
    phase = series_for("phase", phase, len(stack))
    known = phase[np.isfinite(phase)]
    # Unwrapped radians can be as large, but they only rise.
    if np.ptp(known) > 300 and np.abs(known).max() <= 360 and not is_monotonic(known):
        raise InputError("phase seems to be in degrees. Pass np.radians(phase).")
    return phase_average_of(measured(stack, outliers, chosen)[0], phase, n_bins, chosen)


def phase_average_of(stack: Stack, phase: np.ndarray, n_bins: int, device: Device) -> Stack:
    bins = np.nan_to_num(np.floor(phase / (2 * np.pi) * n_bins + 1e-9) % n_bins, nan=-1).astype(int)
    if n_empty := n_bins - len(np.unique(bins[bins >= 0])):
        warn(f"{n_empty} of the {n_bins} bins hold no snapshot, and are NaN. Use fewer bins.")
    means = _means("phase average", stack, bins, n_bins, device)
    return Stack(ArraySource(means.reshape(n_bins, *stack.shape[1:])), stack.metadata.timeless())


def fluctuations(
    stack: Any, *, outliers: str = "auto", device: str = "auto", memory_limit: float | None = None
) -> Stack:
    """The snapshots less the mean of their own run, so that no mode tells the runs apart.

    Without this, all runs of a stack share one mean. The means are found at once, and
    subtracted as snapshots are read.

    Args:
        stack: The snapshots: an array, or a `Stack` of one run or several.
        outliers: As for `statistics`, and so are `device` and `memory_limit`. Spurious values
            become NaN.

    Returns:
        A lazy stack with the same grid, runs and times.

    Examples:
        >>> wake = dr.transient_wake(200)
        >>> apart = dr.fluctuations(dr.load({"fast": wake[:50], "slow": wake[150:]}))
        >>> bool(abs(np.mean(apart[50:], axis=0)).max() < 1e-4)
        True
    """
    stack, chosen = as_stack(stack), select_device(device, memory_limit)
    check_not_empty(stack)
    sound, runs = measured(stack, outliers, chosen)[0], stack.metadata.runs_of(len(stack))
    means = _means("means of the runs", sound, runs, int(runs.max()) + 1, chosen)
    return Stack(_LessMeans(sound.source, means, runs), stack.metadata)


def series_for(name: str, values: Any, n: int) -> np.ndarray:
    """A user's value for each of `n` snapshots, as floats. NaN marks a missing one."""
    try:
        series = np.array(to_host(values), np.float64).squeeze()
    except (TypeError, ValueError):
        raise InputError(f"{name} must hold numbers, one a snapshot.") from None
    if series.shape != (n,):
        raise InputError(
            f"{name} has shape {series.shape}, but there are {n} snapshots. Give one value each."
        )
    if not np.isfinite(series).any():
        raise InputError(f"{name} holds no finite number.")
    return np.where(np.isfinite(series), series, np.nan)


class _LessMeans(WrappingSource):
    def __init__(self, inner: Source, means: np.ndarray, runs: np.ndarray) -> None:
        super().__init__(inner)
        self.means, self.runs, self.dtype = means, runs, means.dtype

    def read(self, frames: np.ndarray, points: slice) -> Array:
        block = self.inner.read(frames, points)
        return block - to_device_of(block, self.means[self.runs[frames], points])


def _means(name: str, stack: Stack, groups: np.ndarray, count: int, device: Device) -> np.ndarray:
    """The mean snapshot of each group, flat. A snapshot of group -1 counts for none."""
    dtype = working_dtype(stack.dtype)
    select_device("cpu").require(count * stack.n_points * dtype.itemsize, "The means", "use fewer")
    order = np.argsort(groups, kind="stable")[(groups < 0).sum() :]
    means = np.full((count, stack.n_points), np.nan, dtype)
    sums = _Sums(stack[order], device, groups[order], [])

    def keep(group: int, totals: np.ndarray) -> None:
        with np.errstate(all="ignore"):
            means[group] = (sums.origin + totals[1:] / totals[0]).ravel()

    sums.each_group(name, keep)
    return means


class _Sums:
    """For each node: its valid samples, their sums about `origin`, and the sums of `pairs`."""

    def __init__(
        self, stack: Stack, device: Device, groups: np.ndarray, pairs: list[tuple[int, ...]]
    ) -> None:
        self.stack, self.device, self.groups, self.pairs = stack, device, groups, pairs
        c, dtype = len(stack.components), working_dtype(stack.dtype)
        n_sums = (1 + c + len(pairs)) * stack.n_points // c
        device.require(_BYTES_A_SUM * n_sums, "The sums at each node", "crop the snapshots")
        self.origin = np.full(stack.n_points, np.nan, dtype)
        for frame in scattered_frames(len(stack), 5)[[2, 0, 4, 1, 3]]:
            if (unknown := ~np.isfinite(self.origin)).any():
                self.origin[unknown] = to_host(stack.read(frame[None]))[0, unknown]
        self.origin = np.where(np.isfinite(self.origin), self.origin, 0).reshape(c, -1)

    def each_group(self, name: str, collect: Any) -> None:
        """Call `collect(group, sums)` as each run of equal `groups` ends."""
        stack, groups, device = self.stack, self.groups, self.device
        room = min(block_bytes(device) // 4, 8 * device.sizes.test_bytes)
        step = room // (stack.n_points * self.origin.itemsize)
        edges = [0, *(1 + np.flatnonzero(np.diff(groups))).tolist(), len(groups)]
        parts = [
            Part(slice(start + span.start, start + span.stop), slice(0, stack.n_points), "frames")
            for start, stop in pairwise(edges)
            for span in spans(stop - start, step)
        ]
        held, ends = list[Array](), set(edges)

        def add(part: Part, sums: Array) -> None:
            held[:] = [held[0] + sums if held else sums]
            if part.frames.stop in ends:
                collect(int(groups[part.frames.start]), to_host(held.pop()))

        function = partial(_sums_of, self.origin, self.pairs, device.sizes.tile_bytes)
        map_reduce(name, function, stack, parts, device, add)


def _sums_of(
    origin: np.ndarray, pairs: list[tuple[int, ...]], tile_bytes: int, block: Array, _: Part
) -> Array:
    xp, (c, n_nodes) = array_module(block), origin.shape
    origin, sums = to_device_of(block, origin), xp.zeros((1 + c + len(pairs), n_nodes))
    fields = block.reshape(len(block), c, n_nodes)
    for frames in spans(len(block), _LONGEST_SUM if xp is np else len(block)):
        length = frames.stop - frames.start
        for nodes in spans(n_nodes, tile_bytes // (length * c * origin.itemsize)):
            with np.errstate(invalid="ignore", over="ignore"):
                _add_tile(sums[:, nodes], fields[frames, :, nodes] - origin[:, nodes], pairs)
    return sums


def _add_tile(sums: Array, tile: Array, pairs: list[tuple[int, ...]]) -> None:
    xp, c = array_module(tile), tile.shape[1]
    wide = None if xp is np else np.float64  # a GPU adds up a whole block at once
    count, totals = len(tile), tile.sum(axis=0, dtype=wide)
    if not xp.isfinite(totals).all():
        valid = xp.isfinite(tile).all(axis=1, keepdims=True)
        tile = xp.where(valid, tile, 0)
        count, totals = valid.sum(axis=0)[0], tile.sum(axis=0, dtype=wide)
    sums[0] += count
    sums[1 : 1 + c] += totals
    for row, (i, j) in enumerate(pairs, 1 + c):
        sums[row] += (tile[:, i] * tile[:, j]).sum(axis=0, dtype=wide)
