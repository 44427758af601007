"""The fuzz targets stay in working order, and what they once found stays fixed."""

import numpy as np
import pytest

from tests.fuzz.driver import outcome
from tests.fuzz.input_files import TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_seeds_are_read_and_their_damaged_copies_are_read_or_refused(tmp_path, name):
    target, rng, outcomes = TARGETS[name], np.random.default_rng(0), set()
    for seed in list(target.seeds(tmp_path)):
        assert outcome(target, seed, tmp_path) == "data"
        damaged = np.frombuffer(seed, np.uint8).copy()
        damaged[rng.integers(len(seed), size=3)] = rng.integers(256, size=3)
        copies = [seed[: len(seed) // 2], seed[:5]]
        if name != "hdf5":  # what its library survives differs from one version to the next
            copies.append(damaged.tobytes())
        outcomes |= {outcome(target, data, tmp_path) for data in copies}
    assert "refused" in outcomes
