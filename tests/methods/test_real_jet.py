"""The public jet record, against values from independent float64 solvers."""

import numpy as np
import pytest

import gpu_dr as dr
from tests.methods.cases import make

EIGENVALUES = {
    "POD": np.square([719.118, 684.165, 675.287]),
    "KernelPCA": [18.4621, 17.8726, 17.3804],
    "Isomap": [6_771_441, 5_268_664, 5_208_236],
    "LLE": [8.93555e-4, 1.44550e-3, 1.62693e-3],
}
HELD_OUT_ERRORS = {"POD": 0.801, "KernelPCA": 0.84, "Isomap": 0.89, "LLE": 0.97}


@pytest.fixture(scope="module")
def jet(data_dir):
    with np.load(data_dir / "jet" / "jet.npz") as stored:
        return stored["velocity"] * stored["scale"]


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("method", EIGENVALUES)
def test_eigenvalues(method, dtype, jet):
    found = make(method, 3).fit(jet.astype(dtype, copy=False)).eigenvalues_
    np.testing.assert_allclose(found, EIGENVALUES[method], rtol=1e-4)


@pytest.mark.parametrize("method", HELD_OUT_ERRORS)
def test_held_out_error(method, jet):
    train, test = jet[:1600].astype("f4"), jet[1650:].astype("f4")
    model = make(method, 10).fit(train)
    error = np.linalg.norm(model.decode(model.encode(test)) - test)
    assert error / np.linalg.norm(test - train.mean(axis=0)) <= HELD_OUT_ERRORS[method]


def test_residual_variance(jet):
    isomap = dr.Isomap(10).fit(jet.astype("f4"))
    assert dr.residual_variance(isomap.geodesics_, isomap.embedding_) == pytest.approx(
        0.438, abs=1e-3
    )
