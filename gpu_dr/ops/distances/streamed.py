"""Exact distances between chosen pairs of snapshots that are not at hand as one matrix."""

from dataclasses import dataclass, replace

import numpy as np

from gpu_dr.backend import tuning
from gpu_dr.backend.arrays import Array, to_device_of, to_host
from gpu_dr.backend.threads import even_spans, spans
from gpu_dr.data.passes import Part, map_reduce
from gpu_dr.data.planner import block_bytes
from gpu_dr.data.source import ChosenFrames
from gpu_dr.data.stack import Stack
from gpu_dr.ops.distances.pairs import pair_squared_distances
from gpu_dr.ops.products.tiles import Centring
from gpu_dr.ops.snapshots.view import Snapshots

_SHORTEST_READ, _COST_OF_A_READ = 512, 2000  # in values
_CACHE_BYTES = 2**23


def streamed_distances(
    queries: Snapshots, points: Snapshots, rows: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """One pass over ranges of points, reading only the snapshots that take part.

    Where those are so many that the ranges would be slivers, the pairs go in groups.
    """
    device, cluster, p = points.device, points.stack.cluster, points.p
    room = max(1, block_bytes(device) // 8)
    if points.stack.source.in_memory and not device.is_gpu:
        room = min(room, _CACHE_BYTES // 8)
    most_rows = max(2, room // min(p, _SHORTEST_READ))
    n_rows = min(2 * len(rows), queries.n + points.n * (queries is not points))
    cost_in_groups = 2 * len(rows) * (1 + _COST_OF_A_READ / min(p, _SHORTEST_READ))
    at_once = cluster is not None or n_rows * (1 + _COST_OF_A_READ * n_rows / room) < cost_in_groups
    groups, frames, parts, start = {}, [], [], 0
    for pairs in spans(len(rows), len(rows) if at_once else most_rows // 2):
        asking = None if queries is points else queries.stack
        groups[start], used = _Group.of(pairs, rows[pairs], columns[pairs], asking)
        width = room // (len(used) + len(groups[start].queries or ()))
        if cluster is not None:
            width = min(
                width, tuning.WORKER_BLOCK_BYTES // (4 * len(used)), -(-p // cluster.threads)
            )
        span = slice(start, start := start + len(used))
        parts += [Part(span, within, "points") for within in even_spans(p, width)]
        frames.append(used)
    total = np.zeros(len(rows))

    def add(part: Part, squared: Array) -> None:
        total[groups[part.frames.start].pairs] += to_host(squared)

    function = _PairsInBlock(replace(points.centring(), dtype=np.dtype(np.float64)), groups)
    chosen = points.stack[np.concatenate(frames)]
    map_reduce("exact distances", function, chosen, parts, device, add, 3 * len(rows) * p)
    return total


@dataclass(frozen=True)
class _Group:
    """Some of the pairs, with their ends as places among the snapshots read for them."""

    pairs: slice
    rows: np.ndarray
    columns: np.ndarray
    queries: Stack | None  # what `rows` point into, if not the block

    @classmethod
    def of(
        cls, pairs: slice, rows: np.ndarray, columns: np.ndarray, queries: Stack | None
    ) -> tuple["_Group", np.ndarray]:
        if queries is None:
            used, places = np.unique(np.concatenate([rows, columns]), return_inverse=True)
            return cls(pairs, places[: len(rows)], places[len(rows) :], None), used
        asking, rows = np.unique(rows, return_inverse=True)
        used, columns = np.unique(columns, return_inverse=True)
        return cls(pairs, rows, columns, Stack(ChosenFrames(queries.source, asking))), used


@dataclass(frozen=True)
class _PairsInBlock:
    centring: Centring
    groups: dict[int, _Group]  # by the first frame of their parts

    def __call__(self, block: Array, part: Part) -> Array:
        group = self.groups[part.frames.start]
        left = right = self.centring(block, part.points)
        if group.queries is not None:
            left = self.centring(
                to_device_of(block, group.queries.read(points=part.points)), part.points
            )
        rows, columns = to_device_of(left, group.rows), to_device_of(left, group.columns)
        return pair_squared_distances(left, right, rows, columns)
