"""Exact nearest neighbours: candidates are checked until no other snapshot can be nearer."""

from typing import Any

import numpy as np

from gpu_dr.backend.arrays import Array, array_module, to_host
from gpu_dr.backend.stages import chose, stage
from gpu_dr.backend.threads import spans
from gpu_dr.errors import InputError, is_whole
from gpu_dr.ops.distances.snapshots import exact_distances, too_rough
from gpu_dr.ops.neighbours.candidates import (
    Coordinates,
    FullProducts,
    Search,
    SearchNotes,
    plan_queries,
    plan_search,
)
from gpu_dr.ops.neighbours.nearest import without_self
from gpu_dr.ops.neighbours.topk import smallest_k
from gpu_dr.ops.snapshots.view import Snapshots

_BYTES_A_CANDIDATE = 128


def check_neighbour_count(k: Any, n: int, name: str = "n_neighbors") -> None:
    if not is_whole(k):
        raise InputError(f"{name} must be a positive whole number, not {k!r}.")
    if k >= n:
        raise InputError(
            f"{name}={k} needs more than {k} snapshots, but there are {n} (n_samples={n}). "
            f"Use at most {n - 1}, and check that snapshots lie along the first axis."
        )


def nearest_neighbours(
    points: Snapshots, k: int, queries: Snapshots | None = None, *, polish: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Squared distances and indices (m, k) on the host; with no queries, of the other points.

    `polish` recomputes every distance, and not only those that rounding leaves in doubt.
    """
    found = points.kept(SearchNotes).neighbours
    if queries is not None:
        return _search(points, k, queries, polish)
    if polish or k not in found:
        both = points.in_enough_precision(lambda: _search(points, k, None, polish))
        (found := points.kept(SearchNotes).neighbours)[k] = both
    return found[k]


def _search(
    points: Snapshots, k: int, queries: Snapshots | None, polish: bool
) -> tuple[np.ndarray, np.ndarray]:
    asking = queries or points
    with stage("neighbours", total=asking.n) as running:
        if (search := points.kept(SearchNotes).search) is None:
            search = plan_search(points, k) if queries is None else plan_queries(points, k, queries)
            if not isinstance(search, FullProducts):
                points.kept(SearchNotes).search = search
        chose("route", f"neighbours by {search.name}")
        squared, indices = np.empty((asking.n, k)), np.empty((asking.n, k), np.int64)
        at_hand = points.stack.source.in_memory and not points.device.is_gpu
        # On disk each batch is another pass, and on a GPU another round of launches.
        most_bytes = 2**26 if at_hand else 2**32 if points.device.is_gpu else 2**29
        others = points.n - (queries is None)
        open_rows, m = np.arange(asking.n), min(k + search.surplus, others)
        while len(open_rows):
            step = min(points.device.spare // 4, most_bytes) // (_BYTES_A_CANDIDATE * m)
            settled = np.empty(len(open_rows), bool)
            for span in spans(len(open_rows), step):
                rows = open_rows[span]
                squared[rows], indices[rows], settled[span] = _check_candidates(
                    search, asking, points, rows, k, m, polish
                )
                running.done += int(settled[span].sum())
            open_rows = open_rows[~settled] if m < others else open_rows[:0]
            m = min(4 * m, others)
            # Far clusters leave most rows in doubt, and float64 is then the cheaper cure.
            in_doubt = search.estimates_distances and len(open_rows) * m > 32 * k * asking.n
            if in_doubt and queries is None:
                points.ask_for_float64()
    return squared, indices


def _check_candidates(
    search: Search,
    queries: Snapshots,
    points: Snapshots,
    rows: np.ndarray,
    k: int,
    m: int,
    polish: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The best k of m candidates a row, and whether they are sure to be the best of all."""
    put, xp = points.device.put, points.device.xp
    squared, indices = map(put, search.nearest(queries, rows, m + (queries is points)))
    owners = put(rows)
    if queries is points:
        squared, indices = without_self(squared, indices, owners)
    if isinstance(search, Coordinates):
        beyond = squared[:, -1].copy()
        squared, indices = _best(squared, indices, k)
        return squared, indices, (beyond > squared[:, -1]) | (beyond == 0)
    # As |b|² <= 2 |a|² + 2 |a - b|², this floor holds for whatever lies beyond a candidate too.
    rounding, own_norms = search.rounding(queries), put(queries.norms[rows, None])
    slack = rounding.worst
    floors = xp.maximum(squared - 3 * slack * own_norms, 0) / (1 + 2 * slack)

    def recompute(chosen: Array) -> None:
        row, column = chosen.nonzero()
        squared[row, column] = exact_distances(queries, points, owners[row], indices[row, column])

    first_k = xp.broadcast_to(xp.arange(m) < k, indices.shape)
    if search.estimates_distances:
        norms = own_norms + put(points.norms)[indices]
        least, most = squared - slack * norms, squared + slack * norms
        reach = most[:, :k].max(axis=1, keepdims=True)
        rival = xp.concatenate([least[:, k:], floors[:, -1:]], axis=1).min(axis=1, keepdims=True)
        doubtful = (most >= rival) | too_rough(squared, norms, rounding, points.eps) | polish
        recompute(xp.where(first_k, doubtful, least <= reach))
    else:
        recompute(first_k)
        contenders = ~first_k & (floors <= squared[:, :k].max(axis=1, keepdims=True))
        squared[:, k:] = np.inf
        recompute(contenders)
    squared, indices = _best(squared, indices, k)
    return to_host(squared), to_host(indices), to_host(floors[:, -1] >= squared[:, -1])


def _best(squared: Array, indices: Array, k: int) -> tuple[Array, Array]:
    """The nearest k of each row; of equally near snapshots, the earlier."""
    xp = array_module(squared)
    unsorted = xp.flatnonzero((squared[:, 1:] <= squared[:, :-1]).any(axis=1))
    if len(unsorted):
        by_index = indices[unsorted].argsort(axis=1)
        lengths, places = (xp.take_along_axis(a[unsorted], by_index, 1) for a in (squared, indices))
        squared[unsorted, :k], order = smallest_k(lengths, k)
        indices[unsorted, :k] = xp.take_along_axis(places, order, 1)
    return squared[:, :k], indices[:, :k]
