"""Shortest paths from many sources, a group of neighbouring sources at a time.

Each source of a group has a SIMD or warp lane, so one walk along an edge serves them all. The
walk goes in rounds. A node whose lengths fell is relaxed in the next round, provided that its
distance to the group is under a horizon, which moves out by a fraction of an edge a round.
Corrections then outrun the front, and most nodes are relaxed about once.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csgraph
from scipy.spatial import KDTree

from gpu_dr.backend.arrays import Array, array_module, is_on_gpu, to_gpu, to_host
from gpu_dr.backend.launch import launch, paced
from gpu_dr.backend.stages import Stage
from gpu_dr.backend.threads import map_ahead, spans, thread_count

_PACE = 0.3  # how far the horizon moves in a round, as a share of the longest edge at a node
_EDGES_A_TASK = 2**19
_NARROW, _WIDE, _LANDMARKS = 8, 32, 8  # on a GPU: lanes, and the nodes that others are grouped by
_NODES_A_LAUNCH = 2**19  # for each block; a GPU that drives a screen ends kernels after two seconds


class Walkable(NamedTuple):
    """A graph whose nodes are renumbered so that neighbours lie close in memory."""

    starts: Array
    neighbours: Array
    lengths: Array
    slowness: Array  # rounds for the horizon to move by one unit of length, at each node
    places: Array  # the new number of each node


def relax_from(
    graph: Any, sources: np.ndarray, squared: bool, out: Array, spare_bytes: int, running: Stage
) -> None:
    """Fill `out` with a row for each source. More spare bytes let more groups run at once."""
    walkable = _renumbered(graph, out.dtype)
    nodes, first_rows, repeats = np.unique(
        walkable.places[sources], return_index=True, return_inverse=True
    )
    row_of_node = np.empty(graph.shape[0], np.int64)
    row_of_node[nodes] = first_rows
    run = _on_gpu if is_on_gpu(out) else _on_cpu
    run(walkable, nodes, row_of_node, squared, out, spare_bytes, running)
    for row in np.flatnonzero(first_rows[repeats] != np.arange(len(sources))):
        out[row] = out[first_rows[repeats[row]]]


def _renumbered(graph: Any, dtype: np.dtype) -> Walkable:
    order = csgraph.reverse_cuthill_mckee(graph, symmetric_mode=True)
    places = np.empty(len(order), np.uint32)
    places[order] = np.arange(len(order))
    graph = graph[order]
    starts, lengths = graph.indptr.astype(np.int64), graph.data.astype(dtype, copy=False)
    longest = np.maximum.reduceat(np.append(lengths, np.zeros(1, dtype)), starts[:-1])
    slowness = 1 / np.clip(_PACE * longest, 1e-25, 1e25)
    return Walkable(starts, places[graph.indices], lengths, slowness.astype(np.float32), places)


def _on_cpu(
    graph: Walkable,
    nodes: np.ndarray,
    row_of_node: np.ndarray,
    squared: bool,
    out: np.ndarray,
    spare_bytes: int,
    running: Stage,
) -> None:
    from gpu_dr.ops.paths import relaxation_cpu

    lanes = relaxation_cpu.LANE_BYTES // out.itemsize
    nodes = relaxation_cpu.group_sources(graph.starts, graph.neighbours, nodes, lanes)
    rows, n = row_of_node[nodes], out.shape[1]
    workers = max(1, min(thread_count(), spare_bytes // (n * (relaxation_cpu.LANE_BYTES + 13))))
    groups_a_task = min(
        1 + _EDGES_A_TASK // (n + len(graph.lengths)), -(-len(nodes) // (lanes * workers))
    )

    def run(part: slice) -> int:
        relaxation_cpu.relax(*graph, nodes[part], rows[part], bool(squared), out)
        return part.stop - part.start

    for done in map_ahead(run, spans(len(nodes), lanes * groups_a_task), workers):
        running.done += done


def _on_gpu(
    graph: Walkable,
    nodes: np.ndarray,
    row_of_node: np.ndarray,
    squared: bool,
    out: Array,
    spare_bytes: int,
    running: Stage,
) -> None:
    xp, n = array_module(out), out.shape[1]
    processors = xp.cuda.Device().attributes["MultiProcessorCount"]
    spare_bytes -= sum(array.nbytes for array in graph)
    places, graph = graph.places, Walkable(*map(to_gpu, graph))

    def relax(nodes: np.ndarray, rows: np.ndarray, lanes: int, out: Array) -> Iterator[int]:
        """A block takes a group of `lanes` nodes. Gives the number that each launch has done."""
        affordable = spare_bytes // (n * (lanes * out.itemsize + 12))
        blocks = max(1, min(-(-len(nodes) // lanes), processors, affordable))
        sources, rows = xp.asarray(nodes), xp.asarray(rows)
        scratch = xp.empty((blocks, n, lanes), out.dtype), xp.empty((blocks, 3, n), np.uint32)
        for part in paced(spans(len(nodes), blocks * lanes * max(1, _NODES_A_LAUNCH // n))):
            count = part.stop - part.start
            launch(
                "relaxation", "relax", blocks, 1024 if n > 2048 else 128,
                *graph, sources[part], rows[part], count, bool(squared), out, n, *scratch,
                types={"real": out.dtype}, constants={"LANES": lanes},
            )  # fmt: skip
            yield count

    # Few sources go in narrow groups, so that more processors have one.
    lanes = _WIDE if len(nodes) >= _WIDE // 2 * processors else _NARROW
    if lanes == _WIDE:  # nodes lie close together if they are equally far from a few landmarks
        chosen = np.arange(_LANDMARKS).repeat(_NARROW)
        landmarks = nodes[chosen * (len(nodes) - 1) // (_LANDMARKS - 1)]
        sum(relax(landmarks, chosen, _NARROW, out))
        lengths = np.empty((n, _LANDMARKS))
        lengths[places] = to_host(out[:_LANDMARKS]).T ** (0.5 if squared else 1)
        tree = KDTree(np.nan_to_num(lengths[nodes], posinf=-1), lanes, compact_nodes=False)
        nodes = nodes[tree.indices]
    for count in relax(nodes, row_of_node[nodes], lanes, out):
        running.done += count
