import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

import gpu_dr as dr
from gpu_dr.backend.arrays import to_host
from gpu_dr.backend.device import select_device
from gpu_dr.ops.snapshots.median_test import local_medians

pytestmark = pytest.mark.filterwarnings("ignore:All-NaN slice")


def by_the_paper(fields):
    """Residuals and spreads from NumPy's medians; NaN where there is no test."""
    fields = np.where(np.isnan(fields).any(axis=1, keepdims=True), np.nan, fields)
    d = fields.ndim - 2
    padded = np.pad(fields, [(0, 0)] * 2 + [(1, 1)] * d, constant_values=np.nan)
    windows = sliding_window_view(padded, (3,) * d, range(2, 2 + d)).reshape(*fields.shape, -1)
    around = np.delete(windows, 3**d // 2, axis=-1)
    median = np.where((~np.isnan(around)).sum(axis=-1) >= 3, np.nanmedian(around, axis=-1), np.nan)
    residual = fields - median
    return residual, np.nanmedian(np.abs(around - median[..., None]), axis=-1) + 0 * residual


def record(shape, gaps, dtype=np.float32):
    random = np.random.default_rng(len(shape))
    fields = random.standard_normal(shape).astype(dtype)
    return np.where(random.random(shape) < gaps, np.nan, fields)


@pytest.mark.parametrize("gaps", [0, 0.3])
@pytest.mark.parametrize("shape", [(3, 2, 6, 7), (2, 3, 3, 4, 5), (1, 2, 1, 9)])
def test_medians_are_numpys(device, shape, gaps):
    fields = record(shape, gaps)
    found = local_medians(select_device(device).put(fields))
    for ours, theirs in zip(found, by_the_paper(fields), strict=True):
        assert_allclose(to_host(ours), np.nan_to_num(theirs), atol=1e-6)


@pytest.mark.parametrize("shape", [(5, 2, 150, 160), (4, 3, 6, 7, 8)])
def test_validate_blanks_the_vectors_that_fail(shape):
    fields = record(shape, 0.02, np.float64)
    residual, spread = by_the_paper(fields)
    failed = np.sqrt(((residual / (spread + 0.3)) ** 2).sum(axis=1, keepdims=True)) > 2
    found = dr.validate(fields, noise=0.3)
    assert isinstance(found, dr.Stack) and 0.05 < failed.mean() < 0.5
    assert_array_equal(found, np.where(failed, np.nan, fields))


def test_validate_does_not_depend_on_the_units_or_the_device(device):
    fields = record((6, 2, 20, 20), 0.02)
    found = dr.validate(select_device(device).put(fields * 1024))
    assert found.source.on_gpu == (device == "cuda")
    assert_array_equal(np.isnan(found), np.isnan(dr.validate(fields)))


@pytest.mark.parametrize(
    ("shape", "settings", "message"),
    [
        ((5, 9, 9), {}, "needs vector fields"),
        ((5, 9, 9, 2), {}, "needs vector fields"),
        ((5, 2, 9, 9), {"threshold": 0}, "threshold must"),
        ((5, 2, 9, 9), {"noise": -1}, "noise must"),
    ],
)
def test_validate_names_what_it_cannot_take(shape, settings, message):
    with pytest.raises(ValueError, match=message):
        dr.validate(np.ones(shape), **settings)
