"""The step of evenly spaced times."""

import numpy as np

_JITTER = 0.05  # of a step: above the rounding of stored times, far below a dropped frame


def even_step(times: np.ndarray) -> float | None:
    """None unless there are two or more times that rise in equal steps."""
    if len(times) < 2 or not np.isfinite(times).all():
        return None
    step = float(times[-1] - times[0]) / (len(times) - 1)
    even = step > 0 and np.abs(np.diff(times) - step).max() <= _JITTER * step
    return float(f"{step:.12g}") if even else None
