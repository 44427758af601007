"""A tiny model of each kind, and a use of it. `python -m tests.stored.samples` stores them.

The stored files stand for what users have saved, so those of a released version never change.
"""

from pathlib import Path

import numpy as np

import gpu_dr as dr
from gpu_dr.data.metadata import Metadata
from gpu_dr.data.source import ArraySource
from gpu_dr.io.stored.archive import container
from gpu_dr.io.stored.model_file import VERSION

HERE = Path(__file__).parent
REDUCTIONS = ("pod", "mds", "kpca", "isomap", "isomap_landmarks", "lle")
BACKGROUNDS = tuple(f"background_{name}" for name in ("robust", "pod", "kpca", "lle", "median"))
LIBRARIES = tuple(f"regimes_{name}" for name in ("phase", "gaussian", "lasso"))
IN_TIME = ("spod", "dmd", "mpod", "fpod")
# The libraries differ in one word.
STORED = (*REDUCTIONS, *IN_TIME, *BACKGROUNDS, "compact", LIBRARIES[0])


def fields(start=0.0, n=24):
    time, component, y, x = np.ogrid[:n, :2, :2, :3]
    time = time + start
    flow = (1 + 0.05 * time) * np.cos(0.25 * time - x + component) + 0.002 * y * time**2
    flow[:, :, 0, 0] = flow[2, 1, 1, 1] = np.nan
    return flow


def frames(start=0, n=14):
    time, y, x = np.ogrid[start : start + n, :6, :8]
    particles = (7 * time + 3 * y + 5 * x) % 23 == 0
    return (20 + (3 + np.sin(0.4 * time)) * (x + y) + 90 * particles).astype(np.uint8)


def pressure(frequency, times):
    return np.cos(2 * np.pi * frequency * times[:, None] - np.arange(4))


def fit(name):
    kind, _, method = name.partition("_")
    if kind == "background":
        return dr.Background(method, "auto" if method == "median" else 1, n_neighbors=4).fit(
            frames()
        )
    if kind == "compact":
        return dr.LLE(2, 4).fit(fields(n=40)).compact(3)
    if kind == "regimes":
        times = 0.1 * np.arange(200)
        records = {"slow": pressure(0.31, times), "fast": pressure(0.47, times)}
        noise = np.random.default_rng(0).normal(0, 0.05, (200, 4))
        records = {label: record + noise for label, record in records.items()}
        return dr.RegimeClassifier(method).fit(records, 0.1, list("abcd"))
    models = {
        "pod": dr.POD(2, weights=np.arange(1, 4)),
        "mds": dr.MDS(2),
        "kpca": dr.KernelPCA(2, decoder=dr.KernelRidgeDecoder()),
        "isomap": dr.Isomap(2, 4, decoder=dr.NeighborDecoder(4)),
        "isomap_landmarks": dr.Isomap(2, 4, n_landmarks=8, decoder=dr.TaylorDecoder()),
        "lle": dr.LLE(2, 4),
        "spod": dr.SPOD(1, 8),
        "dmd": dr.DMD(3),
        "mpod": dr.MultiscalePOD(2, [3]),
        "fpod": dr.FilteredPOD(2, 3),
    }
    metadata = Metadata("fields", np.arange(3.0), np.arange(2.0), 0.01, ("u", "v"), "m/s", "mm")
    return models[name].fit(dr.Stack(ArraySource(fields()), metadata))


def use(model):
    """What the model makes of new data, as a list of arrays."""
    if isinstance(model, dr.Background):
        assert isinstance(model.reason_, str)
        return [np.asarray(model.transform(frames(20, 3), dtype="f4")), model.n_components_]
    if isinstance(model, dr.RegimeClassifier):
        times, sensors = 100 + np.sqrt(np.arange(12) * 5.0), np.arange(12) % 4
        query = times, sensors, pressure(0.47, times)[np.arange(12), sensors]
        found = model.labels_.index(model.classify(*query).label)
        return [found, model.reconstruct(*query, at=times[:3]), model.propose_sensors(1)]
    if isinstance(model, dr.SPOD | dr.DMD):
        return [abs(model.eigenvalues_), abs(model.modes_), np.asarray(model.reconstruct()[:3])]
    z = model.encode(fields(0.5, 3))
    return [z, model.decode(z), np.asarray(model.reconstruct()[:3]), model.mean_]


if __name__ == "__main__":
    folder, answers = HERE / f"model_version_{VERSION}", {}
    for name in STORED:
        (model := fit(name)).save(folder / f"{name}.h5", overwrite=True)
        answers |= {f"{name} {number}": answer for number, answer in enumerate(use(model))}
    np.savez_compressed(folder / "answers.npz", **answers)
    for name, record, target in (
        ("jpegxl", frames(), {}),
        ("zstd", fields(), {}),
        ("cosines", frames().astype(float), {"error": 0.3, "max_error": 5}),
    ):
        path = HERE / f"archive_version_{container.VERSION}_{name}.h5"
        dr.compress(record, path, overwrite=True, **target)
