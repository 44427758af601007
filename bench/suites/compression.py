"""Archives beside float32 POD factors, ZFP and SZ3, each at the error that ours reached.

The peers are given every advantage in size: the mean for free, and a whole component as one
3-D chunk. They take a bound on each value, so meeting a norm takes them a search.
"""

import bz2
import io
import math
import tempfile
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import h5py
import numpy as np
from scipy.ndimage import median_filter

import gpu_dr as dr
from bench.harness import (
    Row,
    best_time,
    optional_data,
    optional_peer,
    peak_memory,
    time_command,
    time_python,
)
from bench.reductions import JETS, with_noise
from bench.suites.background_accuracy import WRONG, vectors
from gpu_dr.compression.search import Goal, find_step
from gpu_dr.datasets.particles import particle_images
from gpu_dr.datasets.wake import transient_wake

_PEERS = {"SZ3": ("SZ3", "absolute", 2), "ZFP": ("Zfp", "accuracy", 40)}  # with a first guess
_PEER_SCRIPT = """
import sys, h5py, hdf5plugin, numpy as np
data = np.load(sys.argv[1])
volumes = np.moveaxis(data - data.mean(axis=0), 1, 0)
with h5py.File(sys.argv[2], "w") as file:
    for number, volume in enumerate(volumes):
        codec = hdf5plugin.SZ3(absolute=float(sys.argv[3]))
        file.create_dataset(str(number), data=volume, chunks=volume.shape, **codec)
with h5py.File(sys.argv[2]) as file:
    print([np.linalg.norm(file[str(n)][()] - volume) for n, volume in enumerate(volumes)])
"""


@dataclass(frozen=True)
class _Trip:
    """A peer's writing and reading at one tolerance."""

    tolerance: float
    n_bytes: int
    writing: float
    reading: float


def rows(device, quick):
    with tempfile.TemporaryDirectory() as folder:
        case = partial(_case, folder=Path(folder), device=device)
        if not quick and (jet := optional_data("jet")):
            velocity = np.load(jet / "jet.npz")["velocity"].astype(np.float32) / 1000
            for name, noise in JETS.items():
                fields = with_noise(velocity, noise)
                yield from case(name, fields, (0.02, 0.1, 0.3), targets=True, by_command=True)
            yield from _compact_models(name, fields, Path(folder), device)
        wake = np.asarray(transient_wake(100 if quick else 500))
        yield from case("short wake", wake, (0.2,), by_command=True)
        images = particle_images(8, (64, 64)) if quick else particle_images(60, (512, 512))
        yield from case("particle images", images, (0.3,) if quick else (0.1, 0.3))
        if not quick and (airfoil := optional_data("airfoil")):
            yield from _real_images(airfoil, Path(folder), device)
        if not quick:
            yield from _compact_models(
                "wake", np.asarray(transient_wake(4400)), Path(folder), device
            )
            yield from _beyond_the_budget(Path(folder), device)


def _case(name, data, errors, folder, device, targets=False, by_command=False):
    path, fluctuation = folder / "run.h5", (data - data.mean(axis=0, dtype=float)).astype("f4")
    flat = fluctuation.reshape(len(data), -1)
    left_out = np.cumsum(np.linalg.eigvalsh((flat @ flat.T).astype(float)))
    for error in errors:
        job = f"{name} at error {error}"
        compress = partial(dr.compress, data, path, error, overwrite=True, device=device)
        seconds, result = best_time(compress, repeats=2)
        decoding, decoded = best_time(lambda: np.asarray(dr.load(path)))
        wrong = _distance(decoded, data)
        agrees = bool(wrong <= error * math.sqrt(left_out[-1]))
        size = partial(Row, job, result.stored_bytes, unit="bytes", agrees=agrees)
        factors = 4 * int(np.count_nonzero(left_out > wrong**2)) * sum(flat.shape)
        yield size("float32 POD factors", factors, target=3 if targets else None)
        peers = {peer: _search(peer, fluctuation, wrong) for peer in _PEERS if _plugins()}
        for peer, (n_bytes, searching, trip) in peers.items():
            yield size(peer, n_bytes, target=(2 if error > 0.1 else 1) if targets else None)
            note = f"(with the peer's search; one unchecked write takes it {trip.writing:.2g} s)"
            yield Row(f"{job}: compress and check", seconds, peer, searching, 2, note=note)
            yield Row(f"{job}: decode all", decoding, peer, trip.reading, 1)
        if not peers:
            yield Row(f"{job}: compress and check", seconds)
            yield Row(f"{job}: decode all", decoding)
    stack = dr.load(path)
    yield Row(f"{name}: read one snapshot", best_time(lambda: stack[len(stack) // 2])[0])
    if by_command:
        trip = peers["SZ3"][2] if peers else None
        yield from _commands(job, data, errors[-1], trip, folder, device)


def _real_images(source, folder, device):
    (raw := folder / "airfoil").mkdir()
    for packed in source.glob("*.bz2"):
        (raw / packed.stem).write_bytes(bz2.decompress(packed.read_bytes()))
    frames, path = dr.load(raw), folder / "airfoil.h5"
    compress = partial(dr.compress, frames, path, overwrite=True, device=device)
    seconds, result = best_time(compress, repeats=2)
    agrees = np.array_equal(dr.load(path), frames)
    yield Row(
        "airfoil, lossless: size",
        result.stored_bytes,
        "its files",
        result.original_bytes,
        1.95,
        unit="bytes",
        agrees=agrees,
    )
    yield Row(
        "airfoil, lossless: compress and check",
        frames.nbytes / seconds / 1e6,
        target=40,
        unit="MB/s",
    )
    result = compress(0.1)
    yield Row(
        "airfoil at error 0.1: size",
        result.stored_bytes,
        "its files",
        result.original_bytes,
        unit="bytes",
    )
    if openpiv := optional_peer("openpiv.pyprocess"):
        pairs = (
            np.asarray(each[:12]).reshape(6, 2, *frames.shape[1:])
            for each in (frames, dr.load(path))
        )
        before, after = (vectors(openpiv, each) for each in pairs)
        usual = median_filter(np.nan_to_num(before), (1, 1, 5, 5))
        wrong = [~(np.linalg.norm(each - usual, axis=1) < 2 * WRONG) for each in (before, after)]
        counts = [each.sum(0)[:48, :78].reshape(6, 8, 6, 13).sum((1, 3)) for each in wrong]
        excess = (counts[1] - counts[0]) / np.sqrt(1 + counts[0])
        job = "airfoil at error 0.1: more wrong OpenPIV vectors, in the worst of 36 regions"
        note = f"in all {counts[1].sum()} against {counts[0].sum()}"
        yield Row(
            job, float(excess.max()), target=2, at_most=True, unit="standard deviations", note=note
        )


def _compact_models(name, data, folder, device):
    tested = np.arange(len(data)) // 50 % 5 == 2
    known, new = data[~tested], data[tested]
    for method in (dr.KernelPCA, dr.Isomap, dr.LLE):
        full = method(3, device=device).fit(known)
        (small := full.compact()).save(path := folder / "model.h5", overwrite=True)
        job, share = f"{name}, compact {method.__name__}", 100 * path.stat().st_size / known.nbytes
        note, worse = f"{small.n_modes_} modes", 100 * (small.score(new) / full.score(new) - 1)
        yield Row(f"{job}: size", share, target=3, at_most=True, unit="% of the data", note=note)
        yield Row(
            f"{job}: held-out error", 100 + worse, target=102, at_most=True, unit="% of the full"
        )


def _commands(job, data, error, trip, folder, device):
    np.save(record := folder / "record.npy", data)
    archive, back = folder / "command.h5", folder / "back.npy"
    run = partial(time_command, repeats=2, patience=1)
    options = "--overwrite", "--device", device
    seconds, _ = run("compress", record, "--error", error, "-o", archive, *options)
    decoding, _ = run("decode", archive, "-o", back, *options)
    agrees = bool(_distance(np.load(back), data) <= error * _distance(data, [data.mean(axis=0)]))
    row = Row(f"{job}: gpu-dr compress", seconds, agrees=agrees)
    if trip:
        arguments = record, folder / "peer.h5", trip.tolerance
        row.theirs, _ = time_python("-c", _PEER_SCRIPT, *arguments, repeats=2, patience=1)
        row.peer, row.note = "a script with SZ3", "(which is told its tolerance, and checks once)"
    yield row
    yield Row(f"{job}: gpu-dr decode", decoding, agrees=agrees)


def _beyond_the_budget(folder, device):
    transient_wake().save(record := folder / "wake.npy")
    budget = record.stat().st_size // 4
    job = partial(_compress_file, record, folder / "wake.h5", device, budget)
    footprint, name = (
        peak_memory(job, _warm_up),
        "whole wake at error 0.2, on a quarter of its size",
    )
    yield Row(f"{name}: compress and check", footprint.seconds)
    yield Row(f"{name}: memory", footprint.added, target=budget, at_most=True, unit="bytes")


def _warm_up():
    with tempfile.TemporaryDirectory() as folder:
        dr.compress(transient_wake(20), Path(folder, "run.h5"), 0.2, device="cpu")


def _compress_file(record, archive, device, budget, _):
    return dr.compress(dr.load(record), archive, 0.2, device=device, memory_limit=budget)


def _plugins():
    return optional_peer("hdf5plugin")


def _search(peer, fluctuation, wrong):
    """The peer's bytes at the error `wrong`, its seconds to get there, and its last round trip."""
    codec, setting, guess = _PEERS[peer]
    volumes = np.moveaxis(fluctuation.reshape(len(fluctuation), -1, *fluctuation.shape[-2:]), 1, 0)
    guess *= wrong / math.sqrt(fluctuation.size)
    trips, codec = {}, getattr(_plugins(), codec)

    def measure(tolerance):
        error, trips[error] = _round_trip(volumes, codec(**{setting: tolerance}), tolerance)
        return error

    goal = Goal("error", wrong, guess / 1e3, guess * 1e3)
    tolerance, _ = find_step(measure, goal, guess, slack=0.04, trials=3)
    seconds = sum(trip.writing + trip.reading for trip in trips.values())
    kept = trips[max(error for error in trips if error <= wrong)]
    while max(trips) < wrong:  # ZFP moves in powers of two, so read between two of them
        measure(tolerance := 2 * tolerance)
    errors, sizes = np.log([(error, trips[error].n_bytes) for error in sorted(trips)]).T
    return round(math.exp(np.interp(math.log(wrong), errors, sizes))), seconds, kept


def _round_trip(volumes, codec, tolerance):
    buffer, start = io.BytesIO(), time.perf_counter()
    with h5py.File(buffer, "w") as file:
        for number, volume in enumerate(volumes):
            file.create_dataset(str(number), data=volume, chunks=volume.shape, **codec)
    written = time.perf_counter()
    with h5py.File(buffer, "r") as file:
        stored = [file[str(number)] for number in range(len(volumes))]
        decoded = [dataset[()] for dataset in stored]
        n_bytes = sum(dataset.id.get_storage_size() for dataset in stored)
    trip = _Trip(tolerance, n_bytes, written - start, time.perf_counter() - written)
    return math.hypot(*map(_distance, decoded, volumes)), trip


def _distance(first, second):
    pairs = zip(first, np.broadcast_to(second, first.shape), strict=True)
    return math.hypot(*(np.linalg.norm(a - b.astype(float)) for a, b in pairs))
