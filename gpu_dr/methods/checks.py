"""Checks of settings, shapes and spectra, with the same words for every method."""

import math
import numbers
from typing import Any

import numpy as np

from gpu_dr.backend.arrays import to_host
from gpu_dr.data.stack import Stack
from gpu_dr.errors import InputError, RankError, warn, whole_number
from gpu_dr.io.arrays import as_array
from gpu_dr.ops.snapshots.spurious import check_outliers

_TIE = 1e-4


def repair_settings(fill: Any, min_valid: Any, outliers: Any) -> None:
    check_outliers(outliers)
    if fill not in ("interpolate", "gappy"):
        raise InputError(f'fill must be "interpolate" or "gappy", not {fill!r}.')
    if not isinstance(min_valid, numbers.Real) or not 0 <= float(min_valid) <= 1:
        raise InputError(f"min_valid must be a share from 0 to 1, not {min_valid!r}.")


def component_count(n_components: Any, stack: Stack, most: int) -> None:
    whole_number("n_components", n_components)
    if n_components > most:
        raise RankError(
            f"n_components={n_components}, but only {most} are available from data of shape "
            f"{stack.shape} (n_samples={len(stack)}, n_features={stack.n_points}). "
            "Ask for fewer, and check that snapshots lie along the first axis.",
            most,
        )


def enough_eigenvalues(wanted: int, available: int) -> None:
    if available < wanted:
        raise too_few_eigenvalues(wanted, available)


def too_few_eigenvalues(wanted: int, available: int) -> RankError:
    remedy = f"Use n_components={available}" if available else "The snapshots do not differ"
    return RankError(
        f"n_components={wanted}, but only {available} are available: the other eigenvalues "
        f"are negative, or 0 within rounding. {remedy}.",
        available,
    )


def report_tie(eigenvalues: np.ndarray, next_eigenvalue: float) -> None:
    k = len(eigenvalues)
    if abs(eigenvalues[-1] - next_eigenvalue) <= _TIE * eigenvalues[-1]:
        warn(
            f"Eigenvalues {k} and {k + 1} are equal, as in a periodic flow, so component {k} is "
            f"an arbitrary mix of the two. Use n_components={k + 1} to keep the pair whole."
        )


def snapshot_shape(stack: Stack, shape: tuple[int, ...], method: str) -> None:
    if stack.shape[1:] != shape:
        hint = "array[None] is one snapshot" if stack.shape == shape else "time is the first axis"
        raise InputError(
            f"X has {stack.n_points} features, but {method} is expecting {math.prod(shape)} "
            f"features as input: it was fitted on snapshots of shape {shape}, and these have "
            f"shape {stack.shape[1:]}. Mind that {hint}."
        )


def mode_numbers(modes: Any, count: int) -> np.ndarray:
    """Places among `count` modes, from their numbers. None stands for all."""
    numbers = np.arange(1, count + 1) if modes is None else np.atleast_1d(modes)
    is_list = numbers.ndim == 1 and numbers.dtype.kind in "iu" and len(set(numbers)) == len(numbers)
    if not (is_list and len(numbers) and 1 <= numbers.min() <= numbers.max() <= count):
        raise InputError(
            f"Modes are numbered from 1 to {count}, each once, and cannot be {modes!r}."
        )
    return numbers - 1


def coordinates(z: Any, n_components: int) -> np.ndarray:
    z = np.array(to_host(as_array(z)), np.float64)
    if z.ndim != 2 or not 0 < z.shape[1] <= n_components:
        raise InputError(
            f"Coordinates must have shape (m, {n_components}), a row a snapshot, not {z.shape}."
        )
    if not (usable := np.isfinite(z).all(axis=1) | np.isnan(z).all(axis=1)).all():
        raise InputError(
            f"Row {usable.argmin()} of the coordinates holds NaN or infinity. Leave it out, or "
            "make all of it NaN, as for a lost snapshot."
        )
    return z
