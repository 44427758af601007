"""The neighbour graph, and the links that join it when it is in pieces."""

import numpy as np
import scipy.sparse as sparse
from scipy.sparse.csgraph import connected_components

from gpu_dr.backend.arrays import Array, array_module, is_on_gpu, to_device_of, to_host
from gpu_dr.backend.threads import map_parallel, spans
from gpu_dr.errors import warn
from gpu_dr.ops.distances.snapshots import exact_distances, product_blocks
from gpu_dr.ops.snapshots.view import Snapshots

_LINKS_A_PIECE = 8
_BYTES_TO_SORT_AN_EDGE = 200


def undirected_graph(n: int, rows: Array, columns: Array, lengths: Array) -> sparse.csr_array:
    """Each edge in both directions, once, on the host. A length of 0 stays an edge."""
    xp = array_module(rows)
    keys = xp.concatenate([rows * n + columns, columns * n + rows])
    keys, first = xp.unique(keys, return_index=True)
    starts = xp.searchsorted(keys, xp.arange(n + 1) * n)
    arrays = lengths[first % len(lengths)], (keys % n).astype(np.int32), starts.astype(np.int32)
    return sparse.csr_array(tuple(map(to_host, arrays)), shape=(n, n))


def neighbour_graph(
    points: Snapshots, squared: np.ndarray, indices: np.ndarray
) -> sparse.csr_array:
    """The connected, undirected graph of distances to the nearest neighbours."""
    ends, other_ends = joining_links(points, indices)
    rows = np.concatenate([np.repeat(np.arange(points.n), indices.shape[1]), ends])
    columns = np.concatenate([indices.ravel(), other_ends])
    squared = np.concatenate([squared.ravel(), exact_distances(points, points, ends, other_ends)])
    edges = rows, columns, np.sqrt(squared)
    has_room = _BYTES_TO_SORT_AN_EDGE * len(rows) <= points.device.spare / 2
    return undirected_graph(points.n, *(map(points.device.put, edges) if has_room else edges))


def joining_links(points: Snapshots, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ends of the shortest links from each piece of the graph to the pieces nearest it."""
    n, k = indices.shape
    edges = np.stack([np.repeat(np.arange(n), k), indices.ravel()])
    while True:
        pattern = sparse.coo_array((np.ones(edges.shape[1], bool), tuple(edges)), shape=(n, n))
        count, labels = connected_components(pattern, directed=False)
        if count == 1:
            return edges[0, n * k :], edges[1, n * k :]
        if edges.shape[1] == n * k:
            warn(
                f"The graph of {k} neighbours is in {count} pieces, which were joined by their "
                "shortest links. Raise n_neighbors if they belong together."
            )
        edges = np.concatenate([edges, _shortest_links(points, labels)], axis=1)


def _shortest_links(points: Snapshots, labels: np.ndarray) -> np.ndarray:
    norms, xp = points.device.put(points.norms), points.device.xp
    outside_largest = np.flatnonzero(labels != np.bincount(labels).argmax())
    rows = outside_largest[np.argsort(labels[outside_largest], kind="stable")]
    best: dict[int, list[tuple[float, int, int]]] = {}
    for span, products in product_blocks(points, rows, points):
        owners = labels[rows[span]]
        for piece in np.unique(owners):
            members = slice(*np.searchsorted(owners, [piece, piece + 1]))
            sources = rows[span][members]
            scores = points.device.put(points.norms[sources, None]) - 2 * products[members]
            nearest = sources[to_host(scores.argmin(axis=0))]
            squared = to_host(xp.min(scores, axis=0) + norms)
            order = np.argsort(squared, kind="stable")
            order = order[labels[order] != piece]
            firsts = np.sort(np.unique(labels[order], return_index=True)[1])[:_LINKS_A_PIECE]
            best.setdefault(piece, []).extend((squared[j], nearest[j], j) for j in order[firsts])
    links = set()
    for found in best.values():
        to_piece = {labels[j]: (min(i, j), max(i, j)) for _, i, j in sorted(found, reverse=True)}
        nearest_pieces = list(dict.fromkeys(labels[j] for *_, j in sorted(found)))
        links |= {to_piece[piece] for piece in nearest_pieces[:_LINKS_A_PIECE]}
    return np.array(sorted(links)).T


def squared_paths_through(paths: Array, indices: np.ndarray, lengths: np.ndarray) -> Array:
    """From new points, each a step of `lengths` away from its neighbours `indices` (m, k)."""
    xp = array_module(paths)
    indices, lengths = to_device_of(paths, indices), to_device_of(paths, lengths, paths.dtype)
    shortest = xp.full((len(indices), paths.shape[1]), np.inf, paths.dtype)

    def relax(rows: slice) -> None:
        for j in range(indices.shape[1]):
            through = paths[indices[rows, j]]
            through += lengths[rows, j, None]
            xp.minimum(shortest[rows], through, out=shortest[rows])
        shortest[rows] **= 2

    if is_on_gpu(paths):
        relax(slice(None))
    else:
        map_parallel(relax, spans(len(indices), 2**17 // paths.shape[1]))
    return shortest
