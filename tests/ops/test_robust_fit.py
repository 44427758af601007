import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpu_dr.backend.arrays import to_host
from gpu_dr.background.robust_fit import robust_fit, without_outliers

SHAPES = [(7, 1, 1), (45, 3, 130), (33, 5, 37), (60, 17, 9)]  # rows, vectors, columns


def problem(n_rows, n_vectors, n_columns, dtype=np.float64, share=0.15):
    """Smooth light, noise of 1, and bright outliers."""
    rng = np.random.default_rng(n_rows)
    basis = np.linalg.qr(np.cos(np.outer(np.linspace(0, np.pi, n_rows), range(n_vectors))))[0]
    truth = 100 + basis @ rng.normal(0, 4 * n_rows**0.5, (n_vectors, n_columns))
    clean = truth + rng.normal(size=truth.shape)
    outliers = rng.random(truth.shape) < share
    samples = clean + outliers * rng.uniform(20, 150, truth.shape)
    return samples.astype(dtype), basis.astype(dtype), truth, outliers


def by_the_rule(column, start, basis, ceilings, resolution):
    """The documented rule for one column, in float64."""
    n, k = basis.shape
    coefficients = np.linalg.lstsq(basis, start)[0]
    for _ in range(50):
        residuals = column - basis @ coefficients
        hidden = (column >= ceilings) & (residuals < 0)
        depths = -residuals[(residuals < 0) & ~hidden]
        mean_depth = depths.mean() if len(depths) else 0
        noise = mean_depth * np.sqrt(np.pi / 2 * n / (n - k)) + resolution
        weights = np.interp(residuals / noise, (1, 3), (1, 0)) * ~hidden
        step = min(1.9, 1 / weights.mean()) * basis.T @ (weights * residuals)
        coefficients += step
        if np.linalg.norm(step) <= (0.3 if hidden.any() else 1.2) * noise:
            break
    return *coefficients, noise


def check_against_the_rule(put, shape, dtype, **options):
    samples, basis, truth, _ = problem(*shape, dtype)
    ceilings = np.linspace(104, 300, len(samples)).astype(dtype)
    samples = np.minimum(samples, ceilings[:, None])
    for guess in (None, truth):
        start = samples if guess is None else guess
        expected = [
            by_the_rule(column, first, basis.astype(float), ceilings, 0.01)
            for column, first in zip(samples.T, start.T, strict=True)
        ]
        given = None if guess is None else put(guess)
        fit = robust_fit(*map(put, (samples, basis, ceilings)), 0.01, guess=given, **options)
        assert fit.coefficients.dtype == dtype
        found = np.vstack([to_host(each) for each in fit]).T
        assert_allclose(found, expected, atol=0.1 if dtype == np.float32 else 1e-8)


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", SHAPES)
def test_the_cpu_follows_the_rule(shape, dtype, compiled):
    check_against_the_rule(np.asarray, shape, dtype, compiled=compiled)


@pytest.mark.parametrize(
    ("shape", "dtype"), [*((shape, np.float32) for shape in SHAPES), (SHAPES[1], np.float64)]
)
def test_the_kernel_follows_the_rule(gpu, thread_order, shape, dtype):
    check_against_the_rule(gpu.asarray, shape, dtype)


@pytest.mark.parametrize(("n_vectors", "dtype"), [(2, np.float64), (9, np.float32)])
def test_long_columns_follow_the_rule(gpu, thread_order, n_vectors, dtype):
    check_against_the_rule(gpu.asarray, (2100, n_vectors, 3), dtype)


def test_more_vectors_than_the_kernel_holds_still_run_on_the_gpu(gpu):
    check_against_the_rule(gpu.asarray, (120, 33, 3), np.float64)


@pytest.mark.parametrize("compiled", [False, True])
def test_the_fit_is_as_good_as_least_squares_told_where_the_outliers_are(compiled):
    samples, basis, truth, outliers = problem(100, 4, 200)
    ceilings = np.full(100, np.inf)
    fit = robust_fit(samples, basis, ceilings, 1e-6, compiled=compiled)
    told = [
        np.linalg.lstsq(basis[~o], s[~o])[0] for s, o in zip(samples.T, outliers.T, strict=True)
    ]
    error = np.std(basis @ fit.coefficients - truth)
    assert error < 1.3 * np.std(basis @ np.transpose(told) - truth)
    assert np.median(fit.noise) == pytest.approx(1, abs=0.15)
    assert np.abs(without_outliers(samples, basis, ceilings, fit) - truth).max() < 6


@pytest.mark.parametrize("compiled", [False, True])
def test_saturated_samples_do_not_pull_the_fit_down(compiled):
    basis = np.linalg.qr(np.vander(np.linspace(-1, 1, 90), 2))[0]
    truth = np.linspace(100, 300, 90)[:, None]
    samples = np.minimum(truth + np.random.default_rng(0).normal(size=(90, 50)), 255)
    fit = robust_fit(samples, basis, np.full(90, 255), 1e-6, compiled=compiled)
    assert np.abs(basis @ fit.coefficients - truth).max() < 2
    assert np.abs(basis @ basis.T @ samples - truth).max() > 10


def test_a_column_does_not_depend_on_its_neighbours():
    samples, basis, *_ = problem(40, 3, 77, np.float32)
    samples[:, 5], ceilings = 0, np.full(40, 200)
    whole = robust_fit(samples, basis, ceilings, 1e-3).coefficients
    assert_array_equal(robust_fit(samples[:, 3:44], basis, ceilings, 1e-3)[0], whole[:, 3:44])
    assert_array_equal(whole[:, 5], 0)
