import tracemalloc

import numpy as np
import pytest
from scipy.optimize import linprog
from sklearn.linear_model import lars_path

from gpu_dr.errors import InputError, MemoryLimitError
from gpu_dr.ops.batched_lasso.solve import lasso


def problems(n, m, p, shared=False, dtype=float, seed=0):
    rng = np.random.default_rng(seed)
    a = rng.normal(size=(m, p) if shared else (n, m, p)) / np.sqrt(m)
    x = rng.normal(size=(n, p)) * (rng.random((n, p)) < 4 / p)
    return a.astype(dtype), (fit(a, x) + 0.05 * rng.normal(size=(n, m))).astype(dtype)


def fit(a, x):
    return (a @ x.astype(float)[..., None])[..., 0]


def misfit(a, y, x):
    return np.linalg.norm(y - fit(a, x), axis=-1)


def objective(a, y, x, penalty):
    return misfit(a, y, x) ** 2 / 2 + penalty * abs(x).sum(-1, dtype=float)


def by_scikit_learn(a, y, penalty):
    a = np.broadcast_to(a.astype(float), (len(y), *a.shape[-2:]))
    alphas = np.broadcast_to(penalty, len(y)) / y.shape[1]
    cases = zip(a, y.astype(float), alphas, strict=True)
    return np.array([lars_path(d, t, alpha_min=s, method="lasso")[2][:, -1] for d, t, s in cases])


def relative_gap(a, y, x, penalty):
    """By weak duality, which needs no other solver."""
    rest = y - fit(a, x)
    top = abs(rest[:, None] @ a).max((1, 2))
    dual = rest * np.minimum(1, penalty / top)[:, None]
    return 1 - (dual * (y - dual / 2)).sum(1) / objective(a, y, x, penalty)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize(("n", "m", "p"), [(3, 1, 1), (30, 20, 50), (9, 45, 17), (3, 33, 131)])
def test_penalty_form_matches_scikit_learn(device, n, m, p, shared, dtype):
    a, y = problems(n, m, p, shared, dtype)
    penalty = np.geomspace(0.3, 0.003, n)
    found, expected = lasso(a, y, penalty, device=device), by_scikit_learn(a, y, penalty)
    assert found.coef.dtype == dtype
    assert found.converged.all()
    np.testing.assert_allclose(found.coef, expected, atol=1e-5)
    np.testing.assert_allclose(found.penalty, penalty)
    assert (found.gap < 1e-9).all()
    assert (found.steps >= np.count_nonzero(found.coef, axis=1)).all()


@pytest.mark.parametrize("shared", [False, True])
def test_residual_form_matches_the_penalty_that_leaves_that_residual(device, shared):
    a, y = problems(30, 20, 50, shared)
    penalty = np.geomspace(0.05, 0.001, 30)
    expected = by_scikit_learn(a, y, penalty)
    found = lasso(a, y, residual=misfit(a, y, expected), device=device)
    assert found.converged.all()
    assert (found.gap < 1e-6).all()
    np.testing.assert_allclose(found.coef, expected, atol=1e-5)
    np.testing.assert_allclose(found.penalty, penalty, rtol=1e-4)


@pytest.fixture(scope="module")
def noisy_waves():
    """Nearly collinear columns, targets far from their span, and residuals of every size."""
    rng, (n, m, p) = np.random.default_rng(0), (3000, 40, 34)
    a = np.cos(rng.uniform(0, 20, (n, m, 1)) * np.linspace(0.8, 1.4, p) + rng.uniform(0, 7, p))
    a *= rng.normal(1, 0.3, (n, m, 1))
    a += 10 ** rng.uniform(-4, -1, (n, 1, 1)) * rng.normal(size=(n, m, p))
    y = a[..., p // 2] + rng.uniform(0.1, 1, (n, 1)) * rng.normal(size=(n, m))
    return a, y, rng.uniform(0.05, 1, n) * np.linalg.norm(y, axis=1)


def test_every_residual_that_can_be_reached_is_reached(noisy_waves):
    a, y, residual = noisy_waves
    found, span = lasso(a, y, residual=residual, device="cpu"), np.linalg.qr(a)[0]
    reachable = misfit(span, y, fit(span.swapaxes(1, 2), y)) < residual
    # At a condition number of 2e5, rounding decides whether a gap meets the tolerance of 1e-5.
    marginal = ~found.converged & (found.gap < 3e-5 * abs(found.coef).sum(axis=1))
    np.testing.assert_array_equal(found.converged | marginal, reachable)
    assert marginal.sum() <= 2
    np.testing.assert_allclose(misfit(a, y, found.coef)[reachable], residual[reachable], 1e-6)


def test_a_search_that_first_undershoots_the_residual(device, noisy_waves):
    a, y, residual = (array[1375] for array in noisy_waves)
    found = lasso(a, y, residual=residual, device=device)
    assert found.converged
    assert misfit(a, y, found.coef) == pytest.approx(residual)
    assert relative_gap(a[None], y[None], found.coef[None], found.penalty) < 1e-7


def test_no_residual_is_basis_pursuit(device):
    a, y = problems(4, 15, 40, shared=True)
    found = lasso(a, y, residual=0, device=device)
    least = [linprog(np.ones(80), A_eq=np.hstack([a, -a]), b_eq=target).fun for target in y]
    assert found.converged.all()
    assert misfit(a, y, found.coef).max() < 1e-7
    np.testing.assert_allclose(abs(found.coef).sum(1), least, rtol=1e-6)


def test_orthonormal_columns_shrink_softly(device):
    found = lasso(np.eye(4, dtype=int), [3, -2, 0.5, 0], 1, device=device)
    np.testing.assert_allclose(found.coef, [2, -1, 0, 0])
    assert found.converged.shape == ()


@pytest.mark.parametrize("spread", [0, 1e-9, 1e-6, 1e-3])
@pytest.mark.parametrize("shared", [False, True])
def test_repeated_collinear_and_zero_columns(device, spread, shared):
    a, y = problems(25, 16, 48, shared)
    a = np.tile(a[..., :12], 4) * np.repeat([1, 1, -1, 0.5], 12) + spread * a
    a[..., 5] = 0
    found = lasso(a, y, 1e-3, device=device)
    assert found.converged.all()
    assert not found.coef[:, 5].any()
    assert relative_gap(a, y, found.coef, 1e-3).max() < 1e-7


def test_ties_everywhere(device):
    rng = np.random.default_rng(3)
    a, y = rng.integers(-1, 2, (40, 6, 30)), rng.integers(1, 3, (40, 6))
    found = lasso(a, y, 0.25, device=device)
    assert found.converged.all()
    assert relative_gap(a, y, found.coef, 0.25).max() < 1e-9


def test_float32_waves_of_close_frequencies_reach_the_float64_objective(device):
    rng = np.random.default_rng(4)
    a = np.cos(rng.uniform(0, 20, (5, 30, 1)) * np.linspace(0.5, 2, 150), dtype=np.float32)
    y = (a[..., 40] - a[..., 47] + 0.01 * rng.normal(size=(5, 30))).astype(np.float32)
    exact = lasso(a.astype(float), y, 0.003, device=device).coef
    assert relative_gap(a, y, exact, 0.003).max() < 1e-8
    found = lasso(a, y, 0.003, device=device)
    assert found.converged.all()
    np.testing.assert_allclose(*(objective(a, y, x, 0.003) for x in (found.coef, exact)), 1e-7)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_special_problems_leave_the_rest_of_the_batch_alone(device, dtype):
    a, y = problems(8, 12, 30, dtype=dtype)
    residual = 0.3 * np.linalg.norm(y, axis=1)
    alone = lasso(a[4:], y[4:], residual=residual[4:], device=device)
    y[0], a[1], residual[2] = 0, 0, 100
    a[3] = a[3, :, :2] @ a[3, :2]
    found = lasso(a, y, residual=residual, device=device)
    assert found.converged.tolist() == [True, False, True, False] + [True] * 4
    assert found.gap[:4].tolist() == [0, np.inf, 0, np.inf]
    assert not found.coef[:3].any()
    best = np.linalg.lstsq(a[3], y[3], rcond=1e-5)[0]
    assert misfit(a[3], y[3], found.coef[3]) == pytest.approx(misfit(a[3], y[3], best), 1e-5)
    np.testing.assert_array_equal(found.coef[4:], alone.coef)


def test_no_penalty_is_least_squares(device):
    a, y = problems(5, 30, 8, shared=True)
    found = lasso(a, y, 0, device=device)
    assert found.converged.all()
    np.testing.assert_allclose(found.coef, np.linalg.lstsq(a, y.T)[0].T, atol=1e-10)


def test_rows_of_zeros_are_as_if_left_out(device):
    a, y = problems(4, 20, 40)
    expected = by_scikit_learn(a[:, ::2], y[:, ::2], 0.01)
    a[:, 1::2], y[:, 1::2] = 0, 0
    np.testing.assert_allclose(lasso(a, y, 0.01, device=device).coef, expected, atol=1e-8)


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize(("dtype", "unit"), [("f", 1e-18), ("f", 1e18), ("d", 1e-60), ("d", 1e60)])
def test_units_do_not_matter(device, shared, dtype, unit):
    a, y = problems(3, 20, 40, shared, dtype)
    found = lasso(a * unit, y * unit, 0.02 * unit * unit, device=device)
    np.testing.assert_allclose(found.coef, by_scikit_learn(a, y, 0.02), atol=1e-4)


def test_a_search_cut_short_says_so_and_bounds_its_error(device, monkeypatch):
    a, y = problems(4, 40, 200)
    monkeypatch.setattr("gpu_dr.ops.batched_lasso.solve._STEPS_PER_COLUMN", 1)
    found = lasso(a, y, 1e-4, device=device)
    error = objective(a, y, found.coef, 1e-4) - objective(a, y, by_scikit_learn(a, y, 1e-4), 1e-4)
    assert not found.converged.any()
    assert ((error > 0) & (error <= found.gap) & np.isfinite(found.gap)).all()


def test_strided_read_only_input_in_small_batches(device):
    a, y = problems(40, 10, 30)
    awkward = np.asfortranarray(a), np.repeat(y, 2, axis=1)[:, ::2]
    for array in awkward:
        array.flags.writeable = False
    found = lasso(*awkward, 0.02, device=device, memory_limit=60_000)
    np.testing.assert_allclose(found.coef, by_scikit_learn(a, y, 0.02), atol=1e-8)


def test_threads_share_a_large_batch_within_the_budget(monkeypatch):
    monkeypatch.setenv("GPU_DR_THREADS", "3")
    a, y = problems(20_000, 20, 50, shared=True)
    lasso(a, y[0], 0.05, device="cpu")
    tracemalloc.start()
    found = lasso(a, y, 0.05, device="cpu", memory_limit=2e6)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e6 + sum(array.nbytes for array in vars(found).values())
    assert relative_gap(a, y, found.coef, 0.05).max() < 1e-9


def test_an_empty_batch(device):
    assert lasso(np.ones((3, 5)), np.ones((0, 3)), 1, device=device).coef.shape == (0, 5)


@pytest.mark.parametrize(("m", "p"), [(35, 70), (70, 90)], ids=["shared memory", "scratch"])
def test_kernel_in_any_thread_order(gpu, thread_order, m, p):
    a, y = problems(3, m, p)
    expected = by_scikit_learn(a, y, 0.002)
    for form in {"penalty": 0.002}, {"residual": gpu.asarray(misfit(a, y, expected))}:
        found = lasso(gpu.asarray(a), gpu.asarray(y), **form, memory_limit=400_000)
        assert found.converged.get().all()
        np.testing.assert_allclose(found.coef.get(), expected, atol=1e-5)


def test_results_return_to_the_gpu_from_the_cpu(gpu):
    found = lasso(gpu.asarray(np.eye(2)), gpu.asarray([[3.0, 0]]), 1, device="cpu")
    assert found.coef.get().tolist() == [[2, 0]]


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("place", ["a", "y", "shared"])
def test_values_that_are_not_finite_are_refused(device, place, value):
    a, y = problems(12, 5, 20, shared=place == "shared")
    (y if place == "y" else a)[2, 3, ...] = value
    with pytest.raises(InputError, match=f"first in problem {0 if place == 'shared' else 2}"):
        lasso(a, y, 0.1, device=device)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"penalty": None}, "either"),
        ({"residual": 1}, "either"),
        ({"penalty": -1}, "not negative"),
        ({"penalty": np.nan}, "finite"),
        ({"penalty": [1, 2, 3]}, "one number or 2"),
        ({"a": np.ones((5, 3))}, "5 rows.* 3 entries"),
        ({"a": np.ones((4, 3, 5))}, "4 dictionaries for 2"),
        ({"a": np.ones((3, 0))}, "above 0"),
        ({"a": np.ones((3, 5), complex)}, "real numbers"),
        ({"y": [[1, 2, 3], [1]]}, "rectangular"),
        ({"y": np.ma.masked_equal([1, 2, 3], 2)}, "masked"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(InputError, match=message):
        lasso(**{"a": np.ones((3, 5)), "y": np.ones((2, 3)), "penalty": 1, **change})


def test_a_problem_beyond_the_budget_is_refused(device):
    with pytest.raises(MemoryLimitError, match="100 x 200"):
        lasso(*problems(1, 100, 200), 0.1, device=device, memory_limit=10_000)
