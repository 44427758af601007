"""How many modes the background has."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from gpu_dr.backend.arrays import Array, to_host
from gpu_dr.background.slow import SMOOTH, roughness
from gpu_dr.errors import InputError

_MOST_MODES = 32
_FRAMES_PER_MODE = 3
_STANDS_OUT = 1.3  # in energy, over the highest that chance lifts the plateau
_EXTENDED = 0.4  # the share of a mode that must outlast the removal of spots
_GLINTS, _GLINT_GAP = 3, 4.0  # so many flickering modes of spots count if so far above the next
_LONE = 0.45  # of a mode's energy in one frame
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
    vectors: np.ndarray,
    n_pixels: int,
    requested: int | str,
    extended_shares: Callable[[np.ndarray], np.ndarray],
) -> ModeChoice:
    """Keep the modes that stand above the plateau of the particles, and are not made of them.

    `energies` and `vectors` come from `falling_eigenpairs`. Slow particles and uneven seeding
    also rise above the plateau; `extended_shares` of their vectors tells them from light.
    """
    n_frames = len(vectors)
    shape = n_frames, n_pixels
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
    if count > 1:
        kept = _count_of_light(energies, vectors[:, :count], extended_shares(vectors[:, :count]))
        if kept < count:
            count, reason = kept, f"mode {kept + 1} is made of particles"
    return ModeChoice(count, values, reason)


def _count_of_light(energies: np.ndarray, vectors: np.ndarray, shares: np.ndarray) -> int:
    # The more a mode belongs to one frame, the more of that frame's particles it would take.
    in_one_frame = (vectors**2).max(axis=0)
    spotty = np.flatnonzero((shares < _EXTENDED * (1 + in_one_frame))[1:])
    if len(spotty) == 0:
        return len(shares)
    kept = first = 1 + int(spotty[0])
    for mode in range(first, min(len(shares), first + _GLINTS)):
        if in_one_frame[mode] > _LONE or roughness(vectors[:, [mode]])[0] < 2 * SMOOTH:
            break
        if energies[mode] > _GLINT_GAP * energies[mode + 1]:
            kept = mode + 1
    return kept


def check_mode_count(requested: int | str, n_frames: int, most: int) -> None:
    if not isinstance(requested, str) and requested > most:
        raise InputError(
            f"n_components={requested} would take the particles too: {n_frames} frames allow at "
            f'most {most}. Ask for fewer, or for "auto".'
        )


def unrepeated(contents: Sequence[Hashable], requested: int | str) -> np.ndarray:
    """The first of each set of equal frames, or all frames if those are too few.

    A camera that drops a frame may repeat the last, whose particles would then pass for light.
    """
    firsts = {content: number for number, content in reversed(list(enumerate(contents)))}
    fewest = _FRAMES_PER_MODE * (1 if isinstance(requested, str) else requested)
    return np.sort(list(firsts.values())) if len(firsts) >= fewest else np.arange(len(contents))
