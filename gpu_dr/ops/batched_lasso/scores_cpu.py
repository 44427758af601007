"""Inner products of one LASSO problem. A column's score is its product with the residual."""

from typing import NamedTuple

import numpy as np

from gpu_dr.backend.jit import inlined
from gpu_dr.ops.batched_lasso.rows_cpu import (
    add_all_rows,
    add_rows,
    block_peak,
    clear,
    copy,
    dot_row,
    strike,
)
from gpu_dr.ops.batched_lasso.support_cpu import Support


class Problem(NamedTuple):
    """One thread's current problem, and the room to work on it."""

    m: int
    p: int
    shared: bool
    precision: float  # of float32 data and results, else 0
    gram_rows: int  # up to this size of the support, scores are cheapest from the Gram matrix
    longest: float  # the largest norm of a column, or 0 if unknown
    gram: np.ndarray  # of a shared dictionary, or empty
    columns: np.ndarray  # the dictionary's transpose in float64, filled on demand unless shared
    y: np.ndarray
    initial: np.ndarray  # the scores at x = 0, kept beside a Gram matrix
    residual: np.ndarray
    rounded: np.ndarray  # the residual in float32
    scores: np.ndarray
    peaks: np.ndarray  # of the blocks of scores


# The dictionary in float32 and in float64, one of them empty: one compiled search serves both.
Dictionary = tuple[np.ndarray, np.ndarray]


@inlined
def _subtract(out: np.ndarray, rows: np.ndarray, support: Support, k: int, length: int) -> None:
    for i in range(k):
        support.weights[i] = -support.x[i]
    add_rows(out, rows, support.column, support.weights, k, length)


@inlined
def _update_residual(problem: Problem, support: Support, k: int) -> float:
    copy(problem.residual, problem.y, problem.m)
    _subtract(problem.residual, problem.columns, support, k, problem.m)
    return dot_row(problem.residual, 0, problem.residual, problem.m)


@inlined
def score_all(a: Dictionary, problem: Problem, support: Support, k: int) -> tuple[float, float]:
    """Score the columns outside the support. Gives the top magnitude, and the squared norm of the
    residual if it was rounded to float32, else 0."""
    scores, rounded = problem.scores, 0.0
    if k < problem.gram_rows:
        copy(scores, problem.initial, problem.p)
        _subtract(scores, problem.gram, support, k, problem.p)
    else:
        misfit = _update_residual(problem, support, k)
        clear(scores, len(scores))
        if len(a[0]):
            rounded = misfit
            for i in range(problem.m):
                problem.rounded[i] = problem.residual[i]
            add_all_rows(scores, a[0], problem.rounded)
        else:
            add_all_rows(scores, a[1], problem.residual)
    for i in range(k):
        scores[support.column[i]] = 0
    top = 0.0
    for block in range(len(problem.peaks)):
        problem.peaks[block] = block_peak(scores, block)
        top = max(top, problem.peaks[block])
    return top, rounded


@inlined
def take_best(problem: Problem, threshold: float) -> int:
    """The column with the largest score above `threshold`, struck off the list; or -1."""
    best = -1
    for block in range(len(problem.peaks)):
        if problem.peaks[block] > threshold:
            threshold, best = problem.peaks[block], block
    if best < 0:
        return -1
    column, problem.peaks[best] = strike(problem.scores, best, threshold)
    return column


@inlined
def compare(
    a: Dictionary, problem: Problem, support: Support, k: int, j: int
) -> tuple[float, float]:
    """Set `products` to column j times the support. Gives it times itself, and times y."""
    clear(support.products, k)
    if len(problem.gram):
        for i in range(k):
            support.products[i] = problem.gram[j, support.column[i]]
        return problem.gram[j, j], problem.initial[j]
    m, column = problem.m, problem.columns[j]
    if not problem.shared:
        for i in range(m):
            column[i] = a[0][i, j] if len(a[0]) else a[1][i, j]
    for i in range(k):
        support.products[i] = dot_row(problem.columns, support.column[i], column, m)
    return dot_row(column, 0, column, m), dot_row(column, 0, problem.y, m)


@inlined
def measure_by_gram(problem: Problem, support: Support, k: int, penalty: float) -> float:
    """`measure` without the residual. Gives what the fit takes off the squared target."""
    clear(support.products, k)
    explained = 0.0
    for i in range(k):
        j = support.column[i]
        score = problem.initial[j]
        for other in range(k):
            score -= problem.gram[j, support.column[other]] * support.x[other]
        support.products[i] = score - penalty * support.sign[i]
        explained += support.x[i] * (problem.initial[j] + score)
    return explained


@inlined
def measure(problem: Problem, support: Support, k: int, penalty: float) -> float:
    """Set `products` to the support's scores less their due. Gives the squared residual."""
    misfit = _update_residual(problem, support, k)
    clear(support.products, k)
    for i in range(k):
        score = dot_row(problem.columns, support.column[i], problem.residual, problem.m)
        support.products[i] = score - penalty * support.sign[i]
    return misfit
