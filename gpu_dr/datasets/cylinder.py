"""The packaged example: surface pressure on a cylinder at seven Reynolds numbers."""

from importlib import resources

import numpy as np


def cylinder_pressure() -> tuple[dict[str, np.ndarray], float]:
    """Generated records of the pressure around a cylinder, at several Reynolds numbers.

    Returns:
        Pressure coefficients `(1000, 64)` for "Re60" to "Re250", and their step in D/U.

    Examples:
        >>> records, dt = dr.cylinder_pressure()
        >>> records["Re60"].shape
        (1000, 64)
    """
    packaged = resources.files("gpu_dr.datasets") / "cylinder.npz"
    with packaged.open("rb") as file, np.load(file) as data:
        labels = [f"Re{reynolds:.0f}" for reynolds in data["reynolds"]]
        return dict(zip(labels, data["pressure"], strict=True)), float(data["dt"])
