"""Shortest paths between all nodes, beside the faster of SciPy's Dijkstra and Floyd-Warshall."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

import gpu_dr as dr
from bench.harness import Row
from bench.race import race, seconds_of
from gpu_dr.datasets.wake import transient_wake

SAMPLED_SOURCES = 300  # on large graphs; SciPy's time for the rest is taken in proportion


def shapes(n):
    """Each point set's name, its points, and the numbers of neighbours to try."""
    random = np.random.default_rng(0)
    turns = 60 * np.sort(random.random(n))
    centres = 2.2 * random.standard_normal((20, 5))
    yield "long thin curve", np.column_stack([np.cos(turns), np.sin(turns), turns / 5]), [10]
    yield "sheet", random.random((n, 2)), [5, 50]
    yield "clusters", centres[np.arange(n) % 20] + random.standard_normal((n, 5)), [10]
    yield "white noise", random.standard_normal((n, 50)), [10, 50]


def difference(found, expected):
    reached = np.isfinite(expected)
    if (np.isfinite(found) != reached).any():
        return np.inf
    return np.abs(found[reached] - expected[reached]).max() / expected[reached].max()


def compare(name, graph, dtype, device, target=2):
    graph, n = graph.astype(dtype), graph.shape[0]
    job = f"shortest paths, {name}, {n:,} nodes, {np.dtype(dtype)}"
    tolerance = 1e-5 if dtype == np.float32 else 1e-13

    def ours():
        return dr.ops.shortest_paths(graph, device=device)

    if n <= 1000:
        peers = {
            "SciPy's Dijkstra": lambda: csgraph.dijkstra(graph, directed=False),
            "SciPy's Floyd-Warshall": lambda: csgraph.floyd_warshall(graph, directed=False),
        }
        return race(job, ours, peers, difference, tolerance)
    sources = np.linspace(0, n - 1, SAMPLED_SOURCES).astype(int)
    # SciPy's fastest form. Both get it, as an edge's two directions may differ by a rounding.
    graph = graph.maximum(graph.T)
    both_ways = graph.astype(np.float64)
    seconds, found = seconds_of(lambda: ours()[sources])
    theirs, expected = seconds_of(lambda: csgraph.dijkstra(both_ways, indices=sources))
    return Row(
        job,
        seconds,
        "SciPy's Dijkstra",
        theirs * n / len(sources),
        target,
        agrees=difference(found, expected) <= tolerance,
        note=f"SciPy timed on {len(sources)} sources",
    )


def rows(device, quick):
    def graph_of(points, k):
        return dr.ops.knn_graph(points, k, device=device)

    wake = graph_of(transient_wake(1200 if quick else 13_200, seed=1), 10)
    yield compare("the wake, k = 10", wake, np.float32, device, None if quick else 10)
    random = np.random.default_rng(0)
    for n in (30,) if quick else (30, 100, 400):
        yield compare("sheet, k = 10", graph_of(random.random((n, 2)), 10), np.float64, device)
    n = 200 if quick else 1000
    dense = sparse.csr_array(np.triu(random.random((n, n)), 1))
    yield compare("complete graph", dense, np.float32, device)
    if quick:
        return
    yield compare("complete graph", dense, np.float64, device)
    yield compare("the wake, k = 10", wake, np.float64, device, 10)
    for name, points, counts in shapes(6000):
        for k in counts:
            graph = graph_of(points, k)
            for dtype in (np.float32, np.float64):
                yield compare(f"{name}, k = {k}", graph, dtype, device)
