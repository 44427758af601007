"""A small job for each command that writes, and the inputs that they read."""

from dataclasses import dataclass

import numpy as np
import tifffile

import gpu_dr as dr
from gpu_dr.datasets.particles import particle_images
from gpu_dr.datasets.wake import transient_wake


@dataclass(frozen=True)
class Job:
    """Run in a folder that holds `in` and `out`."""

    command: str
    other_settings: str  # added to the command, they give another result under the same names
    input_file: str  # under `in`: the one that is changed midway
    key: str | None  # under `out`: the file that stands for the result; None for a folder of frames

    def arguments(self, other=False, overwrite=False):
        return f"{self.command} {self.other_settings * other} {'--overwrite' * overwrite}".split()


_RECORDS = "slow=in/slow.npy fast=in/fast.npy --dt 0.1 --method phase"
_QUERY = "in/library.h5 in/samples.csv"
JOBS = {
    "embed": Job(
        "embed in/wake.npy --method isomap --decoder neighbor --save-model --export h5 -o out",
        "-n 3",
        "wake.npy",
        "embedding.csv",
    ),
    "background": Job(
        "background in/frames --method pod -n 2 -o out", "--float", "frames/5.tif", None
    ),
    "compress": Job(
        "compress in/wake.npz --error 0.2 -o out/run.h5", "--scale 2", "wake.npz", "run.h5"
    ),
    "decode": Job("decode in/wake.h5 -o out/wake.h5", "--frames 1:", "wake.h5", "wake.h5"),
    "decode frames": Job("decode in/frames.h5 -o out", "--frames ::-1", "frames.h5", None),
    "decode model": Job(
        "decode in/model.h5 in/z.csv -o out/wake.npy", "--frames 1:", "model.h5", "wake.npy"
    ),
    "regimes fit": Job(
        f"regimes fit {_RECORDS} -o out/library.h5", "--modes 1", "slow.npy", "library.h5"
    ),
    "regimes reconstruct": Job(
        f"regimes reconstruct {_QUERY} -o out/states.csv", "--at 0:9:1", "library.h5", "states.csv"
    ),
    "regimes evaluate": Job(
        f"regimes evaluate {_RECORDS} --samples 10 --noise 0 --queries 5 -o out",
        "--queries 6",
        "slow.npy",
        "accuracy.csv",
    ),
    "compare": Job(
        "compare in/wake.npy -n 2 --methods pod --decoder neighbor -o out",
        "--scale 2",
        "wake.npy",
        "report.html",
    ),
}


def write_inputs(folder, seed, n_snapshots):
    """Two seeds give files of the same names and shapes, with other values."""
    (folder / "frames").mkdir(parents=True)
    wake = np.asarray(transient_wake(n_snapshots, seed=seed))[:, :, ::2, ::2]
    np.save(folder / "wake.npy", wake)
    np.savez(folder / "wake.npz", velocity=wake)
    dr.compress(wake, folder / "wake.h5", error=0.2, device="cpu")
    model = dr.MDS(2, decoder="neighbor", device="cpu").fit(wake)
    model.save(folder / "model.h5")
    np.savetxt(folder / "z.csv", model.embedding_, delimiter=",", header="z1,z2", comments="")

    frames = particle_images(n_snapshots // 6, (64, 96), seed=seed)
    for number, frame in enumerate(frames):
        tifffile.imwrite(folder / "frames" / f"{number}.tif", frame)
    dr.compress(frames, folder / "frames.h5", error=0.2, device="cpu")

    times, records = 0.1 * np.arange(300), {}
    for label, omega in {"slow": 2 + seed / 10, "fast": 3}.items():
        records[label] = np.cos(omega * times[:, None] - np.arange(4))
        np.save(folder / f"{label}.npy", records[label])
    dr.RegimeClassifier("phase", device="cpu").fit(records, 0.1, list("abcd")).save(
        folder / "library.h5"
    )
    rows = np.column_stack([times, records["slow"]])[:60:3]
    np.savetxt(folder / "samples.csv", rows, delimiter=",", header="time,a,b,c,d", comments="")
