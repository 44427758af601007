"""The methods on other sizes, types and settings, beside the fastest peer of equal accuracy."""

import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from scipy.linalg import subspace_angles
from sklearn.base import clone
from sklearn.manifold._locally_linear import barycenter_weights
from sklearn.neighbors import NearestNeighbors

import gpu_dr as dr
from bench import reductions
from bench.harness import Row, best_time, optional_peer, time_command, time_python
from bench.reductions import METHODS, agree, spectrum

_FASTER_SETTINGS = {
    "pod": [{"svd_solver": "arpack"}, {"svd_solver": "randomized", "iterated_power": 3}],
    "kpca": [{"eigen_solver": "randomized"}],
    "isomap": [{"n_jobs": -1, "path_method": "D", "eigen_solver": "arpack"}],
}
_SCRIPT = """
import sys, numpy as np
from bench.reductions import peer
z = peer(sys.argv[1], gamma=float(sys.argv[2])).fit_transform(np.load(sys.argv[3]))
np.savetxt(sys.argv[4], z, delimiter=",")
"""


def cases(quick):
    """A name, the snapshots, the methods, and their settings."""
    random = np.random.default_rng(7)
    small, graphs = reductions.wake(300, seed=7)[:, ::10].copy(), ("isomap", "lle")
    yield "wake 300 x 426", small, (*METHODS, "mds"), {}
    if quick:
        return
    x = reductions.wake(2500, seed=7)
    yield "wake 2,500 x 4,260, float64", x.astype(np.float64), METHODS, {}
    yield "wake 1,000 x 4,260", x[:1000], ["mds"], {}
    yield "wake 2,500 x 4,260, 100 components", x, METHODS, {"n_components": 100}
    yield "wake 2,500 x 4,260, k = 5", x, ["isomap"], {"k": 5}
    yield "wake 2,500 x 4,260, k = 50", x, graphs, {"k": 50}
    frames = reductions.images(300, 256).astype(np.uint16) * 16
    yield "images 300 x 256², uint16", frames, METHODS, {}
    yield "white noise 2,000 x 2,000", random.standard_normal((2000, 2000), np.float32), METHODS, {}
    along = np.sort(random.uniform(0, 1, 3000) + np.arange(3000))[:, None] / 3000
    curve = np.sin(along * random.uniform(2, 40, 500) + random.uniform(0, 6, 500))
    yield "thin curve 3,000 x 500", curve, METHODS, {}
    centres = random.standard_normal((3, 500))[random.integers(3, size=3000)]
    clusters = (centres + random.standard_normal((3000, 500))).astype(np.float32)
    yield "clusters 3,000 x 500", clusters, ["pod", "kpca", "isomap"], {}


def row(job, ours, peer, theirs, agrees, note=""):
    return Row(job, ours, peer, theirs, 2 if theirs > 0.1 else 1, agrees=agrees, note=note)


def fit_row(name, x, method, settings, device):
    model = reductions.ours(method, **settings, device=device).fit(x)
    ours, _ = best_time(lambda: model.fit(x))
    found, gamma, results = spectrum(method, model), getattr(model, "gamma_", None), []
    for changed in [{}, *_FASTER_SETTINGS.get(method, [])]:
        peer = reductions.peer(method, **settings, gamma=gamma, **changed)
        seconds, fitted = best_time(lambda peer=peer: peer.fit(x), patience=1)
        results.append((not agree(method, found, spectrum(method, fitted)), seconds, str(changed)))
    differs, theirs, changed = min(results)
    label = "scikit-learn" if changed == "{}" else "scikit-learn, tuned"
    note = ""
    if 0.1 < theirs < 2 * ours and method != "pod" and x.dtype.kind == "f":
        note = f"BLAS's x @ x.T alone takes {best_time(lambda: x @ x.T)[0] / ours:.0%} of ours"
    return row(f"{method} fit, {name}", ours, label, theirs, not differs, note)


def modulo_rows(name, x, device):
    if (modulo := optional_peer("modulo_vki")) is None:
        return
    ours, pod = best_time(lambda: dr.POD(3, center=False, device=device).fit(x))
    theirs, (_, _, singular) = best_time(
        lambda: modulo.ModuloVKI(data=x.T, n_Modes=3).POD(verbose=False), patience=2
    )
    same = agree("pod", pod.eigenvalues_, singular**2)
    yield row(f"uncentred pod fit, {name}", ours, "MODULO", theirs, same)


def papers_decoder(z, x, new):
    near = NearestNeighbors(n_neighbors=10).fit(z).kneighbors(new, return_distance=False)
    weights = barycenter_weights(new, z, near, reg=1e-3).astype(x.dtype)
    return np.stack([share @ x[rows] for share, rows in zip(weights, near, strict=True)])


def coding_rows(x, device):
    known, new, name = x[0::2].copy(), x[1::2].copy(), f"{len(x) // 2:,} wake fields"
    for method in METHODS:
        model = reductions.ours(method, device=device).fit(known)
        peer = reductions.peer(method, gamma=getattr(model, "gamma_", None)).fit(known)
        ours, z = best_time(lambda model=model: model.encode(new))
        theirs, expected = best_time(lambda peer=peer: peer.transform(new), patience=2)
        turned = expected @ np.linalg.lstsq(expected, z)[0]  # pairs of modes may mix
        same = np.linalg.norm(turned - z) < 1e-2 * np.linalg.norm(z)
        yield row(f"{method} encode, {name}", ours, "scikit-learn", theirs, bool(same))
        if method == "pod":
            ours, rebuilt = best_time(lambda model=model, z=z: model.decode(z))
            theirs, back = best_time(lambda peer=peer, z=expected: peer.inverse_transform(z))
            same = dr.reconstruction_error(back, rebuilt) < 1e-3
            yield row(f"pod decode, {name}", ours, "scikit-learn", theirs, same)
        if method == "isomap":
            yield from decoder_rows(model, known, new, z, name)


def decoder_rows(model, known, new, z, name):
    """These differ on purpose, so each row notes both errors. Only the first must agree."""
    theirs, rebuilt = best_time(lambda: papers_decoder(model.embedding_.astype("f8"), known, z))
    their_error = dr.reconstruction_error(new, rebuilt, mean=model.mean_)
    for decoder in (dr.NeighborDecoder(10, 1e-3), "taylor", "ridge", "auto"):
        fitted = clone(model).set_params(decoder=decoder).fit(known)
        fitted.decode(z)
        ours, rebuilt = best_time(lambda fitted=fitted: fitted.decode(z))
        error = dr.reconstruction_error(new, rebuilt, mean=model.mean_)
        job = f"isomap decode ({getattr(decoder, 'name', decoder)}), {name}"
        same = None if isinstance(decoder, str) else abs(error / their_error - 1) < 0.1
        note = f"errors {error:.3f} and {their_error:.3f}"
        yield row(job, ours, "the paper's decoder", theirs, same, note)


def command_rows(name, x, methods, device):
    with tempfile.TemporaryDirectory() as folder:
        path, out, csv = (Path(folder) / file for file in ("x.npy", "out", "peer.csv"))
        np.save(path, x)
        for method in methods:
            options = "--method", method, "-n", 3, "--no-plot", "--overwrite", "--device", device
            ours, _ = time_command("embed", path, "-o", out, *options, repeats=2)
            gamma = dr.KernelPCA(3).fit(x).gamma_ if method == "kpca" else 0
            theirs, _ = time_python("-c", _SCRIPT, method, gamma, path, csv, repeats=2, patience=3)
            z = np.loadtxt(out / "embedding.csv", delimiter=",", skiprows=1)[:, -3:]
            lengths = (np.linalg.norm(a, axis=0) for a in (z, np.loadtxt(csv, delimiter=",")))
            same = agree(method, *lengths)
            yield row(
                f"gpu-dr embed, {method}, {name}", ours, "a scikit-learn script", theirs, same
            )


def screening_rows(clean, device):
    """What looking for spurious vectors costs, and how near removing them comes to clean data."""
    pod = dr.POD(6, device=device)
    with dr.profile(show=False) as profile:
        for _ in range(5):
            pod.fit(clean)
    seconds = {row.path[-1]: row.seconds for row in profile.rows}
    share = 100 * seconds["screen"] / seconds["fit POD"]
    yield Row("screening's share of a pod fit, noisy jet", share, target=10, at_most=True, unit="%")
    random = np.random.default_rng(1)
    for percent in (1, 5):
        wrong = 100 * random.random((len(clean), 1, *clean.shape[2:])) < percent
        dirty = np.where(wrong, random.uniform(-15, 15, clean.shape).astype(np.float32), clean)
        case = f"noisy jet with {percent}% spurious vectors"
        seconds, found = best_time(partial(dr.POD(6, device=device).fit, dirty))
        yield Row(f"pod fit, {case}", seconds)
        ratios = found.explained_variance_ratio_[:3] / pod.explained_variance_ratio_[:3]
        off = 100 * float(np.abs(ratios - 1).max())
        yield Row(f"error of three energy shares, {case}", off, target=3, at_most=True, unit="%")
        angle = float(np.degrees(subspace_angles(found.embedding_, pod.embedding_).max()))
        yield Row(
            f"angle of six coordinates, {case}", angle, target=2, at_most=True, unit="degrees"
        )


def rows(device, quick):
    warnings.simplefilter("ignore")
    for name, x, methods, settings in cases(quick):
        for method in methods:
            yield fit_row(name, x, method, settings, device)
    yield from coding_rows(reductions.wake(1000 if quick else 6000, seed=8), device)
    if not quick:
        yield from command_rows("wake 300 x 4,260", reductions.wake(300), ["pod"], device)
        yield from modulo_rows("images 100 x 512²", reductions.images(100, 512), device)
        for name, noise in reductions.JETS.items():
            if (jet := reductions.jet(noise)) is not None:
                yield from modulo_rows(name, jet, device)
                yield from command_rows(name, jet, ["pod", "isomap"], device)
        if (jet := reductions.jet(reductions.JETS["noisy jet"])) is not None:
            yield from screening_rows(jet.reshape(2000, 2, 60, 114), device)
        yield from command_rows("wake 6,000 x 4,260", reductions.wake(6000), ["isomap"], device)
