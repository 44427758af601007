"""Records beyond one matrix, beyond the memory budget and beyond one process."""

import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from scipy.spatial import procrustes
from sklearn.datasets import make_swiss_roll

import gpu_dr as dr
from bench import reductions
from bench.harness import Row, best_time, optional_peer, peak_memory


def swiss_roll(n):
    """Snapshots of 512 values, and their true places on the unrolled sheet."""
    points, angle = make_swiss_roll(n, random_state=3)
    arc = (angle * np.hypot(1, angle) + np.arcsinh(angle)) / 2
    turn = np.linalg.qr(np.random.default_rng(3).standard_normal((512, 3)))[0].T
    return points.astype(np.float32) @ turn.astype(np.float32), np.column_stack([arc, points[:, 1]])


def unroll(device, roll):
    return procrustes(roll[1], dr.Isomap(2, n_landmarks=500, device=device).fit_transform(roll[0]))[
        2
    ]


def landmark_rows(n, device):
    run = peak_memory(partial(unroll, device), partial(swiss_roll, n))
    job, promised = f"isomap, 500 landmarks, Swiss roll {n:,} x 512", n == 200_000
    note, unrolled = f"disparity {run.result:.1e}", run.result < 0.01
    yield Row(job, run.seconds, None, None, 60 if promised else None, True, "s", unrolled, note)
    yield Row(f"{job}, memory", run.total / 1e9, None, None, 4 if promised else None, True, "GB")


def fit_roll(model, roll):
    model.fit(roll[0])


def other_method_rows(n, device):
    for method in ("kpca", "mds", "lle"):
        settings = {} if method == "lle" else {"n_landmarks": 500}
        model = reductions.ours(method, 2, device=device, **settings)
        run = peak_memory(partial(fit_roll, model), partial(swiss_roll, n))
        job = f"{method}, {'500 landmarks, ' * bool(settings)}Swiss roll {n:,} x 512"
        yield Row(job, run.seconds, note=f"{run.total / 1e9:.1f} GB")


def fit_file(model, path):
    return model.fit(np.load(path, mmap_mode="r")).eigenvalues_


def out_of_core_rows(device):
    """A wake 18 times over, with fresh noise: its energy is known from one copy."""
    x, copies, random = reductions.wake(), 18, np.random.default_rng(0)
    expected = dr.POD(3).fit(x).eigenvalues_ * copies
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "x.npy"
        stored = np.lib.format.open_memmap(path, "w+", x.dtype, (copies * len(x), x.shape[1]))
        noise = 0.05 * random.standard_normal(x.shape, np.float32)
        for copy in stored.reshape(copies, *x.shape):
            np.add(x, noise[random.permutation(len(x))], out=copy)
        name = f"{len(stored):,} x 4,260 on disk (4 GB), memory_limit=1e9"
        stored.flush()
        del stored, copy, noise, x
        run = peak_memory(partial(fit_file, dr.POD(3, device=device, memory_limit=1e9), path))
        same = reductions.agree("pod", run.result, expected)
        yield Row(f"pod fit, {name}", run.seconds, agrees=same)
        yield Row(f"pod fit, {name}, memory", run.added / 1e9, target=1, at_most=True, unit="GB")


def dask_rows(name, x, device):
    if optional_peer("distributed") is None:
        return
    import dask.array as da
    from distributed import Client, LocalCluster

    exact = dr.POD(3).fit(x).singular_values_
    settings = {"threads_per_worker": 1, "dashboard_address": "127.0.0.1:0", "host": "127.0.0.1"}
    with LocalCluster(**settings) as cluster, Client(cluster) as client:
        pieces = [client.scatter(piece, direct=True) for piece in np.array_split(x, 8)]
        shapes = [piece.shape for piece in np.array_split(x, 8)]
        array = da.concatenate(list(map(da.from_delayed, pieces, shapes, [x.dtype] * 8))).persist()

        def peer(iterations):
            factors = da.linalg.svd_compressed(
                array - array.mean(axis=0), 3, n_power_iter=iterations
            )
            return da.compute(*factors)[1]

        iterations = next(i for i in (0, 1, 2, 4, 8, 16, 32) if np.allclose(peer(i), exact, 1e-3))
        theirs, _ = best_time(lambda: peer(iterations))
        ours, pod = best_time(lambda: dr.POD(3, device=device).fit(array), repeats=4)
    same, note = bool(np.allclose(pod.singular_values_, exact, 1e-3)), f"n_power_iter={iterations}"
    yield Row(f"pod fit on Dask, {name}", ours, "svd_compressed", theirs, 2, agrees=same, note=note)


def rows(device, quick):
    warnings.simplefilter("ignore")
    for n in (20_000,) if quick else (20_000, 200_000, 1_000_000):
        yield from landmark_rows(n, device)
    if not quick:
        yield from other_method_rows(200_000, device)
        yield from out_of_core_rows(device)
        yield from dask_rows("wake 13,200 x 4,260", reductions.wake(), "cpu")
        for name, noise in reductions.JETS.items():
            if (jet := reductions.jet(noise)) is not None:
                yield from dask_rows(name, jet, "cpu")
