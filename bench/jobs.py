"""Whole jobs on generated records, from host memory to a result there.

Each job is a function of the device. It gives figures by which two devices can be compared.
"""

from dataclasses import dataclass
from functools import cache, partial

import numpy as np

import gpu_dr as dr
from bench.reductions import METHODS, ours, spectrum
from bench.reductions import wake as wake_rows
from gpu_dr.backend.threads import map_parallel


@dataclass(frozen=True)
class Sizes:
    snapshots: int = 13_200
    fields: tuple[int, int] = (2000, 13_680)  # as the jet's
    frames: int = 2000
    side: int = 1024
    queries: int = 2000


QUICK = Sizes(600, (200, 1000), 40, 128, 20)


def broadband(n, p):
    """Smooth in time, with a slowly falling spectrum over a floor of noise, as turbulence is."""
    random, rank = np.random.default_rng(2), min(200, n // 4)
    signals = random.standard_normal((n + 16, rank), np.float32)
    signals = np.lib.stride_tricks.sliding_window_view(signals, 17, 0) @ np.hanning(17)
    signals = (signals * np.arange(1, rank + 1) ** -0.6).astype(np.float32)
    fields = signals @ random.standard_normal((rank, p), np.float32)
    return 10 + fields + 0.3 * random.standard_normal((n, p), np.float32)


def particle_frames(n, side, bits):
    """Backgrounds and particles in new pairings, as drawing each frame anew takes too long."""
    drawn = dr.ParticleSequence(min(n, 48), (side, side), seed=4, bits=bits)
    particles = np.asarray(drawn.ideal)
    light = np.asarray(drawn.images) - np.minimum(np.asarray(drawn.images), particles)
    frames = np.empty((n, side, side), particles.dtype)

    def draw(i):
        lit = light[i % len(light)]
        spots = np.roll(particles[i % len(light)], (7 * i, 13 * i), (0, 1))
        np.add(lit, np.minimum(spots, 2**bits - 1 - lit), out=frames[i])

    map_parallel(draw, range(n))
    return frames


def fit(method, record, device):
    return spectrum(method, ours(method, device=device).fit(record()))


def many_modes(record, device):
    return dr.POD(min(100, len(record()) // 4), device=device).fit(record()).eigenvalues_


def round_trip(method, record, device):
    """Fit on the even snapshots; encode and decode the odd ones."""
    model = ours(method, device=device).fit(record()[::2])
    new = record()[1::2]
    return np.linalg.norm((model.decode(model.encode(new)) - new)[::16])


def comparison(record, device):
    return np.array([row["error"] for row in dr.compare(record(), device=device).rows])


def cleaning(method, record, device):
    return np.asarray(dr.remove_background(record(), method, device=device))[::50, ::8].std()


def compression(record, folder, device):
    dr.compress(record(), folder / "archive.h5", 0.2, overwrite=True, device=device)
    return (folder / "archive.h5").stat().st_size


def regimes(count):
    (records, dt), random = dr.cylinder_pressure(), np.random.default_rng(0)
    library = cache(lambda device: dr.RegimeClassifier(device=device).fit(records, dt))
    series = records["Re60"]
    frames = random.integers(len(series) // 4, size=(count, 30))
    sensors = random.integers(series.shape[1], size=frames.shape)
    query = frames * dt, sensors, random.normal(series[frames, sensors], 0.05)
    return lambda device: np.mean(library(device).classify(*query).known)


def jobs(sizes, folder):
    """Each job by name. A record is made when the first job asks for it."""
    (n, p), side = sizes.fields, f"{sizes.side}²"
    wake = cache(lambda: wake_rows(sizes.snapshots))
    fields = cache(partial(broadband, n, p))
    bytes_, words = (cache(partial(particle_frames, sizes.frames, sizes.side, b)) for b in (8, 12))
    few = max(20, sizes.frames // 20)
    records = {
        f"wake {sizes.snapshots:,} x 4,260": wake,
        f"broadband {n:,} x {p:,}": fields,
        f"8-bit images {few:,} x {side}": lambda: bytes_()[:few],
        f"8-bit images {sizes.frames:,} x {side}": bytes_,
        f"12-bit images {sizes.frames:,} x {side}": words,
    }
    found, named = {}, list(records.items())
    for name, record in named:
        methods = METHODS if record in (wake, fields) else ("pod", "isomap")
        found |= {f"{method} fit, {name}": partial(fit, method, record) for method in methods}
    for name, record in named[:2]:
        found[f"pod fit with 100 modes, {name}"] = partial(many_modes, record)
        for method in METHODS:
            found[f"{method} fit, encode and decode, {name}"] = partial(round_trip, method, record)
        found[f"compare, {name}"] = partial(comparison, record)
        found[f"compress, {name}"] = partial(compression, record, folder)
    for name, record in named[2:]:
        for method in ("robust", "pod"):
            found[f"background ({method}), {name}"] = partial(cleaning, method, record)
    for count in (1, sizes.queries):
        found[f"regimes, a batch of {count:,}"] = regimes(count)
    return found
