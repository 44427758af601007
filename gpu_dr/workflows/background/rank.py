"""How many modes the background has."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gpu_dr.backend.arrays import Array, to_host
from gpu_dr.errors import InputError

_MOST_MODES = 32
_FRAMES_PER_MODE = 3
_STANDS_OUT = 1.3  # in energy, over the highest that chance lifts the plateau
_EXTENDED = 0.4  # the share of a mode that must outlast the removal of spots
_GLINTS, _GLINT_GAP = 3, 4.0  # so many modes of spots count if so far above the next in energy
_ROUNDING = 1e-12  # of the leading energy


@dataclass(frozen=True, eq=False)
class ModeChoice:
    """The number of modes, the singular values that it was read from, and the reason in words.

    The values are scaled to the root mean square grey level that each mode carries.
    """

    count: int
    singular_values: np.ndarray
    reason: str


def falling_eigenpairs(gram: Array) -> tuple[np.ndarray, np.ndarray]:
    """The energies, and the temporal modes as columns, on the host."""
    energies, vectors = np.linalg.eigh(to_host(gram).astype(np.float64, copy=False))
    return energies[::-1], vectors[:, ::-1]


def choose_modes(
    energies: np.ndarray,
    shape: tuple[int, int],
    requested: int | str,
    extended_shares: Callable[[int], np.ndarray],
) -> ModeChoice:
    """Keep the modes that stand above the plateau of the particles, and are not made of them.

    `energies` are eigenvalues of `shape` (frames, pixels), falling. Slow particles and uneven
    seeding also rise above the plateau; `extended_shares(count)` tells them from light.
    """
    n_frames, n_pixels = shape
    energies = np.maximum(energies, max(energies[0] * _ROUNDING, np.finfo(float).tiny))
    values = np.sqrt(energies) / np.sqrt(n_frames * n_pixels)
    if not isinstance(requested, str):
        return ModeChoice(requested, values, "as requested")
    chance = (1 + np.sqrt(min(shape) / max(shape))) ** 2  # the Marchenko-Pastur edge
    plateau = np.median(energies[: min(shape)])
    above = max(1, int((energies > _STANDS_OUT * chance * plateau).sum()))
    count = min(above, _MOST_MODES, max(1, n_frames // _FRAMES_PER_MODE))
    reason = f"the singular values level off after mode {count}"
    if count < above:
        reason = f"the most for {n_frames} frames, though {above} stand above the plateau"
    if count > 1 and (spotty := extended_shares(count)[1:] < _EXTENDED).any():
        first = 1 + int(spotty.argmax())
        last = min(count, first + _GLINTS)
        glints = np.flatnonzero(energies[first:last] > _GLINT_GAP * energies[first + 1 : last + 1])
        kept = first + (int(glints[-1]) + 1 if len(glints) else 0)
        if kept < count:
            count, reason = kept, f"mode {kept + 1} is made of particles"
    return ModeChoice(count, values, reason)


def check_mode_count(requested: int | str, n_frames: int, most: int) -> None:
    if not isinstance(requested, str) and requested > most:
        raise InputError(
            f"n_components={requested} would take the particles too: {n_frames} frames allow at "
            f'most {most}. Ask for fewer, or for "auto".'
        )
