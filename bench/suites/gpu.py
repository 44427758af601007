"""The goals for an H100, beside PyTorch, plain CuPy and cuML. It has rows only on a GPU."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse

import gpu_dr as dr
from bench.gpu_peers import array_libraries, cuml_search
from bench.harness import Row, skip
from bench.race import race, relative_difference, seconds_of
from bench.suites.lasso import problems
from gpu_dr.backend.device import select_device
from gpu_dr.background.mode_sums import store_less_modes
from gpu_dr.datasets.wake import transient_wake
from gpu_dr.ops.distances.kernel_matrix import distances_to_kernel, gram_to_squared_distances
from gpu_dr.ops.paths.lengths import path_lengths
from gpu_dr.ops.products.convert import convert_and_centre


@dataclass(frozen=True)
class Sizes:
    snapshots: int = 13_200
    most_snapshots: int = 100_000
    nodes: int = 16_384
    frames: int = 1000
    pixels: int = 1024**2
    problems: int = 200_000


QUICK = Sizes(2000, 4000, 2048, 50, 512**2, 2000)


def finished(function):
    """Launches return at once, so the clock must wait for the GPU."""
    import cupy

    def run():
        result = function()
        cupy.cuda.get_current_stream().synchronize()
        return result

    return run


def wake_rows(n):
    x, libraries = np.asarray(transient_wake(n, seed=1)).reshape(n, -1), array_libraries()

    def against(job, ours, step, *arguments, **others):
        steps = {name: getattr(library, step) for name, library in libraries.items()} | others
        peers = {name: partial(step, x, *arguments) for name, step in steps.items() if step}
        return race(f"{job}, wake of {n:,}", ours, peers, relative_difference, 1e-2, target=2)

    model = dr.Isomap(3, device="cuda")
    row = against("Isomap", lambda: model.fit(x).eigenvalues_, "isomap_eigenvalues", 10, 3)
    yield Row(f"{row.job}, from host memory", row.ours, target=0.25, at_most=True)
    yield row
    pod = dr.POD(3, device="cuda")
    yield against("POD", lambda: pod.fit(x).singular_values_, "singular_values", 3)
    knn = partial(dr.ops.knn, x, 10, device="cuda")
    yield against("knn", lambda: knn()[0], "knn_distances", 10, cuML=cuml_search())


def large_isomap_rows(n):
    if select_device("cuda").memory_limit < 4.5 * n * n:
        skip(f"exact Isomap of {n:,} snapshots needs a larger GPU")
        return
    wake = transient_wake(n, seed=1)
    seconds, _ = seconds_of(lambda: dr.Isomap(3, device="cuda").fit(wake).eigenvalues_)
    yield Row(f"exact Isomap, wake of {n:,}", seconds, target=20, at_most=True)


def floyd_row(n):
    nodes = np.arange(n)
    ring = sparse.csr_array((np.ones(n), (nodes, np.roll(nodes, 1))))
    job = partial(path_lengths, ring + ring.T, select_device("cuda"), np.float32, method="floyd")
    seconds, lengths = seconds_of(finished(job))
    return Row(
        f"Floyd-Warshall, {n:,} nodes",
        n**3 / 2 / seconds,
        target=11e12,
        unit="additions and minima/s",
        agrees=np.array_equal(lengths[0].get(), np.minimum(nodes, n - nodes)),
        note="n³ / 2 of each, by symmetry",
    )


def streaming_rows(frames):
    """Bytes read and written a second, over those of a copy."""
    import cupy

    (n, p), images = frames.shape, cupy.asarray(frames)
    floats, cleaned = images.astype(np.float32), cupy.empty_like(images)
    copy = finished(partial(cupy.copyto, cupy.empty_like(floats), floats))
    bandwidth = 2 * floats.nbytes / seconds_of(copy)[0]
    modes, strengths, norms = floats[:3].copy(), cupy.full((n, 3), 0.1), cupy.ones(n + p)
    jobs = {
        "convert": (5, convert_and_centre, images, modes[0], None, np.float32, floats),
        "distances": (8, gram_to_squared_distances, floats, norms[:n], norms[n:]),
        "kernel matrix": (8, distances_to_kernel, floats, 1e-3),
        "background": (2, store_less_modes, cleaned, images, strengths, modes, (0, 255)),
    }
    for name, (bytes_an_entry, *call) in jobs.items():
        share = bytes_an_entry * n * p / seconds_of(finished(partial(*call)))[0] / bandwidth
        yield Row(f"{name}, {n:,} x {p:,}", share, target=0.7, unit="of copy bandwidth")


def link_row(frames):
    import cupy

    link, _ = seconds_of(finished(partial(cupy.empty(frames.shape, frames.dtype).set, frames)))
    seconds, gram = seconds_of(lambda: dr.ops.gram(frames, device="cuda"))
    first = frames[:2].astype(np.float64)
    return Row(
        f"Gram matrix of {len(frames):,} images from pinned memory",
        link / seconds,
        target=0.8,
        unit="of the link's speed",
        agrees=relative_difference(gram[:2, :2], first @ first.T) < 1e-6,
    )


def lasso_row(n):
    import cupy

    a, y = map(cupy.asarray, problems("random", n, 40, 200, True, np.float32))
    seconds, result = seconds_of(finished(lambda: dr.ops.lasso(a, y, 0.05, device="cuda")))
    solved = bool(result.converged.all())
    return Row("LASSO, 40 x 200", n / seconds, target=2e6, unit="problems/s", agrees=solved)


def rows_at(sizes):
    import cupyx

    yield from wake_rows(sizes.snapshots)
    yield floyd_row(sizes.nodes)
    frames = cupyx.empty_pinned((sizes.frames, sizes.pixels), np.uint8)
    frames[...] = np.random.default_rng(0).integers(0, 256, frames.shape, np.uint8)
    yield from streaming_rows(frames)
    yield link_row(frames)
    yield lasso_row(sizes.problems)
    yield from large_isomap_rows(sizes.most_snapshots)


def rows(device, quick):
    if device != "cuda":
        skip("the GPU goals are unmeasured without --device cuda")
    elif quick:
        yield from (replace(row, target=None) for row in rows_at(QUICK))
    else:
        large = select_device("cuda").memory_limit > 12e9
        yield from rows_at(Sizes() if large else Sizes(frames=200))
