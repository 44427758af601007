"""SPOD, DMD and multiscale POD beside PySPOD, PyDMD and MODULO, and the jet's whole report."""

import io
import tempfile
import warnings
from contextlib import chdir, redirect_stderr, redirect_stdout
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

import gpu_dr as dr
from bench import jobs, reductions
from bench.harness import Row, best_time, optional_peer, peak_memory, time_command

DT, RANK, SPLITS = 5e-4, 20, [100.0, 300.0, 600.0]


def quietly(function):
    """The peers print, and write files where they are run."""
    with (
        tempfile.TemporaryDirectory() as folder,
        chdir(folder),
        redirect_stdout(io.StringIO()),
        redirect_stderr(io.StringIO()),
        warnings.catch_warnings(action="ignore"),
    ):
        return function()


def timed(function):
    return best_time(partial(quietly, function), patience=3)


def spod(size, settings, x):
    return dr.SPOD(3, size, window=np.hamming(size), **settings).fit(dr.load(x, dt=DT)).eigenvalues_


def pyspod(size, x):
    from pyspod.spod.standard import Standard

    settings = {"time_step": DT, "n_space_dims": 1, "n_variables": 1, "n_dft": size, "overlap": 50}
    settings |= {"mean_type": "longtime", "n_modes_save": 3, "dtype": "single"}
    with tempfile.TemporaryDirectory() as folder:
        peer = Standard(settings | {"savedir": folder})
        return quietly(lambda: peer.fit([x[..., None]]).eigs.real)


def imported(path):
    """The record, with every library loaded, so that only the job's memory counts."""
    import pyspod.spod.standard  # noqa: F401

    dr.SPOD(1, 16).fit(dr.load(np.cos(np.arange(300.0)).reshape(-1, 3), dt=1))
    return np.load(path)


def spod_rows(name, path, size, settings):
    if not optional_peer("pyspod"):
        return
    x, sides = np.load(path), (partial(spod, size, settings), partial(pyspod, size))
    given = path if "memory_limit" in settings else x
    (ours, found), (theirs, expected) = timed(lambda: sides[0](given)), timed(lambda: sides[1](x))
    ratios = found[1:-1, 0] / expected[1:-1, 0]  # it scales its eigenvalues in another way
    agrees = np.ptp(ratios) < 1e-2 * ratios.mean()
    yield Row(f"SPOD, {name}", ours, "PySPOD", theirs, 4, agrees=agrees)
    if given is x:
        used = [peak_memory(side, partial(imported, path)).added for side in sides]
        yield Row(f"SPOD memory, {name}", used[0], "PySPOD", used[1], 2, unit="bytes")


def dmd_rows(name, x, stack, settings):
    exact, model = timed(lambda: dr.DMD(RANK, "exact", **settings).fit(stack))
    ours, _ = timed(lambda: dr.DMD(RANK, **settings).fit(stack))
    peers = {}
    if modulo := optional_peer("modulo_vki"):
        peers["MODULO", 2] = lambda: modulo.ModuloVKI(x.T, n_Modes=RANK).DMD(False, 1 / DT)[1]
    if len(x) <= 5000 and (pydmd := optional_peer("pydmd")):  # beyond, it takes minutes
        peers["PyDMD", 20] = lambda: pydmd.DMD(svd_rank=RANK, exact=True).fit(x.T).eigs
    for (peer, target), job in peers.items():
        theirs, expected = timed(job)
        # MODULO's randomised SVD leaves the weak modes uncertain.
        agrees = abs(model.eigenvalues_[:3, None] - expected).min(axis=1).max() < 1e-2
        yield Row(f"exact DMD, {name}", exact, peer, theirs, target, agrees=agrees)
        yield Row(f"optimised DMD, {name}", ours, f"{peer}'s exact DMD", theirs, target)


def multiscale_rows(name, x, stack, settings):
    if not (modulo := optional_peer("modulo_vki")):
        return
    ours, model = timed(lambda: dr.MultiscalePOD(10, SPLITS, **settings).fit(stack))
    gram, _ = timed(lambda: dr.ops.gram(stack, **settings))
    peer = partial(modulo.ModuloVKI, (x - x.mean(axis=0)).T, n_Modes=10)
    filters = {"Nf": np.full(4, 101), "Ex": 103, "F_V": np.array(SPLITS), "Keep": np.ones(4)}
    filters |= {"SAT": 10, "boundaries": "reflect", "MODE": "reduced", "dt": DT}
    peers = {("fastmPOD", 2): lambda: peer().fastmPOD(SPLITS, 1 / DT)}
    if len(x) <= 5000:  # beyond, it takes minutes
        peers["mPOD", 10] = lambda: peer().mPOD(**filters)
    for (label, target), job in peers.items():
        theirs, (_, _, sizes) = timed(job)
        agrees = abs(sizes[0] ** 2 / model.eigenvalues_[0] - 1) < 0.05
        note = f"the Gram matrix alone takes {gram / ours:.0%} of ours"
        job = f"multiscale POD, {name}"
        yield Row(job, ours, f"MODULO's {label}", theirs, target, agrees=agrees, note=note)


def cases(quick):
    """A name, the rows, SPOD's block size, and whether the budget is a tenth of the record."""
    if quick:
        yield "broadband 400 x 500", jobs.broadband(400, 500), 32, False
        return
    if (jet := reductions.jet(0.1)) is not None:
        yield "noisy jet 2,000 x 13,680", jet, 128, False
    yield "wake 13,200 x 4,260", reductions.wake(13_200), 512, False
    yield "a file of 2,000 x 75,000 in a tenth of its size", jobs.broadband(2000, 75_000), 128, True


def all_rows(device, quick, folder):
    for name, x, size, is_large in cases(quick):
        np.save(path := folder / "x.npy", x)
        settings = {"device": device} | ({"memory_limit": x.nbytes / 10} if is_large else {})
        stack = dr.load(path if is_large else x, dt=DT)
        yield from spod_rows(name, path, size, settings)
        yield from dmd_rows(name, x, stack, settings)
        yield from multiscale_rows(name, x, stack, settings)
        if "jet" in name:
            np.save(path, x.reshape(-1, 2, 60, 114))
            options = "--dt", DT, "--overwrite", "--device", device
            seconds, _ = time_command("report", path, "-o", folder / "out", *options, repeats=1)
            yield Row(f"gpu-dr report, {name}", seconds, target=20, at_most=True)


def rows(device, quick):
    with tempfile.TemporaryDirectory() as folder:
        for row in all_rows(device, quick, Path(folder)):
            yield replace(row, target=None) if quick else row
