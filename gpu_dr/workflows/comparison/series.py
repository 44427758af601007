"""A user's value for each snapshot."""

from typing import Any

import numpy as np

from gpu_dr.backend.arrays import to_host
from gpu_dr.errors import InputError
from gpu_dr.methods import checks


def series_for(name: str, values: Any, n: int) -> np.ndarray:
    """`values` as `n` floats. NaN marks a missing one."""
    try:
        series = np.array(to_host(values), np.float64).squeeze()
    except (TypeError, ValueError):
        raise InputError(f"{name} must hold numbers, one a snapshot.") from None
    if series.shape != (n,):
        raise InputError(
            f"{name} has shape {series.shape}, but there are {n} snapshots. Give one value each."
        )
    if not np.isfinite(series).any():
        raise InputError(f"{name} holds no finite number.")
    return np.where(np.isfinite(series), series, np.nan)


def speed_series(length: Any, speed: Any, dt: float | None, n: int) -> np.ndarray | None:
    """The speed at each snapshot, if Strouhal numbers are asked for."""
    if length is None and speed is None:
        return None
    if length is None or speed is None or dt is None:
        raise InputError(
            "Strouhal numbers need a length, a speed, and the time between snapshots: "
            "give both of the first, and dt when loading the data."
        )
    speeds = series_for("speed", np.full(n, speed) if np.ndim(speed) == 0 else speed, n)
    checks.positive_number("length", length)
    checks.positive_number("speed", float(speeds.min()))
    return speeds
