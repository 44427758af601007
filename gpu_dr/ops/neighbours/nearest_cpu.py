"""A k-d tree whose leaves are measured in SIMD lanes. Node i has the children 2i and 2i + 1."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from gpu_dr.backend.jit import compiled
from gpu_dr.backend.lanes import LANE_BYTES, add, less_bits, load, multiply, spread, store

_LANES = LANE_BYTES // 8
_LEAF = 2 * _LANES
_SAMPLES = 16  # of a node's points, to guess its widest axis


class BoxTree:
    """`order` lists the points leaf by leaf: queries in that order find their leaves in cache."""

    def __init__(self, points: np.ndarray) -> None:
        (n, d), n_leaves = points.shape, 1 << ((len(points) - 1) // _LEAF).bit_length()
        size = -(-n // n_leaves)
        columns = np.ascontiguousarray(points.T, np.float64)
        slots = _halved_repeatedly(columns, np.arange(n_leaves * size), n_leaves)
        leaves = columns.take(slots, axis=1, mode="wrap").transpose(1, 0, 2)
        self._boxes = np.empty((2 * n_leaves, d, 2))
        self._boxes[n_leaves:] = np.stack([leaves.min(axis=2), leaves.max(axis=2)], axis=2)
        for first in 1 << np.arange(n_leaves.bit_length() - 1)[::-1]:
            children = self._boxes[2 * first : 4 * first].reshape(first, 2, d, 2)
            self._boxes[first : 2 * first, :, 0] = children[..., 0].min(axis=1)
            self._boxes[first : 2 * first, :, 1] = children[..., 1].max(axis=1)
        self._leaves = np.full((n_leaves, d, _LEAF), np.inf)
        np.copyto(self._leaves[..., :size], leaves, where=(slots < n)[:, None])
        self._slots, self.order = slots, slots[slots < n]

    def query(self, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Squared distances and indices, nearest first; infinity and -1 where none is finite."""
        squared, indices = np.full((len(queries), k), np.inf), np.full((len(queries), k), -1)
        queries = np.ascontiguousarray(queries, np.float64)
        _search(self._boxes, self._leaves, self._slots, queries, squared, indices)
        return squared, indices


def _halved_repeatedly(columns: np.ndarray, slots: np.ndarray, n_leaves: int) -> np.ndarray:
    """A row of slots for each leaf. Slots past the last point repeat the first ones, as filling."""
    slots, n = slots[None], columns.shape[1]
    while len(slots) < n_leaves:
        some = slots[:, :: max(1, slots.shape[1] // _SAMPLES)]
        axes = np.ptp(columns.take(some, axis=1, mode="wrap"), axis=2).argmax(axis=0)
        keys = columns.take(np.where(slots < n, slots, slots - n) + n * axes[:, None])
        half = slots.shape[1] // 2
        slots = np.take_along_axis(slots, keys.argpartition(half, axis=1), 1).reshape(-1, half)
    return slots


@compiled()
def _search(
    boxes: np.ndarray,
    leaves: np.ndarray,
    slots: np.ndarray,
    queries: np.ndarray,
    squared: np.ndarray,
    indices: np.ndarray,
) -> None:
    """Positions are unsigned, which spares numba's test for a negative index."""
    (n_leaves, d, _), last, at = leaves.shape, squared.shape[1] - 1, np.uint64
    waiting, gaps, found = np.empty(64, np.int64), np.empty(64), np.empty(_LEAF)
    for i in range(len(queries)):
        waiting[0], gaps[0], depth, size, bound = 1, 0.0, 1, 0, np.inf
        while depth:
            depth -= 1
            node, gap = waiting[at(depth)], gaps[at(depth)]
            while node < n_leaves and gap < bound:
                to_left = to_right = 0.0
                for j in range(d):
                    x, left, right = queries[i, j], at(2 * node), at(2 * node + 1)
                    to_left += (x - min(max(x, boxes[left, j, 0]), boxes[left, j, 1])) ** 2
                    to_right += (x - min(max(x, boxes[right, j, 0]), boxes[right, j, 1])) ** 2
                node, gap = 2 * node + (to_right < to_left), min(to_left, to_right)
                waiting[at(depth)], gaps[at(depth)] = node ^ 1, max(to_left, to_right)
                depth += max(to_left, to_right) < bound
            if not gap < bound:
                continue
            leaf, nearer = node - n_leaves, 0
            for first in range(0, _LEAF, _LANES):
                total = spread(0.0)
                for j in range(d):
                    step = add(load(leaves, (leaf * d + j) * _LEAF + first), spread(-queries[i, j]))
                    total = add(total, multiply(step, step))
                store(found, first, total)
                nearer |= less_bits(total, spread(bound)) << first
            while nearer:
                lane = at(trailing_zeros(nearer))
                nearer &= nearer - 1
                distance, place = found[lane], size
                if distance < bound:
                    while place and squared[i, at(place - 1)] > distance:
                        squared[i, at(place)] = squared[i, at(place - 1)]
                        indices[i, at(place)] = indices[i, at(place - 1)]
                        place -= 1
                    squared[i, at(place)], indices[i, at(place)] = distance, slots[at(leaf), lane]
                    size, bound = min(size + 1, last), squared[i, at(last)]
