"""The snapshots that stand in for all others, and how far off that leaves the coordinates."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg import subspace_angles

from gpu_dr.errors import InputError, warn, whole_number

_SPLITS, _MOST_COMPARED = 3, 1000
_TOLERATED = 10  # degrees


def check_landmarks(n_landmarks: Any, n_components: int) -> None:
    if n_landmarks is not None:
        whole_number("n_landmarks", n_landmarks)
        if n_landmarks <= n_components:
            raise InputError(
                f"n_landmarks={n_landmarks} is too few for n_components={n_components}. "
                f"Use at least {n_components + 1}; some hundreds are usual."
            )


def choose_landmarks(n: int, n_landmarks: int | None) -> np.ndarray | None:
    """A repeatable random choice, as even steps could fall in with the flow's period."""
    if n_landmarks is None or n_landmarks >= n:
        return None
    return np.sort(np.random.default_rng(0).choice(n, n_landmarks, replace=False))


def compared_snapshots(n: int) -> np.ndarray:
    return np.sort(np.random.default_rng(1).permutation(n)[:_MOST_COMPARED])


def landmark_error(n_landmarks: int, embed: Callable[[np.ndarray], np.ndarray | None]) -> float:
    """The largest angle between the coordinates and the exact ones, estimated in degrees.

    `embed` takes places among the landmarks, and gives the coordinates that those alone lead to,
    or None if they are too few. Two halves differ twice as much as the whole is off.
    """
    random, slopes = np.random.default_rng(0), []
    for _ in range(_SPLITS):
        halves = np.array_split(random.permutation(n_landmarks), 2)
        first, second = (embed(np.sort(half)) for half in halves)
        if first is None or second is None:
            slopes.append(np.inf)
        else:
            slopes.append(np.tan(subspace_angles(first, second).max()) / 2)
    error = float(np.degrees(np.arctan(np.median(slopes))))
    if error > _TOLERATED:
        warn(
            f"With {n_landmarks:,} landmarks the coordinates may be {error:.0f} degrees from the "
            "exact ones. Four times as many halve that, unless the next eigenvalue is nearly as "
            "large as the last."
        )
    return error
