"""The numbers behind the report of a record, all from the same prepared snapshots."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpu_dr.backend.arrays import to_host
from gpu_dr.backend.device import Device
from gpu_dr.data.grid import Grid
from gpu_dr.data.stack import Stack
from gpu_dr.data.stretches import checked_stretches
from gpu_dr.errors import GpuDrWarning, InputError, MemoryLimitError, RankError
from gpu_dr.flow.phases import ModePair, resolves_time
from gpu_dr.flow.probes import liveliest_points, nearest_points, series_at, suspect_points
from gpu_dr.flow.spectra import Spectrum, power_spectrum
from gpu_dr.flow.statistics import Statistics, phase_average_of, statistics_of
from gpu_dr.frequency.in_time import NOT_RESOLVED
from gpu_dr.frequency.spod import SPOD
from gpu_dr.methods.convergence import Convergence, convergence_of
from gpu_dr.methods.pod import POD
from gpu_dr.ops.snapshots.view import Snapshots

_PHASES, _SPOD_MODES, _FEWEST_FOR_SPECTRA = 6, 3, 32


@dataclass
class Analysis:
    """Of the snapshots that are not lost. What needs time is None unless the record resolves it."""

    stack: Stack
    facts: dict[str, Any]
    energies: np.ndarray  # of each snapshot about the typical one
    statistics: Statistics
    pod: POD
    convergence: Convergence
    pairs: list[ModePair]
    probes: list[int]
    no_spectra: str = ""  # why
    spectra: Spectrum | None = None  # at the probes
    spod: SPOD | None = None
    cycle: ModePair | None = None
    phase_averages: Stack | None = None


def analyse(
    stack: Stack,
    device: Device,
    n_components: int,
    probes: Any,
    block_size: int | None,
    **repairs: Any,
) -> Analysis:
    grid = Grid.or_line(stack.metadata, stack.shape[1:])
    nodes = None if probes is None else nearest_points(probes, grid)
    data = Snapshots(stack, device, drops_lost=True, **repairs)
    data.check()
    data.report_repairs()
    settings: Any = {"device": device.name, "memory_limit": device.memory_limit}
    pod = _leading(POD(**settings), min(n_components, data.n - 1, data.p), data)
    shares, modes = to_host(pod.explained_variance_ratio_), to_host(pod.modes_)
    energy = np.einsum("i,i...,i...", shares, modes, modes)
    facts = {
        "spurious vectors or values": data.n_outliers,
        "values filled for the modes": data.n_filled,
        "values of a snapshot left out": pod.n_left_out_,
        "weights": "none" if data.space.weights is None else "uneven",
    }
    found = Analysis(
        stack,
        facts,
        data.norms,
        statistics_of(data.measured, data.n_outliers, device),
        pod,
        convergence_of(data, pod.n_components_),
        pod.pairs(),
        nodes or liveliest_points(energy, suspect_points(data), grid),
    )
    _in_time(found, data, grid, SPOD(min(_SPOD_MODES, data.p), block_size, **settings))
    if found.pairs:
        peaks = found.spod.peaks() if found.spod else []
        carriers = [pair for peak in peaks if (pair := carrier_of(peak, found))]
        found.cycle = (carriers or found.pairs)[0]
        # Half a bin on, so that the bins are centred on 0 and its multiples.
        phase = pod.phase(*found.cycle[:2]) + np.pi / _PHASES
        found.phase_averages = phase_average_of(data.measured, phase, _PHASES, device)
    return found


def carrier_of(frequency: float, found: Analysis) -> ModePair | None:
    """The leading pair of POD modes that oscillates near a frequency of SPOD."""
    assert found.spod is not None
    reach = max(1.5 * found.spod.frequencies_[1], 0.08 * frequency)
    near = (p for p in found.pairs if p.frequency and abs(p.frequency - frequency) <= reach)
    return next(near, None)


def _leading(pod: POD, count: int, data: Snapshots) -> POD:
    with warnings.catch_warnings(action="ignore", category=GpuDrWarning):  # of ties at this count
        try:
            return pod.set_params(n_components=max(count, 1)).fit(data)
        except RankError as error:
            return pod.set_params(n_components=max(error.available, 1)).fit(data)


def _in_time(found: Analysis, data: Snapshots, grid: Grid, spod: SPOD) -> None:
    try:
        stretches = checked_stretches(found.stack.metadata, data.n, np.empty(0, int), "A spectrum")
    except InputError as error:
        found.no_spectra = str(error)
        return
    if max(map(len, stretches)) < _FEWEST_FOR_SPECTRA:
        found.no_spectra = f"A spectrum needs {_FEWEST_FOR_SPECTRA} snapshots in a row."
    elif not resolves_time(found.pod._coordinates, stretches):
        found.no_spectra = NOT_RESOLVED.replace(", so use POD", "")
    else:
        found.spectra = power_spectrum(series_at(found.probes, grid, data), stretches)
        try:
            found.spod = spod.fit(data)
        except (InputError, MemoryLimitError) as error:
            if spod.block_size is not None:
                raise
            found.no_spectra = str(error)
