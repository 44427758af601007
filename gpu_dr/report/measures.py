"""What a comparison measures of each method, found for one fitted model when a plot asks."""

import warnings
from typing import Any

import numpy as np

from gpu_dr.data.grid import Grid
from gpu_dr.data.stack import Stack
from gpu_dr.data.stretches import stretches_of
from gpu_dr.errors import GpuDrWarning, InputError
from gpu_dr.flow.probes import liveliest_points, nearest_points, series_at
from gpu_dr.flow.spectra import power_spectrum
from gpu_dr.io.arrays import as_stack
from gpu_dr.methods.metrics import reconstruction_error, residual_variances
from gpu_dr.ops.neighbours.graph import neighbour_graph
from gpu_dr.ops.neighbours.search import nearest_neighbours
from gpu_dr.ops.paths.lengths import Geodesics
from gpu_dr.ops.snapshots.view import Snapshots
from gpu_dr.report.portrait import coordinates_of, mode_of, shares_of, short_name, title_of

_NEIGHBOURS, _LEADING = 10, 6


def errors(model: Any, stack: Any) -> np.ndarray:
    """With the first mode, the first two, and so on."""
    if (shares := shares_of(model)) is not None:
        return np.sqrt((1 - shares.astype(float).cumsum()).clip(0))
    if hasattr(model, "n_blocks_") and stack is None:
        shares = model.eigenvalues_.sum(axis=0) / model.eigenvalues_.sum()
        return np.sqrt((1 - shares.cumsum()[: model.n_components_]).clip(0))
    if (data := _fitted(model, stack)) is None:
        raise InputError(f"This {title_of(model)} does not hold its snapshots. Give them as stack.")
    data.check()
    kept, settings = _kept(model), {"mean": model.mean_, "weights": data.space.weights}
    sizes = (list(range(1, n + 1)) for n in range(1, model.n_components_ + 1))
    rebuilt = (model.reconstruct(modes=modes)[kept] for modes in sizes)
    return np.array(
        [
            reconstruction_error(data.measured, each, device=model.device, **settings)
            for each in rebuilt
        ]
    )


def variances(model: Any, stack: Any) -> np.ndarray:
    """The residual variance of the first coordinate, the first two, and so on."""
    z = coordinates_of(model)[0][_kept(model)].astype(float)
    data = _fitted(model, stack) or Snapshots(as_stack(z), model._device())
    k = min(getattr(model, "n_neighbors", _NEIGHBOURS), len(z) - 1)
    with warnings.catch_warnings(action="ignore", category=GpuDrWarning):  # of a graph in pieces
        geodesics = Geodesics(
            neighbour_graph(data, *nearest_neighbours(data, k)), data.device, data.dtype
        )
    return residual_variances(geodesics, [z[:, : n + 1] for n in range(z.shape[1])], data.device)


def probe_nodes(model: Any, probes: Any, grid: Grid) -> list[int]:
    if probes is not None:
        return nearest_points(probes, grid)
    modes = [mode_of(model, n + 1) for n in range(min(model.n_components_, _LEADING))]
    energy = np.sum([np.abs(mode.size * mode.values) ** 2 for mode in modes], axis=0)
    return liveliest_points(energy, np.isnan(energy), grid)


def spectra_at(
    model: Any, node: int, grid: Grid, stack: Any
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Frequencies, and the densities of the snapshots, where known, and of their reconstruction."""
    rebuilt, series = model.reconstruct(), {}
    if (data := _fitted(model, stack)) is not None:
        series["original"] = series_at([node], grid, data)[:, 0]
    own = np.concatenate(
        [
            block.reshape(len(block), -1, grid.size)[..., node].copy()
            for _, block in rebuilt.blocks()
        ]
    )
    series[short_name(model)] = np.nan_to_num(own[_kept(model)] - np.nanmean(own, axis=0))
    stretches = stretches_of(rebuilt.metadata, len(rebuilt), model.lost_)
    spectra = {name: power_spectrum(each, stretches) for name, each in series.items()}
    return spectra[short_name(model)].frequencies, {
        name: each.density.sum(axis=1) for name, each in spectra.items()
    }


def _kept(model: Any) -> np.ndarray:
    return np.delete(np.arange(model._n_kept() + len(model.lost_)), model.lost_)


def _fitted(model: Any, given: Any) -> Snapshots | None:
    """The snapshots that are not lost, as the model sees them."""
    if given is None:
        return model._data() if hasattr(model, "_training") else None
    stack: Stack = as_stack(given)
    if stack.shape != (shape := (model._n_kept() + len(model.lost_), *model._space.shape)):
        raise InputError(
            f"stack must be the fitted snapshots, of shape {shape}, not {stack.shape}."
        )
    return model._in_space(stack[_kept(model)], model._device(stack))
