"""`ops.lasso` beside SPAMS and scikit-learn, on the same problems and to the same objective.

The peers get their arrays in the layout that they prefer, outside the clock. Neither takes
separate dictionaries in one call, so there each runs in a loop.
"""

import itertools
import tempfile
import warnings

import numpy as np
from sklearn.linear_model import Lasso, lars_path

from bench.harness import Row, best_time, optional_peer, time_python
from gpu_dr import ops
from gpu_dr.backend.threads import thread_count

SIZES = ((20, 50), (40, 200), (100, 50), (20, 1000), (100, 1000))
N_PROBLEMS = 2000
TOLERANCE = 1e-5
PENALTY_SHARE = 0.05  # of the median penalty that leaves no coefficient
NOISE = 0.05  # of the target
MOST_BYTES = 2e8
FOR_SCIKIT_LEARN = 200  # problems; its time for the rest is taken in proportion
FIRST_CALL = """
import time, numpy as np, gpu_dr as dr
rng = np.random.default_rng(0)
a, y = rng.normal(size=(40, 200)), rng.normal(size=(100, 40))
start = time.perf_counter()
assert dr.ops.lasso(a, y, 5.0, device="cpu").converged.all()
print(time.perf_counter() - start)
"""


def problems(kind, n, m, p, shared, dtype):
    """Unit columns, of noise or of nearly collinear waves, and targets made of a few of them."""
    rng, count = np.random.default_rng([4113, m, p]), 1 if shared else n
    if kind == "random":
        a = rng.standard_normal((count, m, p), dtype)
    else:
        times = rng.uniform(0, 20, (count, m, 1)).astype(dtype)
        a = np.cos(times * np.linspace(0.5, 6, p, dtype=dtype) + rng.uniform(0, 7, p).astype(dtype))
    a /= np.linalg.norm(a, axis=1, keepdims=True)
    x = np.zeros((n, p), dtype)
    np.put_along_axis(x, rng.integers(p, size=(n, 5)), rng.normal(size=(n, 5)), axis=1)
    y = (a @ x[..., None])[..., 0]
    y += rng.normal(size=y.shape) * NOISE * y.std(1, keepdims=True)
    return a, y


def misfits(a, y, x):
    fits = [a[n % len(a)].astype(float) @ row for n, row in enumerate(x)]
    return np.linalg.norm(y[: len(x)] - fits, axis=1)


def objectives(a, y, x, form):
    size = np.abs(x).sum(1, dtype=float)
    return size if "residual" in form else misfits(a, y, x) ** 2 / 2 + form["penalty"] * size


def by_spams(a, y, form):
    """The time and the coefficients, or None."""
    if not (spams := optional_peer("spams")):
        return None
    mode, bound = (1, form["residual"] ** 2) if "residual" in form else (2, form["penalty"])
    dictionaries = [np.asfortranarray(d) for d in a]
    targets = [y.T] if len(a) == 1 else [np.asfortranarray(row[:, None]) for row in y]
    settings = {"lambda1": bound, "mode": mode, "numThreads": thread_count() if len(a) == 1 else 1}
    pairs = list(zip(targets, dictionaries, strict=True))
    seconds, codes = best_time(lambda: [spams.lasso(t, D=d, **settings) for t, d in pairs], 5, 1)
    return seconds, np.concatenate([code.toarray().T for code in codes])


def by_scikit_learn(a, y, form):
    """The faster of coordinate descent and LARS. Descent counts even if it stops short."""
    alpha, some = form["penalty"] / y.shape[1], y[:FOR_SCIKIT_LEARN]
    dictionaries = [np.asfortranarray(d) for d in a[: len(some)]]
    pairs = list(zip(itertools.cycle(dictionaries), some, strict=False))

    def descent():
        model = Lasso(alpha, fit_intercept=False, tol=TOLERANCE, copy_X=False)
        if len(a) == 1:
            return model.fit(dictionaries[0], some.T, check_input=False).coef_
        return [model.fit(d, t, check_input=False).coef_.copy() for d, t in pairs]

    def lars():
        settings = {"alpha_min": alpha, "method": "lasso", "return_path": False}
        return [lars_path(d, t, **settings)[2] for d, t in pairs]

    with warnings.catch_warnings(action="ignore"):
        seconds, coef = min((best_time(f, 2, 0.2) for f in (descent, lars)), key=lambda r: r[0])
    return seconds * len(y) / len(some), np.array(coef)


def compare(kind, n, m, p, shared, dtype, device, by_residual=False):
    if not shared:
        n = min(n, int(MOST_BYTES / (m * p * np.dtype(dtype).itemsize)))
    a, y = problems(kind, n, m, p, shared, dtype)
    form = {"penalty": PENALTY_SHARE * float(np.median(np.abs(y[:, None] @ a).max((1, 2))))}
    peers = [("SPAMS", by_spams, 2), ("scikit-learn", by_scikit_learn, 10)]
    if by_residual:  # which scikit-learn lacks
        form, peers = (
            {"residual": 3 * NOISE * float(np.median(np.linalg.norm(y, axis=1)))},
            peers[:1],
        )
    ours, found = best_time(lambda: ops.lasso(a, y, **form, device=device), 5, 1)
    job = (
        f"{n:,} problems of {m} x {p:,}, {'shared' if shared else 'separate'}, {kind}, "
        f"{np.dtype(dtype)}, {next(iter(form))} form"
    )
    reached = objectives(a, y, found.coef, form)
    for peer, solve, target in peers:
        if (answer := solve(a, y, form)) is None:
            continue
        theirs = objectives(a, y, answer[1], form)
        excess = (reached[: len(theirs)] - theirs) / theirs.clip(1e-300)
        if by_residual:  # a peer's answer that overshoots the residual bounds nothing
            excess = excess[misfits(a, y, answer[1]) <= form["residual"] * (1 + 1e-6)]
        agrees = bool(found.converged.all() and excess.max() < TOLERANCE)
        note = f"our objective less theirs: {excess.min():.0e} to {excess.max():.0e}"
        yield Row(job, ours, peer, answer[0], target, agrees=agrees, note=note)


def first_call_row():
    with tempfile.TemporaryDirectory() as empty:
        seconds = float(time_python("-c", FIRST_CALL, repeats=1, env={"NUMBA_CACHE_DIR": empty})[1])
    return Row("first call after installing, 100 problems of 40 x 200", seconds)


def rows(device, quick):
    ops.lasso(np.ones((20, 50)), np.ones((10**4, 20)), 1, device=device)  # long enough to compile
    for (m, p), shared in itertools.product(SIZES[1:2] if quick else SIZES, (True, False)):
        yield from compare("random", N_PROBLEMS, m, p, shared, np.float32, device)
        if not quick:
            yield from compare("waves", N_PROBLEMS, m, p, shared, np.float64, device)
    for shared in (True, False):
        yield from compare(
            "waves", N_PROBLEMS, 40, 200, shared, np.float64, device, by_residual=True
        )
    if not quick:
        a, y = problems("random", 200_000, 40, 200, True, np.float32)
        seconds = best_time(lambda: ops.lasso(a, y, 0.05, device=device))[0]
        goal = 2e6 if device == "cuda" else None
        yield Row("problems of 40 x 200 a second, shared", len(y) / seconds, target=goal, unit="/s")
        yield first_call_row()
