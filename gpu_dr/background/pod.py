"""POD as in Mendez (2022): the background is the leading modes of the uncentred frames."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from gpu_dr.backend.arrays import Array, array_module, to_device_of, working_dtype
from gpu_dr.backend.device import Device
from gpu_dr.background import probes
from gpu_dr.background.estimate import Modes
from gpu_dr.background.mode_sums import mode_strengths
from gpu_dr.background.rank import ModeChoice, check_mode_count, choose_modes, falling_eigenpairs
from gpu_dr.data.stack import Stack
from gpu_dr.io.stored.state_check import Numbers
from gpu_dr.ops.snapshots.view import Snapshots

_SAMPLED_PIXELS = 2**12  # pixels that tell whether a mode is made of particles
_RESOLVED = 1e4  # times the rounding of the Gram matrix


@dataclass(eq=False, kw_only=True)
class Projection(Modes):
    """Orthonormal modes. With the `typical` strengths they stand in for what is not finite."""

    form: ClassVar = {"modes": Numbers("f", "modes pixels"), "typical": Numbers("f", "modes")}
    typical: Array

    def strengths(self, images: Array) -> Array:
        xp, strengths = array_module(images), mode_strengths(images, self.modes)
        if images.dtype.kind == "f" and not xp.isfinite(strengths).all():
            filled = xp.where(xp.isfinite(images), images, self.typical @ self.modes)
            return mode_strengths(filled, self.modes)
        return strengths


@dataclass(frozen=True, eq=False)
class Decomposition:
    """The chosen modes, less any that are mere rounding. `data` keeps its Gram matrix."""

    data: Snapshots
    choice: ModeChoice
    singular_values: np.ndarray
    temporal: np.ndarray  # (modes, frames)


def fit_pod(frames: Stack, n_components: int | str, device: Device) -> Projection:
    real = working_dtype(frames.dtype)
    found = decompose(frames, n_components, device)
    sizes, temporal = found.singular_values, found.temporal
    device.require(len(sizes) * frames.n_points * real.itemsize, "The modes", "crop the frames")
    modes = found.data.combine(temporal / sizes[:, None]).astype(real, copy=False)
    typical = to_device_of(modes, sizes * temporal.mean(axis=1), real)
    return Projection(choice=found.choice, modes=modes, typical=typical)


def decompose(frames: Stack, n_components: int | str, device: Device) -> Decomposition:
    check_mode_count(n_components, len(frames), len(frames) - 1)
    data = Snapshots(frames, device, shared=True)
    data.check()
    data.move_reference_to_zero()

    def solve() -> tuple[np.ndarray, np.ndarray]:
        energies, vectors = falling_eigenpairs(data.gram())
        # Faint particles on a large offset would be lost to rounding in float32.
        if np.median(energies) <= _RESOLVED * data.eps * energies.mean():
            data.ask_for_float64()
        return energies, vectors

    energies, vectors = data.in_enough_precision(solve)

    def shares(leading: np.ndarray) -> np.ndarray:
        chosen = probes.spread(data.p, _SAMPLED_PIXELS)
        where = probes.device_for(data.n * len(chosen), 2, device)
        pixels = where.put(chosen)
        return probes.extended_shares(
            leading,
            probes.read_pixels(data.stack, pixels, where),
            probes.extended_light(data.stack, frames.shape[1:], pixels, where),
        )

    choice = choose_modes(energies, vectors, data.p, n_components, shares)
    kept = max(1, min(choice.count, int((energies > 100 * data.eps * energies.mean()).sum())))
    sizes = np.sqrt(np.maximum(energies[:kept], 0))
    return Decomposition(data, choice, np.where(sizes > 0, sizes, 1), vectors[:, :kept].T)
