"""Positions and times that a file states: which can be used, and the step of even ones."""

from typing import Any

import numpy as np

_JITTER = 0.05  # of a step: above the rounding of stored times, far below a dropped frame
_FARTHEST = 1e100  # leaves room for sums and differences


def are_usable(numbers: Any) -> bool:
    """Finite, and not so large that arithmetic on them overflows."""
    return bool((np.abs(numbers) < np.float64(_FARTHEST)).all())


def usable_step(step: float) -> float | None:
    return float(step) if 0 < step < _FARTHEST else None


def even_step(times: np.ndarray) -> float | None:
    """None unless there are two or more times that rise in equal steps."""
    if len(times) < 2 or not are_usable(times):
        return None
    step = float(times[-1] - times[0]) / (len(times) - 1)
    even = step > 0 and np.abs(np.diff(times) - step).max() <= _JITTER * step
    return float(f"{step:.12g}") if even else None
