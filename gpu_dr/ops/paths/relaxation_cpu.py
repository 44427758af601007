"""The twin of kernels/relaxation.cu, and the grouping of sources that both start from."""

import numpy as np

from gpu_dr.backend.jit import compiled
from gpu_dr.backend.lanes import LANE_BYTES, add, least, less_bits, load, minimum, spread, store

_NODES_A_TILE = 128


@compiled()
def group_sources(
    starts: np.ndarray, neighbours: np.ndarray, sources: np.ndarray, size: int
) -> np.ndarray:
    """Distinct `sources` reordered so that each run of `size` lies within a few edges."""
    n = len(starts) - 1
    free, seen_from = np.zeros(n, np.bool_), np.full(n, n, np.uint32)
    queue, grouped = np.empty(n, np.uint32), np.empty_like(sources)
    for source in sources:
        free[source] = True
    count = 0
    for seed in sources:
        if not free[seed]:
            continue
        queue[0], seen_from[seed], head, tail = seed, seed, 0, 1
        while head < tail:
            node = queue[head]
            head += 1
            if free[node]:
                free[node], grouped[count] = False, node
                count += 1
                if count % size == 0 or count == len(sources):
                    break
            for edge in range(starts[node], starts[node + 1]):
                if seen_from[neighbours[edge]] != seed:
                    seen_from[neighbours[edge]], queue[tail] = seed, neighbours[edge]
                    tail += 1
    return grouped


@compiled()
def relax(
    starts: np.ndarray,
    neighbours: np.ndarray,
    lengths: np.ndarray,
    slowness: np.ndarray,
    places: np.ndarray,
    sources: np.ndarray,
    rows: np.ndarray,
    squared: bool,
    out: np.ndarray,
) -> None:
    n, lanes = len(places), LANE_BYTES // out.itemsize
    buffer = np.empty((n + 1) * lanes, out.dtype)
    state = buffer[(LANE_BYTES - np.int64(buffer.ctypes.data) % LANE_BYTES) // out.itemsize :]
    queues, queued = np.empty((3, n + 1), np.uint32), np.zeros(n, np.uint8)
    tile = np.empty(_NODES_A_TILE * lanes, out.dtype)
    for first in range(0, len(sources), lanes):
        group = sources[first : first + lanes]
        for node in range(n):
            store(state, node * lanes, spread(out.dtype.type(np.inf)))
        _walk(starts, neighbours, lengths, slowness, group, state, queues, queued)
        for start in range(0, n, _NODES_A_TILE):
            width = min(_NODES_A_TILE, n - start)
            for j in range(width):
                store(tile, j * lanes, load(state, places[start + j] * lanes))
            for lane in range(len(group)):
                row = out[rows[first + lane], start:]
                for j in range(width):
                    length = tile[np.uint64(j * lanes + lane)]
                    row[j] = length * length if squared else length


@compiled()
def _walk(
    starts: np.ndarray,
    neighbours: np.ndarray,
    lengths: np.ndarray,
    slowness: np.ndarray,
    group: np.ndarray,
    state: np.ndarray,
    queues: np.ndarray,
    queued: np.ndarray,
) -> None:
    """Queues are written always and advanced on a condition, as branches here are unpredictable.

    Their sizes are unsigned, which spares numba's test for a negative index.
    """
    lanes, count = LANE_BYTES // state.itemsize, np.uint64
    current, following, due = queues[0], queues[1], queues[2]
    for lane, source in enumerate(group):
        state[source * lanes + lane], current[lane], queued[source] = 0, source, 1
    size, horizon, step = count(len(group)), 0.0, 0.0
    while size:
        n_following, n_due, nearest = count(0), count(0), np.inf
        for i in range(size):
            node = following[n_following] = due[n_due] = current[i]
            distance = least(load(state, node * lanes))
            n_following += count(distance > horizon)
            n_due += count(distance <= horizon)
            nearest = min(nearest, distance)
        total_slowness = 0.0
        for i in range(n_due):
            node = due[i]
            queued[node] = 0
            total_slowness += slowness[node]
            here = load(state, node * lanes)
            for edge in range(count(starts[node]), count(starts[node + 1])):
                other = following[n_following] = neighbours[edge]
                offered, known = add(here, spread(lengths[edge])), load(state, other * lanes)
                store(state, other * lanes, minimum(offered, known))
                fell, was_queued = np.uint8(less_bits(offered, known) != 0), queued[other]
                n_following += count(fell > was_queued)
                queued[other] = was_queued | fell
        if n_due:
            held_up = count(16) * n_due < size  # by a few very short edges
            step = max(n_due / total_slowness, 2 * step if held_up else 0.0)
            horizon += step
        else:
            horizon = nearest
        current, following, size = following, current, n_following
