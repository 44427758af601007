"""Cleaning frames, from the array or the files to the result, beside snapshot POD in NumPy."""

import functools
import inspect
import tempfile
from pathlib import Path

import numpy as np
from scipy import ndimage

import gpu_dr as dr
from bench.harness import Row, best_time, time_command, time_python
from gpu_dr.datasets.particles import ParticleSequence, background_error
from gpu_dr.io.arrays import as_stack

MODES, WINDOW = 4, 21


def snapshot_pod(images, n_modes, real):
    d = images.reshape(len(images), -1).astype(real)
    psi = np.linalg.eigh(d @ d.T)[1][:, -n_modes:]
    d -= psi @ (psi.T @ d)
    return np.rint(d, out=d).clip(0, 255, out=d).astype(images.dtype).reshape(images.shape)


SCRIPT = f"""
import sys, pathlib, numpy as np, tifffile
{inspect.getsource(snapshot_pod)}
files, out = sorted(pathlib.Path(sys.argv[1]).glob("*.tif")), pathlib.Path(sys.argv[2])
out.mkdir(exist_ok=True)
clean = snapshot_pod(np.stack([tifffile.imread(file) for file in files]), {MODES}, np.float32)
for file, frame in zip(files, clean):
    tifffile.imwrite(out / file.name, frame)
"""


def cleaned(images, *arguments, **settings):
    return np.asarray(dr.remove_background(images, *arguments, **settings))


def timed(*arguments, **settings):
    job = functools.partial(cleaned, *arguments, **settings)
    job()  # compiles
    return best_time(job)


def agree(method, ours, theirs, ideal):
    """POD must give the recipe's frames. The default must lie nearer the ideal ones."""
    if method == "pod":
        return bool(background_error(ours, theirs) < 0.1)
    return bool(background_error(ours, ideal) < background_error(theirs, ideal))


def beside_pod(name, images, ideal, device, targets):
    peers = {
        real: best_time(functools.partial(snapshot_pod, images, MODES, real))
        for real in ("float64", "float32")
    }
    for method, count in (("pod", MODES), ("robust", "auto")):
        ours, clean = timed(images, method, count, device=device)
        for real, (theirs, expected) in peers.items():
            yield Row(
                f"{method}, {name}",
                ours,
                f"NumPy POD in {real}",
                theirs,
                targets.get((method, real)),
                agrees=agree(method, clean, expected, ideal),
            )


def less(images, light):
    return np.rint(images - light.astype(np.float32)).clip(0, 255).astype(np.uint8)


def baselines(name, images, device):
    middle = slice(WINDOW // 2, -WINDOW // 2)  # the two treat the ends differently
    peers = {
        ("median", None): ("NumPy", lambda: np.median(images, axis=0)),
        ("min", WINDOW): ("SciPy", lambda: ndimage.minimum_filter1d(images, WINDOW, 0)),
    }
    for (method, window), (peer, light) in peers.items():
        ours, clean = timed(images, method, window=window, device=device)
        theirs, expected = best_time(lambda light=light: less(images, light()), patience=2)
        job = f"{method}{f' of {window}' if window else ''}, {name}"
        yield Row(
            job, ours, peer, theirs, 2, agrees=np.array_equal(clean[middle], expected[middle])
        )


def commands(name, images, ideal, device):
    with tempfile.TemporaryDirectory() as scratch:
        source, our_folder, their_folder = (Path(scratch, each) for each in ("in", "a", "b"))
        as_stack(images).save(source)
        theirs, _ = time_python("-c", SCRIPT, source, their_folder)
        command = "background", source, "--device", device, "--overwrite", "-o"
        for method, options in (("pod", ("-n", MODES)), ("robust", ())):
            ours, _ = time_command(*command, our_folder, "--method", method, *options)
            agrees = agree(method, dr.load(our_folder), dr.load(their_folder), ideal)
            job = f"gpu-dr background --method {method}, {name}"
            yield Row(job, ours, "a NumPy POD script", theirs, agrees=agrees)
        seconds, _ = time_command(*command, Path(scratch, "look.png"), "--preview", repeats=1)
        yield Row(f"gpu-dr background --preview, {name}", seconds, target=10, at_most=True)


def rows(device, quick):
    for side in (256,) if quick else (256, 1024):
        sequence, name = ParticleSequence(100, (side, side), seed=9001), f"100 x {side}²"
        images, ideal = np.asarray(sequence.images), np.asarray(sequence.ideal)
        targets = {("pod", "float64"): 5, ("pod", "float32"): 2, ("robust", "float64"): 1}
        yield from beside_pod(name, images, ideal, device, targets if side == 1024 else {})
    yield from baselines(name, images, device)
    if not quick:
        yield from commands(name, images, ideal, device)
