"""A batch of LASSO problems, spread over the cores."""

import math

import numpy as np

from gpu_dr.backend.device import Device
from gpu_dr.backend.jit import compiled
from gpu_dr.backend.threads import map_parallel, spans, thread_count
from gpu_dr.ops.batched_lasso.rows_cpu import WIDTH
from gpu_dr.ops.batched_lasso.scores_cpu import Problem
from gpu_dr.ops.batched_lasso.search_cpu import solve_problems
from gpu_dr.ops.batched_lasso.support_cpu import Support

_CACHE_LINE = 64
_CHUNK_ENTRIES = 2**17  # of targets and first scores at a time
_WORTH_A_THREAD = 25_000  # rows and columns, summed over the problems
_solver = compiled(_nrt=False)(solve_problems)


def solve_batch(
    a: np.ndarray,
    y: np.ndarray,
    bounds: np.ndarray,
    settings: tuple[bool, float, int],
    results: tuple[np.ndarray, ...],
    device: Device,
) -> None:
    """Fill `results`, which start at zero. `a` holds a dictionary for each problem, or just one."""
    n, (m, p), shared = len(y), a.shape[1:], len(a) == 1
    step = max(1, min(n, min(_CHUNK_ENTRIES, device.memory_limit // 128) // (m + p)))
    slots = _padded(min(m, p) + 1)
    thread_bytes = 8 * (2 * (p + 2) * _padded(m) + (slots + 8) * slots + (step + 3) * (m + p))
    device.require(thread_bytes, f"A LASSO of {m:,} x {p:,}", "use a smaller dictionary")
    useful = n * (m + p) * (1 if shared else 4) // _WORTH_A_THREAD
    threads = max(1, min(thread_count(), useful, device.memory_limit // thread_bytes))
    if threads > 1:
        step = min(step, math.ceil(n / (4 * threads)))

    columns, gram, longest = None, np.zeros((0, 0)), 0.0
    if shared:
        columns = _zeros(p, _padded(m))
        columns[:, :m] = a[0].T
        if 2 * n >= p and 8 * p * _padded(p) + threads * thread_bytes <= device.memory_limit:
            gram = _zeros(p, _padded(p))
            np.matmul(columns, columns.T, out=gram[:, :p])
        norms = np.sqrt(np.einsum("jm,jm->j", columns, columns))
        longest = float(norms.max())
        if longest < 1e15 and norms.min(initial=1, where=norms > 0) > 1e-15:
            a = a.astype(np.float32, copy=False)  # only to rank columns; float64 has the last word
    queue = iter(spans(n, step))

    def run(_: int) -> None:
        problem, support = _problem(m, p, y.dtype, columns, gram, longest), _support(min(m, p))
        for span in queue:
            targets = y[span].astype(float)
            with np.errstate(all="ignore"):
                initial = targets @ problem.columns[:, :m].T if len(gram) else gram
            dictionaries = _by_precision(a if shared else a[span], (1, 0, 0), writable=False)
            coef, *reports = (result[span] for result in results)
            outputs = *_by_precision(coef, (0, 0), writable=True), *reports
            inputs = dictionaries, targets, initial, bounds[span], settings
            _solver(*inputs, problem, support, outputs)

    map_parallel(run, range(threads))


def _by_precision(
    array: np.ndarray, blank: tuple[int, ...], writable: bool
) -> tuple[np.ndarray, ...]:
    """A float32 and a float64 array, one of them `array`, so that numba compiles one version."""
    pair = tuple(array.view() if array.dtype == kind else np.zeros(blank, kind) for kind in "fd")
    for member in pair:
        member.flags.writeable = writable
    return pair


def _problem(
    m: int, p: int, dtype: np.dtype, columns: np.ndarray | None, gram: np.ndarray, longest: float
) -> Problem:
    y, residual = _zeros(2, _padded(m))
    initial, scores = _zeros(2, _padded(p, 2 * WIDTH))
    return Problem(
        m=m,
        p=p,
        shared=columns is not None,
        precision=2.0**-24 if dtype == np.float32 else 0.0,
        gram_rows=m // 2 + 1 if len(gram) else 0,
        longest=longest,
        gram=gram,
        columns=_zeros(p, _padded(m)) if columns is None else columns,
        y=y,
        initial=initial,
        residual=residual,
        rounded=np.zeros(m, np.float32),
        scores=scores,
        peaks=np.zeros(_padded(p) // WIDTH),
    )


def _support(capacity: int) -> Support:
    rows = _zeros(capacity + 6, _padded(capacity + 1))
    return Support(rows[:capacity], np.zeros(capacity, int), np.arange(capacity), *rows[capacity:])


def _padded(length: int, multiple: int = WIDTH) -> int:
    return -(-length // multiple) * multiple


def _zeros(rows: int, length: int) -> np.ndarray:
    """Starting on a cache line, which wide loads would otherwise straddle."""
    memory = np.zeros(rows * length + _CACHE_LINE // 8)
    start = -memory.ctypes.data % _CACHE_LINE // 8
    return memory[start : start + rows * length].reshape(rows, length)
