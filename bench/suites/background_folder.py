"""Cleaning a long recording of 16-bit TIFF files from folder to folder, with a budget of 1 GB."""

import contextlib
import functools
import io
import shutil
import tempfile
from pathlib import Path

import numpy as np

import gpu_dr as dr
from bench.harness import Row, best_time, peak_memory, skip
from gpu_dr.cli.main import main
from gpu_dr.data.source import ComputedSource
from gpu_dr.datasets.particles import ParticleSequence, background_error

DISTINCT = 40


class Recording:
    """A few generated frames, their particles and noise shifted anew for each frame of many."""

    def __init__(self, n_frames, side):
        sequence = ParticleSequence(DISTINCT, (side, side), seed=9010, bits=16)
        self.light, self.particles = np.asarray(sequence.background), np.asarray(sequence.ideal)
        rng = np.random.default_rng(9010)
        self.noise = rng.standard_normal((side, side), np.float32) * 257 * sequence.noise
        self.shifts = rng.integers(side * side, size=(n_frames, 2))

    def ideal(self, frames):
        return np.stack([np.roll(self.particles[n % DISTINCT], self.shifts[n, 0]) for n in frames])

    def images(self, frames):
        light = self.light[frames % DISTINCT] + self.ideal(frames)
        light += np.stack([np.roll(self.noise, self.shifts[n, 1]) for n in frames])
        return light.clip(0, 2**16 - 1, out=light).astype(np.uint16)

    def save(self, folder):
        shape = len(self.shifts), *self.noise.shape
        dr.Stack(ComputedSource(self.images, shape, np.uint16)).save(folder)

    def is_cleaned_in(self, folder):
        """Whether a sample of the frames is nearly as clean as the true light would make it."""
        clean = dr.load(folder)
        frames = np.linspace(0, len(clean) - 1, 12).astype(int)
        best, ideal = (self.images(frames) - self.light[frames % DISTINCT]), self.ideal(frames)
        return background_error(clean[frames], ideal) < 1.2 * background_error(best.clip(0), ideal)


def clean_folder(*arguments):
    with contextlib.suppress(SystemExit), contextlib.redirect_stdout(io.StringIO()):
        main(["background", *map(str, arguments), "--memory-limit", "1e9"])


def rows(device, quick):
    n_frames, side = (600, 160) if quick else (2000, 1024)
    if shutil.disk_usage(tempfile.gettempdir()).free < 4.4 * n_frames * side**2:
        skip("the long recording needs room for two copies of it in the temporary folder")
        return
    recording, name = Recording(n_frames, side), f"{n_frames:,} x {side}²"
    with tempfile.TemporaryDirectory() as scratch:
        source, target = Path(scratch, "in"), Path(scratch, "out")
        recording.save(source)
        copying, _ = best_time(lambda: shutil.copytree(source, target), repeats=1)
        runs = []
        for count in (n_frames,) if quick else (n_frames // 2, n_frames):
            shutil.rmtree(target)
            options = "-o", target, "--frames", f"0:{count}", "--device", device
            runs.append(peak_memory(functools.partial(clean_folder, source, *options)))
        agrees = len(dr.load(target)) == n_frames and recording.is_cleaned_in(target)
    whole = runs[-1]
    yield Row(f"folder to folder, {name}", whole.seconds, "copying it", copying, agrees=agrees)
    yield Row(f"peak memory, {name}", whole.total / 1e9, target=1.5, at_most=True, unit="GB")
    if not quick:
        growth = whole.seconds / runs[0].seconds
        yield Row("time for twice the frames", growth, target=2.3, at_most=True, unit="times")
