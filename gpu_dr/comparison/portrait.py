"""What the report's pictures show, gathered while the data is at hand."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpu_dr.backend.arrays import to_host
from gpu_dr.comparison.residuals import Residual
from gpu_dr.comparison.sweep import Sweep
from gpu_dr.comparison.trial import Trial, decoding_batches
from gpu_dr.data.grid import Grid
from gpu_dr.data.stack import Stack
from gpu_dr.data.stretches import stretches_of
from gpu_dr.errors import GpuDrWarning
from gpu_dr.flow.probes import liveliest_points, series_at, suspect_points
from gpu_dr.flow.spectra import power_spectrum
from gpu_dr.methods.memory import modes_bytes
from gpu_dr.methods.pod import POD
from gpu_dr.report.portrait import Portrait, Variant, View

_SPECTRUM_MODES = 20


@dataclass(frozen=True)
class Times:
    """The snapshots of a stack that took part, among those that were lost."""

    kept: np.ndarray
    stack: Stack

    def with_lost(self, rows: np.ndarray) -> np.ndarray:
        every = np.full((len(self.stack), *rows.shape[1:]), np.nan)
        every[self.kept] = rows
        return every


def portray(
    sweep: Sweep, rows: list[dict[str, Any]], size: int, probes: list[int] | None, times: Times
) -> Portrait:
    data, stack = sweep.data, times.stack
    pod, grid = _leading_modes(sweep), Grid.or_line(stack.metadata, stack.shape[1:])
    shares, modes = to_host(pod.explained_variance_ratio_), to_host(pod.modes_)
    energy = np.einsum("i,i...,i...", shares, modes, modes)
    probes = probes or liveliest_points(energy, suspect_points(data), grid)
    series = series_at(probes, grid, data)
    lost = np.setdiff1d(np.arange(len(stack)), times.kept)
    stretches = stretches_of(stack.metadata, len(stack), lost)
    frequencies, spectra = power_spectrum(series, stretches)
    test = sweep.held_out.fold.test
    place = int(np.argsort(data.norms[test])[len(test) // 2])  # of middling energy

    def decode(row: dict[str, Any]) -> tuple[np.ndarray, np.ndarray]:
        whole, held_out = (_residual(sweep, trial, row) for trial in sweep.trials)
        decoded = series + whole.applied_to(series.reshape(data.n, -1)).reshape(series.shape)
        mix = held_out.row(place, data.n)
        mix[test[place]] += 1
        return mix, power_spectrum(decoded, stretches)[1].sum(axis=-1)

    chosen = _best_rows(rows, size)
    decoded = [item for batch in decoding_batches(decode, chosen, data) for item in batch]
    mixes, decoded_spectra = zip(*decoded, strict=True)
    unseen = sweep.held_out.data
    snapshots = to_host(unseen.space.restore(unseen.combine(np.array(mixes))))
    frame = int(times.kept[test[place]])
    views = {
        row["method"]: View(
            row,
            times.with_lost(sweep.outcomes[Variant.of(row)][sweep.whole].embedding.fitted),
            *pictures,
        )
        for row, *pictures in zip(chosen, snapshots, decoded_spectra, strict=True)
    }
    return Portrait(
        metadata=stack.metadata,
        energy_shares=shares,
        modes=modes,
        frame=frame,
        snapshot=data.measured[int(test[place])],
        probes=probes,
        frequencies=frequencies,
        spectra=spectra.sum(axis=-1),
        views=views,
    )


def _leading_modes(sweep: Sweep) -> POD:
    data, pod = sweep.data, POD()
    count = max(_SPECTRUM_MODES, *sweep.settings.n_components)
    while count > 1 and modes_bytes(data.n, data.p, data.dtype, count) > data.device.spare / 2:
        count //= 2
    with warnings.catch_warnings(action="ignore", category=GpuDrWarning):  # of ties at this count
        sweep.whole.embed(pod, count)
    return pod


def _best_rows(rows: list[dict[str, Any]], size: int) -> list[dict[str, Any]]:
    def rank(row: dict[str, Any]) -> tuple[int, float]:
        return abs(row["n_components"] - size), row["held_out_error"]

    methods = dict.fromkeys(row["method"] for row in rows)
    return [min((row for row in rows if row["method"] == name), key=rank) for name in methods]


def _residual(sweep: Sweep, trial: Trial, row: dict[str, Any]) -> Residual:
    outcome, size = sweep.outcomes[Variant.of(row)][trial], row["n_components"]
    return trial.residual(outcome.embedding, size, outcome.scores[size].decoder)
