"""Whether a record is long enough for its modes."""

from typing import Any, NamedTuple

import numpy as np

from gpu_dr.backend.device import select_device
from gpu_dr.backend.stages import stage
from gpu_dr.data.stack import Stack
from gpu_dr.errors import InputError, whole_number
from gpu_dr.io.arrays import as_stack
from gpu_dr.methods import checks
from gpu_dr.ops.eigen.principal import PrincipalComponents, SecondMoments, row_products
from gpu_dr.ops.snapshots.preparation import without_lost_frames
from gpu_dr.ops.snapshots.view import Snapshots, check_not_empty


class Convergence(NamedTuple):
    """For each POD mode of one half of a record, how well the other half finds it again.

    Attributes:
        overlap: Its inner product with the most similar mode of the other half: 1 if converged.
        with_neighbours: The norm of its part in that mode and the two beside it. The modes of a
            pair turn freely within their plane, so only this figure tells whether they converged.
        energy_ratio: The lesser energy of the two halves' modes of that number over the greater.

    Examples:
        >>> dr.mode_convergence(dr.transient_wake(2000)[:400], 2).with_neighbours.round(2).tolist()
        [1.0, 1.0]
    """

    overlap: np.ndarray
    with_neighbours: np.ndarray
    energy_ratio: np.ndarray


def mode_convergence(
    stack: Any,
    n_components: int = 10,
    *,
    weights: Any = "grid",
    fill: str = "interpolate",
    min_valid: float = 0.5,
    outliers: str = "auto",
    device: str = "auto",
    memory_limit: float | None = None,
) -> Convergence:
    """Compare the POD modes of the first and the second half of each run.

    Args:
        stack: The snapshots: an array or a `Stack`.
        n_components: How many modes to compare.
        weights: As for `POD`, and so are the settings after it.

    Returns:
        The `Convergence`, with an entry for each mode.

    Raises:
        InputError: If a half has fewer modes than that.

    Examples:
        >>> found = dr.mode_convergence(dr.transient_wake(2000)[:400], 30)
        >>> bool(found.with_neighbours[0] > 0.99 > found.with_neighbours[-1])
        True
    """
    stack, chosen = as_stack(stack), select_device(device, memory_limit)
    check_not_empty(stack)
    whole_number("n_components", n_components)
    checks.repair_settings(fill, min_valid, outliers)
    repairs: Any = {"weights": weights, "fill": fill, "min_valid": min_valid, "outliers": outliers}

    def job(kept: Stack, _: np.ndarray) -> Convergence:
        data = Snapshots(kept, chosen, drops_lost=True, **repairs)
        data.check()
        data.report_repairs()
        return convergence_of(data, n_components)

    found = without_lost_frames(job, stack)[0]
    checks.enough_eigenvalues(n_components, len(found.overlap))
    return found


def convergence_of(data: Snapshots, k: int) -> Convergence:
    """Of up to k modes."""
    runs, is_early = data.original.metadata.runs_of(data.n), np.zeros(data.n, bool)
    for run in np.unique(runs):
        rows = np.flatnonzero(runs == run)
        is_early[rows[: len(rows) // 2]] = True
    if is_early.sum() < 2:
        raise InputError(f"{data.n} snapshots are too few to halve. Use a longer record.")

    def modes_of(half: np.ndarray) -> PrincipalComponents:
        moments = SecondMoments(data.subset(np.flatnonzero(half)), centre=True)
        return moments.components(moments.eigenpairs(k + 1))

    with stage("convergence"):
        first, second = modes_of(is_early), modes_of(~is_early)
    k, m = min(k, len(first.modes), len(second.modes)), len(second.modes)
    if k == 0:
        return Convergence(*np.empty((3, 0)))
    both = np.vstack([first.modes[:k], second.modes])
    squares = row_products(both, data.space.weights)[:k, k:] ** 2
    is_near = np.abs(np.arange(m) - squares.argmax(axis=1)[:, None]) <= 1
    energies = [h.singular_values[:k] ** 2 / h.temporal.shape[1] for h in (first, second)]
    return Convergence(
        np.sqrt(squares.max(axis=1)).clip(max=1),
        np.sqrt((squares * is_near).sum(axis=1)).clip(max=1),
        np.minimum(*energies) / np.maximum(*energies),
    )
