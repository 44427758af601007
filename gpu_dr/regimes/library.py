"""What is learned from one record: its mean, its modes, and how they move in time."""

import functools
import math
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpu_dr.backend.arrays import Array, array_module, to_device_of, to_host
from gpu_dr.backend.device import Device
from gpu_dr.data.passes import Part, blocks_in_flight, frame_parts, map_reduce
from gpu_dr.data.stack import Stack
from gpu_dr.errors import GpuDrWarning, InputError, RankError, is_whole, warn
from gpu_dr.ops.snapshots.gaps import bridged
from gpu_dr.regimes.broadband import Broadband, learn_broadband
from gpu_dr.regimes.records import Record
from gpu_dr.regimes.tones import (
    Tones,
    energy_of,
    find_peaks,
    find_tones,
    fit_sinusoids,
    wandering_tone,
)

MOST_MODES = 32
LARGEST_VALUE = 1e30  # amplitudes are kept in float32
_MOST_ATOMS = 32
_ATOM_ENERGY = 0.99
_BLOCK_BYTES = 2**23
_BRIDGING_STEPS = 3
_LONGEST_HISTORY = 2**15  # rows


@dataclass(frozen=True)
class Run:
    """One record of a regime, reduced. Points are flat, and NaN in `mean` where masked."""

    label: Any
    dt: float
    n_snapshots: int
    mean: np.ndarray  # (n_points,)
    modes: np.ndarray  # (n_modes, n_points) orthonormal
    variance: np.ndarray  # (n_points,) in time
    leftover: np.ndarray  # (n_points,) the variance outside the modes
    tones: Tones
    rest: Broadband  # what the tones leave
    whole: Broadband  # the entire fluctuation, tones included
    atom_modes: np.ndarray  # the strongest pairs of a mode...
    atom_omegas: np.ndarray  # ...and an angular frequency
    noise: np.ndarray  # (n_points,) the variance that does not carry over from step to step
    steps: np.ndarray  # (n_points,) half the mean square of a step in what the tones leave
    history: np.ndarray  # (n_rows, n_modes) what the tones leave, from the record's start
    wandering: np.ndarray  # (0 or 1, 2) the frequency and the width of a tone that wanders

    @property
    def frequencies(self) -> np.ndarray:
        """The independent frequencies, in cycles per unit of time. Empty if broadband."""
        return self.wandering[:, 0] if len(self.wandering) else self.tones.bases / (2 * np.pi)

    @property
    def widths(self) -> np.ndarray:
        """Of each of `frequencies`, at half its height. 0 for a line."""
        return self.wandering[:, 1] if len(self.wandering) else 0 * self.tones.bases

    @property
    def period(self) -> float | None:
        """Of the strongest oscillation, if there is one."""
        return 2 * np.pi / float(self.atom_omegas[0]) if self.atom_omegas[:1].any() else None

    @property
    def kind(self) -> str:
        if not self.whole.energy:
            return "steady"
        if len(self.wandering):
            return "wandering tone"
        if self.rest.energy > self.whole.energy / 2:
            return "tone in turbulence" if len(self.frequencies) else "broadband"
        return "periodic" if len(self.frequencies) == 1 else "quasi-periodic"


def check_n_modes(n_modes: Any) -> None:
    is_count = is_whole(n_modes)
    if not (is_count or n_modes == "auto" or (isinstance(n_modes, float) and 0 < n_modes < 1)):
        raise InputError(
            f'n_modes must be a count, a share of the energy below 1, or "auto", not {n_modes!r}.'
        )


def learn_run(record: Record, n_modes: float | str, device: Device) -> Run:
    mean, variance = mean_and_variance(record.stack, device)
    if not np.isfinite(variance).any():
        raise InputError(f"A record of {record.label!r} holds no valid number.")
    size = max(np.nanmax(np.abs(mean)), np.sqrt(np.nanmax(variance)))
    if size and not 1 / LARGEST_VALUE < size < LARGEST_VALUE:
        raise InputError(
            f"A record of {record.label!r} has values of about {size:.0e}. Mark invalid ones with "
            f"NaN, or scale them to between {1 / LARGEST_VALUE:.0e} and {LARGEST_VALUE:.0e}."
        )
    if np.nanmax(variance) > 0:
        mean, modes, series, lost = _decompose(record.stack, n_modes, device)
    else:
        modes, series = np.zeros((1, len(mean)), np.float32), np.zeros((len(record.stack), 1))
        lost = np.empty(0, int)
    if len(lost):
        warn(f"A record of {record.label!r} lacks {len(lost)} snapshots. Its tones bridge them.")
    variance = np.where(np.isnan(mean), 0, variance)
    leftover = (variance - (np.delete(series, lost, 0) ** 2).mean(0) @ modes**2).clip(0)
    peaks = find_peaks(series := _bridged(series, lost))
    tones, rest = find_tones(series, peaks, record.dt)
    for _ in range(_BRIDGING_STEPS if len(lost) else 0):  # tones go on through a gap
        peaks = find_peaks(series := series - rest + _bridged(rest, lost))
        tones, rest = find_tones(series, peaks, record.dt)
    atom_modes, atom_peaks = _strongest_atoms(series, peaks)
    first, second = (_half_squared_steps(rest, lag, modes) for lag in (1, 2))
    return Run(
        label=record.label,
        dt=record.dt,
        n_snapshots=len(series),
        mean=mean,
        modes=modes,
        variance=variance,
        leftover=leftover,
        tones=tones,
        rest=learn_broadband(rest, record.dt),
        whole=learn_broadband(series, record.dt),
        atom_modes=atom_modes,
        atom_omegas=peaks[atom_peaks] / record.dt,
        noise=leftover + (2 * first - second).clip(0, first),  # the steps, carried back to lag 0
        steps=first,
        history=rest[:_LONGEST_HISTORY].astype(np.float32),
        wandering=wandering_tone(series, rest) / record.dt,
    )


def _bridged(series: np.ndarray, lost: np.ndarray) -> np.ndarray:
    """With straight lines through the lost rows, as the series must stay evenly spaced."""
    if not len(lost):
        return series
    kept = np.delete(np.arange(len(series)), lost)
    return bridged(series[kept], kept, len(series))


def _half_squared_steps(series: np.ndarray, lag: int, modes: np.ndarray) -> np.ndarray:
    steps = series[lag:] - series[:-lag]
    return ((steps.T @ steps / (2 * len(steps)) @ modes) * modes).sum(0).clip(0)


def _decompose(stack: Stack, n_modes: Any, device: Device) -> tuple[np.ndarray, ...]:
    """The mean, the modes, their coefficients in time, and the rows that are lost."""
    from gpu_dr.methods.pod import POD  # a saved library is used without scikit-learn

    def fitted(count: Any) -> POD:
        with warnings.catch_warnings():  # how the weakest mode kept is mixed does not matter here
            warnings.filterwarnings("ignore", "Eigenvalues|Snapshots with", GpuDrWarning)
            return POD(
                count, weights=None, outliers="keep", device=device.name, memory_limit=device.spare
            ).fit(stack)

    is_share = isinstance(n_modes, float)
    most = min(MOST_MODES if is_share else math.inf, len(stack) - 1, stack.n_points)
    try:
        pod = fitted(n_modes if n_modes == "auto" else most if is_share else min(most, n_modes))
    except RankError as error:  # a simple regime has fewer modes than the others
        pod = fitted(max(error.available, 1))
    series, shares = to_host(pod.embedding_).astype(float), to_host(pod.explained_variance_ratio_)
    count = MOST_MODES if n_modes == "auto" else None
    if is_share:
        count = _modes_worth_keeping(np.delete(series, pod.lost_, 0), shares, n_modes)
    modes = np.nan_to_num(to_host(pod.modes_)[:count].reshape(-1, stack.n_points))
    mean = to_host(pod.mean_).ravel().astype(float)
    return mean, modes.astype(np.float32), series[:, :count], pod.lost_


def _modes_worth_keeping(series: np.ndarray, shares: np.ndarray, share: float) -> int:
    """Up to the share of the energy, less a level tail of modes that are white in time."""
    count = min(len(shares), int(np.searchsorted(np.cumsum(shares), share)) + 1)
    memory = sum(np.abs((series[lag:] * series[:-lag]).sum(0)) for lag in (1, 2))
    white = memory < 6 / math.sqrt(len(series)) * (series**2).sum(0)
    while count > 1 and white[count - 1] and shares[count - 1] < 4 * shares[-1]:
        count -= 1
    return count


def _strongest_atoms(series: np.ndarray, peaks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    energy = energy_of(fit_sinusoids(series, peaks)[0].T[..., None])
    order = np.argsort(-energy, axis=None)[:_MOST_ATOMS]
    count = np.searchsorted(np.cumsum(energy.ravel()[order]), _ATOM_ENERGY * energy.sum()) + 1
    modes, chosen = np.divmod(order[:count], max(1, len(peaks)))
    return modes, chosen


def frame_blocks(stack: Stack, device: Device) -> list[Part]:
    """Blocks of whole snapshots that leave room for a few float64 copies."""
    n_bytes = min(_BLOCK_BYTES, device.spare // (4 * blocks_in_flight()))
    return frame_parts(len(stack), stack.n_points, n_bytes // (8 * stack.n_points))


def _moments(reference: np.ndarray, block: Array, _: Part) -> np.ndarray:
    xp = array_module(block)
    shifted = block - to_device_of(block, reference)
    valid = xp.isfinite(shifted)
    shifted = xp.where(valid, shifted, 0.0)
    return to_host(xp.stack([valid.sum(0), shifted.sum(0), (shifted * shifted).sum(0)]))


def mean_and_variance(stack: Stack, device: Device) -> tuple[np.ndarray, np.ndarray]:
    """Of each point over its valid samples; NaN where it has none."""
    sums = np.zeros((3, stack.n_points))

    def add(_: Part, moments: np.ndarray) -> None:
        sums[...] += moments

    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # masked points
        reference = np.nan_to_num(np.fmax.reduce(to_host(stack.read(slice(0, 4))).astype(float)))
        map_reduce(
            "variance",
            functools.partial(_moments, reference),
            stack,
            frame_blocks(stack, device),
            device,
            add,
        )
        shift, square = sums[1:] / sums[0]
        return reference + shift, (square - shift**2).clip(0)


def usable_points(runs: list[Run]) -> np.ndarray:
    usable = np.logical_and.reduce([np.isfinite(run.mean) for run in runs])
    if not usable.any():
        raise InputError("No point is valid in every record. Leave out the records with gaps.")
    return usable


def level_and_spreads(runs: list[Run]) -> tuple[float, np.ndarray]:
    """The library's average value, and each run's standard deviation over space and time."""
    usable = usable_points(runs)
    means = np.array([run.mean[usable].mean() for run in runs])
    spreads = np.sqrt([run.mean[usable].var() + run.variance[usable].mean() for run in runs])
    fallback = spreads.max() or means.std() or abs(means[0]) or 1.0  # for constant records
    return float(means.mean()), np.where(spreads > 0, spreads, fallback)
