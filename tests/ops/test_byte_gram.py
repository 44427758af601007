import importlib

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpu_dr.backend import twins
from gpu_dr.backend.device import select_device
from gpu_dr.io.arrays import as_stack
from gpu_dr.ops.snapshots.view import Snapshots


@pytest.mark.parametrize("shape", [(1, 1), (4, 2048), (7, 40_001), (30, 4100)])
@pytest.mark.parametrize("memory_limit", [None, 1e6])
@pytest.mark.parametrize("about_zero", [False, True])
def test_every_product_is_exact(shape, memory_limit, about_zero, monkeypatch):
    monkeypatch.setattr(
        twins, "twin", lambda name, *_, **__: importlib.import_module(f"gpu_dr.{name}_cpu")
    )
    rows = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    rows[0] = 255  # the longest row's sum passes 2**31
    data = Snapshots(as_stack(rows), select_device("cpu", memory_limit))
    if about_zero:
        data.move_reference_to_zero()
    centred = rows.astype(np.int64) - data.space.reference.astype(np.int64)
    assert_array_equal(data.gram(), centred @ centred.T)
