"""How many modes the background has."""

from dataclasses import dataclass

import numpy as np

from gpu_dr.errors import InputError

MOST_MODES = 32
_FRAMES_PER_MODE = 3
_LOOK_AHEAD = 5
_STANDS_OUT = 1.5  # in energy, over the mode `_LOOK_AHEAD` places on
_ROUNDING = 1e-12  # of the leading energy


@dataclass(frozen=True, eq=False)
class ModeChoice:
    """The number of modes, the singular values that it was read from, and the reason in words."""

    count: int
    singular_values: np.ndarray
    reason: str


def choose_modes(energies: np.ndarray, requested: int | str) -> ModeChoice:
    """Keep the modes before the spectrum levels off: particles give every mode the same energy.

    The level is taken from the next few modes and not from the tail, because slow particles
    give a plateau that ends.
    """
    energies = np.maximum(energies, max(energies[0] * _ROUNDING, np.finfo(float).tiny))
    values = np.sqrt(energies)
    if not isinstance(requested, str):
        return ModeChoice(requested, values, "as requested")
    most = max(1, min(MOST_MODES, len(energies) // _FRAMES_PER_MODE))
    ahead = energies[np.minimum(np.arange(len(energies)) + _LOOK_AHEAD, len(energies) - 1)]
    count = 1 + int(np.argmin(np.append(energies[1:] > _STANDS_OUT * ahead[1:], False)))
    if count > most:
        reason = f"the most that {len(energies)} frames allow; the spectrum has not levelled off"
        return ModeChoice(most, values, reason)
    return ModeChoice(
        count,
        values,
        f"the singular values level off after mode {count}, which is "
        f"{values[count - 1] / values[count]:.3g} times the next",
    )


def check_mode_count(requested: int | str, n_frames: int, most: int) -> None:
    if not isinstance(requested, str) and requested > most:
        raise InputError(
            f"n_components={requested} would take the particles too: {n_frames} frames allow at "
            f'most {most}. Ask for fewer, or for "auto".'
        )
