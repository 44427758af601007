import numpy as np
import pytest
from sklearn.decomposition import KernelPCA

import gpu_dr as dr
from gpu_dr.backend.threads import spans
from gpu_dr.ops.products import large_gram
from gpu_dr.ops.products.lower_bands import LowerBands
from tests.methods.cases import assert_close, flat, sheet, signs_between


def test_bands_act_as_the_whole_matrix():
    random = np.random.default_rng(0)
    matrix = (half := random.standard_normal((23, 23))) + half.T
    bands = LowerBands(spans(23, 5), matrix.dtype)
    for rows, piece in bands.pieces:
        piece[:] = matrix[rows, : rows.stop]
    vectors = random.standard_normal((3, 23))
    np.testing.assert_allclose(bands.times(vectors), vectors @ matrix, atol=1e-12)
    np.testing.assert_array_equal(bands.whole(), matrix)
    np.testing.assert_array_equal(bands.diagonal(), matrix.diagonal())
    assert bands.max() == matrix.max()


@pytest.mark.parametrize("n_components", [3, 70])  # by iteration, and by the dense solver
def test_kernel_pca_on_half_a_matrix_is_that_of_scikit_learn(n_components, monkeypatch):
    monkeypatch.setattr(large_gram, "_SIDE_ON_CPU", 200)
    x = flat(sheet(900, noise=0.3))
    ours = dr.KernelPCA(n_components).fit(x)
    theirs = KernelPCA(n_components, kernel="rbf", gamma=ours.gamma_, eigen_solver="dense")
    z = theirs.fit_transform(x)
    assert_close(ours.embedding_, z * signs_between(ours.embedding_, z), 1e-7)
