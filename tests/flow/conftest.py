import numpy as np
import pytest

import gpu_dr as dr


@pytest.fixture(scope="session")
def noisy_jet(data_dir):
    with np.load(data_dir / "jet" / "jet.npz") as stored:
        fields = stored["velocity"] * np.float32(stored["scale"])
        grid = {"x": stored["x"], "y": stored["y"], "dt": float(stored["dt"])}
    fields += 0.1 * np.random.default_rng(0).standard_normal(fields.shape, np.float32)
    return dr.load(fields, **grid, units="m/s", length_units="mm")
