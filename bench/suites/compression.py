"""Archive sizes beside float32 POD factors, ZFP and SZ3, each at our measured error."""

import io
import math
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np

from bench.harness import DATA, Row, best_time
from gpu_dr.api.load import load
from gpu_dr.workflows.compression import compress
from gpu_dr.workflows.compression.search import Goal, find_step
from gpu_dr.workflows.synthetic.particles import particle_images


def rows(device, quick):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "run.h5"
        if quick:
            yield from _case("waves", _waves(), (0.1,), path, device, targets=False)
        elif (jet := DATA / "jet" / "jet.npz").exists():
            velocity = np.load(jet)["velocity"].astype(np.float32) / 1000
            yield from _case("jet", velocity, (0.1, 0.3, 0.5), path, device, targets=True)
        else:
            print(f"skipped the jet: no {jet}")
        images = particle_images(8, (64, 64)) if quick else particle_images(60, (512, 512))
        yield from _case("particle images", images, (0.1, 0.3), path, device, targets=False)


def _waves():
    time, component, y, x = np.ogrid[:200, :2, -2:2:30j, 0:12:71j]
    flow = np.exp(-(y**2)) * sum(np.cos(k * (x - time / 5) + component) / k for k in (1, 2, 3))
    return (flow + np.random.default_rng(0).normal(0, 0.02, flow.shape)).astype(np.float32)


def _case(name, data, errors, path, device, targets):
    fluctuation = (data - data.mean(axis=0, dtype=float)).astype(np.float32)
    flat = fluctuation.reshape(len(data), -1)
    left_out = np.cumsum(np.linalg.eigvalsh((flat @ flat.T).astype(float)))
    for error in errors:
        job = f"{name} at error {error}"
        seconds, result = best_time(
            lambda error=error: compress(data, path, error, overwrite=True, device=device),
            repeats=2,
        )
        decoding, decoded = best_time(lambda: np.asarray(load(path)))
        wrong = _distance(decoded, data)
        size = {"ours": result.stored_bytes, "unit": "bytes"}
        agrees = result.reference != "mean" or wrong <= error * math.sqrt(left_out[-1])
        factors = 4 * np.count_nonzero(left_out > wrong**2) * sum(flat.shape)
        target = 3 if targets else None
        yield Row(
            job, peer="float32 POD factors", theirs=factors, target=target, agrees=agrees, **size
        )
        peers = list(_peers(fluctuation, wrong))
        for peer, n_bytes, _ in peers:
            target = 2 if targets and n_bytes == min(each[1] for each in peers) else None
            yield Row(job, peer=peer, theirs=n_bytes, target=target, **size)
        yield Row(f"{job}: compress and check", seconds)
        for peer, _, theirs in peers:
            note = "(the peer's search for its tolerance included)"
            yield Row(f"{job}: meet the error", seconds, peer, theirs, note=note)
        yield Row(f"{job}: decode all", decoding)
    stack = load(path)
    yield Row(f"{name}: read one snapshot", best_time(lambda: stack[len(stack) // 2])[0])


def _peers(fluctuation, wrong):
    """Each peer's bytes at the error `wrong`, and the seconds that it takes to get there.

    They are given every advantage: the mean for free, and a whole component as one 3-D chunk.
    """
    try:
        import hdf5plugin
    except ImportError:
        print("skipped ZFP and SZ3: hdf5plugin is not installed")
        return
    volumes = np.moveaxis(fluctuation.reshape(len(fluctuation), -1, *fluctuation.shape[-2:]), 1, 0)
    rms = wrong / math.sqrt(fluctuation.size)
    for peer, codec, guess in (
        ("SZ3", lambda tolerance: hdf5plugin.SZ3(absolute=tolerance), 2 * rms),
        ("ZFP", lambda tolerance: hdf5plugin.Zfp(accuracy=tolerance), 40 * rms),
    ):
        curve = {}

        def measure(tolerance, codec=codec, curve=curve):
            n_bytes, error = _round_trip(volumes, codec(tolerance))
            curve[error] = n_bytes
            return error

        start = time.perf_counter()
        goal = Goal("error", wrong, guess / 1e3, guess * 1e3)
        tolerance, _ = find_step(measure, goal, guess, slack=0.03, trials=3)
        seconds = time.perf_counter() - start
        while max(curve) < wrong:  # ZFP moves in powers of two, so read between two of them
            measure(tolerance := 2 * tolerance)
        errors, sizes = np.log(sorted(curve.items())).T
        yield peer, round(math.exp(np.interp(math.log(wrong), errors, sizes))), seconds


def _round_trip(volumes, codec):
    buffer = io.BytesIO()
    with h5py.File(buffer, "w") as file:
        for number, volume in enumerate(volumes):
            file.create_dataset(str(number), data=volume, chunks=volume.shape, **codec)
    with h5py.File(buffer, "r") as file:
        stored = [file[str(number)] for number in range(len(volumes))]
        error = math.hypot(*(_distance(a[()], b) for a, b in zip(stored, volumes, strict=True)))
        return sum(dataset.id.get_storage_size() for dataset in stored), error


def _distance(first, second):
    return math.hypot(
        *(np.linalg.norm(a - b.astype(float)) for a, b in zip(first, second, strict=True))
    )
