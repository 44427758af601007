"""What cleaning leaves of generated sequences: E_B in grey levels, and errors of PIV vectors."""

import numpy as np

import gpu_dr as dr
from bench.harness import Row, optional_peer
from gpu_dr.background.study import SWEPT, Study, best_of_each
from gpu_dr.datasets.particles import ParticleSequence

# The method was developed on seeds under 200, at other densities and sizes than these.
SEQUENCES = [
    ParticleSequence(100, (1024, 1024), seed=9001, density=0.025),
    ParticleSequence(100, (600, 800), seed=9002, density=0.01),
    ParticleSequence(60, (720, 540), seed=9003, density=0.06),
    ParticleSequence(160, (480, 640), seed=9004, density=0.035, diameter=2.4, noise=2.5),
]
EVERY_METHOD = ParticleSequence(100, (500, 700), seed=9005, density=0.03)
PAIRS = [
    ParticleSequence(50, (448, 576), seed=9006, density=0.012, pairs=True),
    ParticleSequence(50, (448, 576), seed=9007, density=0.035, pairs=True),
]
COUNTS = range(1, 7)
WINDOW, OVERLAP = 32, 16
WRONG = 0.5  # pixels from the true displacement
NEAR = 24  # pixels from a reflection to the centre of a window
CORRELATED = 20  # pairs


def named(sequence):
    height, width = sequence.size
    return f"{sequence.n_frames} x {height} x {width}, {sequence.density:g} particles a pixel"


def beside_best_pod(sequence, device):
    study = Study(sequence, device=device)
    ours, truth = study.score("robust"), study.truth()
    pods = [study.score("pod", count) for count in COUNTS]
    for kind, label in (("errors", "E_B"), ("signed", "signed E_B")):
        pod = best_of_each(pods, signed=kind == "signed")["pod"]
        error, theirs, least = (getattr(score, kind)["frame"] for score in (ours, pod, truth))
        yield Row(
            f"{label}, {named(sequence)}",
            error,
            f"POD at its best size, {pod.n_components}",
            theirs,
            2,
            unit="grey levels",
            note=f"the true background leaves {least:.2f}",
        )


def every_method(sequence, counts, device):
    scores = Study(sequence, device=device).every_method(counts)
    best, best_signed = best_of_each(scores), best_of_each(scores, signed=True)
    for method, score in best.items():
        signed = best_signed[method].signed["frame"]
        note = f"signed {signed:.2f}"
        if method in SWEPT[1:]:
            wins = score.errors["frame"] < best["pod"].errors["frame"]
            wins_signed = signed < best_signed["pod"].signed["frame"]
            answers = ["yes" if each else "no" for each in (wins, wins_signed)]
            note += "; beats POD: {}; signed: {}".format(*answers)
        modes = f" at {score.n_components} modes" if score.n_components else ""
        job = f"E_B of {method}{modes}, {named(sequence)}"
        yield Row(job, score.errors["frame"], unit="grey levels", note=note)


def vectors(openpiv, pairs):
    """`(pairs, u and v, rows, columns)` in pixels."""
    settings = {"window_size": WINDOW, "overlap": OVERLAP, "search_area_size": WINDOW}
    frames = np.asarray(pairs[:CORRELATED]).astype(np.int32)
    return np.array([openpiv.extended_search_area_piv(*pair, **settings)[:2] for pair in frames])


def piv_errors(openpiv, sequence, device):
    images = np.asarray(sequence.images)
    found = {
        method: vectors(openpiv, dr.remove_background(images, method, pairs=True, device=device))
        for method in ("robust", "min")
    }
    ideal = vectors(openpiv, sequence.ideal)
    y, x = np.indices(ideal.shape[2:]) * (WINDOW - OVERLAP) + (WINDOW - 1) / 2
    truth, (row, column) = np.array(sequence.displacement(x, y)), sequence.reflections
    near = (np.abs(y - row) < NEAR) | (np.abs(x - column) < NEAR)

    def is_wrong(field):
        return ~(np.linalg.norm(field - truth, axis=1) < WRONG)

    ours, theirs, least = (int(is_wrong(each)[:, near].sum()) for each in (*found.values(), ideal))
    yield Row(
        f"wrong OpenPIV vectors near reflections, {named(sequence)}",
        ours / max(theirs, 1),
        target=0.5,
        at_most=True,
        unit="of the minimum image's",
        note=f"{ours} against {theirs} of {len(ideal) * near.sum():,}; ideal frames give {least}",
    )
    compared = ~near & ~is_wrong(ideal) & ~is_wrong(found["robust"])
    bias = np.linalg.norm((found["robust"] - ideal).swapaxes(0, 1)[:, compared].mean(axis=1))
    job = f"bias added elsewhere, {named(sequence)}"
    yield Row(job, float(bias), target=0.02, at_most=True, unit="pixels")


def drifting(n, speed, rng, shape=(48, 96)):
    """Particles that move along x, and the camera's frames of them on an uneven background."""
    (height, width), (y, x) = shape, np.indices(shape)
    count = int(0.03 * height * (width + 4 + n * speed))
    starts, rows, peaks = rng.uniform(
        [-n * speed - 2, 0, 200], [width + 2, height, 700], (count, 3)
    ).T
    light = np.zeros((n, *shape))
    for frame, columns in zip(light, starts + speed * np.arange(n)[:, None], strict=True):
        seen = np.abs(columns - width / 2) < width / 2 + 3
        down = peaks[seen] * np.exp(-1.2 * (y[:, :1] - rows[seen]) ** 2)
        frame[:] = down @ np.exp(-1.2 * (x[0] - columns[seen, None]) ** 2)
    return light, rng.normal(light + 200 + x + 30 * np.sin(x * y), 8)


def beside_the_minimum(openpiv, n, device):
    kept, wrong = {}, np.zeros(2, int)
    for speed in (0.03, 0.1, 0.3, 1, 5):
        light, frames = drifting(n, speed, np.random.default_rng(9011), (96, 128))
        frames, firsts = frames.astype(np.uint16), np.linspace(0, n - 2, 6).astype(int)
        both = np.asarray(dr.remove_background(frames, device=device)), frames - frames.min(axis=0)
        kept[speed] = 100 * both[0][light > 300].mean() / both[1][light > 300].mean()
        for number, clean in enumerate(both if openpiv else ()):
            u, v = vectors(openpiv, clean[firsts[:, None] + [0, 1]]).swapaxes(0, 1)
            wrong[number] += np.count_nonzero(~(np.hypot(u - speed, v) < WRONG))
    job = f"light kept at 0.03 to 5 pixels a frame, {n} frames, at the worst"
    note = (
        f"at {min(kept, key=kept.get)}"
        + f"; wrong vectors {wrong[0]} against {wrong[1]}" * bool(openpiv)
    )
    return Row(job, min(kept.values()), target=80, unit="% of the minimum image's", note=note)


def rows(device, quick):
    small = ParticleSequence(40, (160, 200), seed=9008, density=0.05)
    small_pairs = ParticleSequence(24, (128, 160), seed=9009, pairs=True)
    for sequence in [small] if quick else SEQUENCES:
        yield from beside_best_pod(sequence, device)
    yield from every_method(small if quick else EVERY_METHOD, [3] if quick else COUNTS, device)
    if openpiv := optional_peer("openpiv.pyprocess"):
        for sequence in [small_pairs] if quick else PAIRS:
            yield from piv_errors(openpiv, sequence, device)
    for n in (10,) if quick else (10, 30, 100, 500):
        yield beside_the_minimum(openpiv, n, device)
