import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.sparse import csgraph
from sklearn.neighbors import kneighbors_graph

from gpu_dr.backend.arrays import is_on_gpu, to_host
from gpu_dr.backend.device import select_device
from gpu_dr.errors import InputError, MemoryLimitError
from gpu_dr.ops.paths import relaxation
from gpu_dr.ops.paths.lengths import path_lengths, shortest_paths


def neighbour_graph(points, k=4):
    graph = sparse.csr_array(kneighbors_graph(points, k, mode="distance"))
    return graph.maximum(graph.T)


def awkward_graph(n):
    """Directed, with a hub, lengths over many decades, zeros, loops, and nodes cut off."""
    rng = np.random.default_rng(n)
    dense = np.where(rng.random((n, n)) < 2 / n, 10 ** rng.uniform(-6, 3, (n, n)), np.nan)
    dense[rng.random((n, n)) < 0.3 / n] = 0
    dense[0, ::2] = 50
    dense[-2:], dense[:, -2:] = np.nan, np.nan
    edges = np.nonzero(~np.isnan(dense))
    return sparse.csr_array((dense[edges], edges), (n, n))


@pytest.mark.parametrize("method", ["dijkstra", "floyd"])
@pytest.mark.parametrize(("real", "n"), [(np.float32, 139), (np.float64, 75), (np.float32, 1)])
def test_an_awkward_graph_matches_scipy(engine, method, real, n):
    graph = awkward_graph(n).astype(real)
    before = graph.data.copy()
    found = shortest_paths(graph, method, device=engine.name)
    assert isinstance(found, np.ndarray) and found.dtype == real
    assert_allclose(found, csgraph.dijkstra(graph, directed=False), rtol=8 * np.finfo(real).eps)
    assert_array_equal(graph.data, before)


@pytest.mark.parametrize("sources", [[250, 3, 3, 17, 299, 0, 250, 8, 90, 91, 140], []])
def test_squared_lengths_from_chosen_sources(engine, sources):
    graph = neighbour_graph(np.random.default_rng(0).random((300, 2)))
    found = path_lengths(graph, engine, np.float32, np.array(sources), squared=True)
    assert is_on_gpu(found) == engine.is_gpu
    assert_allclose(to_host(found), csgraph.dijkstra(graph)[sources] ** 2, rtol=2e-6)


def test_a_dense_graph_squared(engine):
    graph = neighbour_graph(np.random.default_rng(0).random((70, 2)), 30)
    found = path_lengths(graph, engine, np.float64, squared=True)
    assert_allclose(to_host(found), csgraph.dijkstra(graph) ** 2, rtol=1e-14)


def test_a_ring_has_its_closed_form(engine):
    n, nodes = 67, np.random.default_rng(0).permutation(67)
    graph = sparse.coo_matrix((np.ones(n, int), (nodes, np.roll(nodes, 1))))
    apart = abs(np.arange(n)[:, None] - np.arange(n))
    found = shortest_paths(graph, device=engine.name)
    assert_array_equal(found[nodes][:, nodes], np.minimum(apart, n - apart))


@pytest.mark.parametrize("method", ["dijkstra", "floyd"])
def test_zero_is_an_edge_and_infinity_is_none(engine, method):
    graph = sparse.csr_array(([0.0, 5.0, -0.0, np.inf], ([0, 1, 1, 2], [1, 0, 2, 3])), (4, 4))
    expected = np.where(np.equal.outer(*[[0, 0, 0, 1]] * 2), 0, np.inf)
    assert_array_equal(shortest_paths(graph, method, device=engine.name), expected)


def test_a_graph_on_the_gpu_gets_its_result_there(gpu):
    from cupyx.scipy.sparse import csr_matrix

    found = shortest_paths(csr_matrix(sparse.csr_matrix(np.diag([1.0, 2.0], 1))))
    assert_array_equal(found.get(), [[0, 1, 3], [1, 0, 2], [3, 2, 0]])


@pytest.mark.parametrize("method", ["dijkstra", "floyd"])
def test_only_the_result_is_large(method):
    graph, device = (
        neighbour_graph(np.random.default_rng(0).random((2300, 2))),
        select_device("cpu"),
    )
    path_lengths(graph, device, np.float32, method=method)  # compiles
    tracemalloc.start()
    found = path_lengths(graph, device, np.float32, method=method)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.25 * found.nbytes
    assert_allclose(found[::97], csgraph.dijkstra(graph, indices=range(0, 2300, 97)), rtol=2e-6)


def test_a_long_search_is_cut_into_launches(simulated, monkeypatch):
    monkeypatch.setattr(relaxation, "_NODES_A_LAUNCH", 1)
    graph = neighbour_graph(np.random.default_rng(0).random((140, 2)))
    found = path_lengths(graph, select_device("cuda"), np.float64)
    # Two blocks at a time: for eight landmarks, and then for five groups of sources.
    assert simulated.launched["relax"] == 4 + 3 and simulated.counts["event_waits"] == 3 + 2
    assert_allclose(found.get(), csgraph.dijkstra(graph), rtol=1e-14)


def test_no_synchronisation_between_steps(simulated):
    graph, device = awkward_graph(70), select_device("cuda")
    simulated.counts.clear()
    for method in ("dijkstra", "floyd"):
        path_lengths(graph + graph.T, device, np.float32, method=method)
    assert simulated.counts["launches"] and simulated.counts["waits"] == 1  # for the landmarks


@pytest.mark.parametrize(
    ("graph", "method", "cause"),
    [
        (np.eye(3), "auto", "sparse"),
        (sparse.csr_array(np.ones((2, 3))), "auto", r"\(2, 3\)"),
        (sparse.csr_array([[0, -1.0], [np.nan, 0]]), "auto", "2 of the graph's 2 edges"),
        (sparse.csr_array([[1j]]), "auto", "real"),
        (sparse.csr_array(([1.0], [7], [0, 1, 1]), (2, 2)), "auto", "inconsistent"),
        (sparse.csr_array(([1.0], [1], [0, 5, 1]), (2, 2)), "auto", "inconsistent"),
        (sparse.eye_array(2), "bellman", "bellman"),
    ],
)
@pytest.mark.parametrize("engine", ["library", "twin"], indirect=True)
def test_bad_input_is_named(engine, graph, method, cause):
    with pytest.raises(InputError, match=cause):
        shortest_paths(graph, method)


def test_repeated_entries_add_up(engine):
    graph = sparse.csr_array(([1.0, 2.0], [1, 1], [0, 2, 2]), (2, 2))
    assert shortest_paths(graph, device=engine.name)[1, 0] == 3


def test_a_result_beyond_the_budget_is_refused():
    with pytest.raises(MemoryLimitError, match="8,000,000 bytes"):
        shortest_paths(sparse.eye_array(1000), memory_limit=1e6)
