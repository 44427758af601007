"""Shortest paths from many sources, a group of neighbouring sources at a time.

Each source of a group has a SIMD or warp lane, so one walk along an edge serves them all. The
walk goes in rounds. A node whose lengths fell is relaxed in the next round, provided that its
distance to the group is under a horizon, which moves out by a fraction of an edge a round.
Corrections then outrun the front, and most nodes are relaxed about once.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csgraph

from gpu_dr.backend.arrays import Array, array_module, is_on_gpu
from gpu_dr.backend.launch import launch, paced
from gpu_dr.backend.stages import Stage
from gpu_dr.backend.threads import map_ahead, spans, thread_count

_PACE = 0.3  # how far the horizon moves in a round, as a share of the longest edge at a node
_EDGES_A_TASK = 2**19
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
    from gpu_dr.ops.cpu import relaxation

    lanes = relaxation.LANE_BYTES // out.itemsize
    nodes = relaxation.group_sources(graph.starts, graph.neighbours, nodes, lanes)
    rows, n = row_of_node[nodes], out.shape[1]
    workers = max(1, min(thread_count(), spare_bytes // (n * (relaxation.LANE_BYTES + 13))))
    groups_a_task = min(
        1 + _EDGES_A_TASK // (n + len(graph.lengths)), -(-len(nodes) // (lanes * workers))
    )

    def run(part: slice) -> int:
        relaxation.relax(*graph, nodes[part], rows[part], bool(squared), out)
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
    from gpu_dr.ops.cpu.relaxation import group_sources

    xp, n = array_module(out), out.shape[1]
    processors = xp.cuda.Device().attributes["MultiProcessorCount"]
    # A block takes a group. Few sources go in narrow groups, so that more processors have one.
    lanes = 32 if len(nodes) >= 16 * processors else 8
    nodes = group_sources(graph.starts, graph.neighbours, nodes, lanes)
    spare_bytes -= sum(array.nbytes for array in graph)
    affordable = spare_bytes // (n * (lanes * out.itemsize + 12))
    blocks = max(1, min(-(-len(nodes) // lanes), processors, affordable))
    graph = Walkable(*map(xp.asarray, graph))
    sources, rows = xp.asarray(nodes), xp.asarray(row_of_node[nodes])
    scratch = xp.empty((blocks, n, lanes), out.dtype), xp.empty((blocks, 3, n), np.uint32)
    for part in paced(spans(len(nodes), blocks * lanes * max(1, _NODES_A_LAUNCH // n))):
        count = part.stop - part.start
        launch(
            "relaxation", "relax", blocks, 1024 if n > 2048 else 128,
            *graph, sources[part], rows[part], count, bool(squared), out, n, *scratch,
            types={"real": out.dtype}, constants={"LANES": lanes},
        )  # fmt: skip
        running.done += count
