"""The active-set search for one LASSO problem after another. docs/lasso.md gives the method."""

import math
from typing import Any

import numpy as np

from gpu_dr.backend.jit import called, inlined
from gpu_dr.ops.batched_lasso import rules as rules
from gpu_dr.ops.batched_lasso import support_cpu as supports
from gpu_dr.ops.batched_lasso.rows_cpu import (
    WIDTH,
    clear,
    dot_row,
    largest_magnitude,
    scale_row,
)
from gpu_dr.ops.batched_lasso.scores_cpu import (
    Dictionary,
    Problem,
    compare,
    measure,
    measure_by_gram,
    score_all,
    take_best,
)
from gpu_dr.ops.batched_lasso.support_cpu import Support


@called
def _refactor(a: Dictionary, problem: Problem, support: Support, k: int) -> None:
    supports.forget_basis(support, k)
    for i in range(k):
        energy, _ = compare(a, problem, support, i, support.column[i])
        supports.extend(support, i, supports.aim(support, i, support.sign[i], energy)[0])


@inlined
def _admit(
    a: Dictionary,
    problem: Problem,
    support: Support,
    k: int,
    penalty: float,
    thresholds: tuple[float, float],
    noises: tuple[float, float],
) -> tuple[int, int, float]:
    """Let in columns whose scores pass the penalty, from the first threshold up until one enters
    and from the second after. Gives the new k, the steps, and the largest excess left out."""
    steps, refused = 0, 0.0
    noise, data_noise = noises
    least = rules.COARSE if problem.precision else rules.DEPENDENT
    while True:
        j = take_best(problem, thresholds[1] if steps else thresholds[0])
        if j < 0:
            return k, steps, refused
        energy, score = compare(a, problem, support, k, j)
        score -= dot_row(support.products, 0, support.x, k)
        excess, sign, norm = abs(score) - penalty, np.copysign(1, score), np.sqrt(energy)
        if not excess > rules.TOLERANCE * penalty + noise * norm:
            if steps:  # its neighbours are probably explained as well
                problem.peaks[j // WIDTH] = 0
            refused = max(refused, excess if penalty else 0.0)
            continue
        distance2, reach = supports.aim(support, k, sign, energy)
        length, blocked = supports.room(support, k, excess / distance2)
        dependent = distance2 <= least * reach * reach or k == len(support.basis)
        if excess <= noise * reach or (dependent and blocked < 0):
            refused = max(refused, excess if penalty or excess > data_noise * reach else 0.0)
            continue

        amount = 0.0
        while True:
            supports.move(support, k, length)
            amount += length
            steps += 1
            if blocked < 0:
                break
            excess = max(excess - length * distance2, 0.0)
            distance2 += supports.remove(support, k, blocked)
            k -= 1
            length, blocked = supports.room(support, k, excess / distance2)
        support.column[k], support.norm[k] = j, norm
        support.sign[k], support.x[k] = sign, sign * amount
        supports.extend(support, k, distance2)
        k += 1


@inlined
def _next_penalty(goal: float, lowest: float, largest: float) -> float:
    return lowest if lowest > max(rules.SHORTCUT * goal, rules.NO_PENALTY * largest) else goal


@inlined
def _search(
    a: Dictionary,
    problem: Problem,
    support: Support,
    y_norm: float,
    bound: float,
    by_residual: bool,
    limit: int,
) -> tuple[Any, Any, float, float, float, bool]:
    """Gives the size of the support, the steps, the penalty (NaN for bad input), the squared
    residual, the top score outside the support, and whether the optimality conditions hold."""
    misfit = y_norm * y_norm
    k = steps = rounds = failed = np.intp(0)  # a literal would compile each callee twice
    penalty = largest = low = high = surplus = 0.0
    descent = rules.DESCENT
    while True:
        top, rounded = score_all(a, problem, support, k)
        if rounds == 0:
            if not math.isfinite(misfit + dot_row(problem.scores, 0, problem.scores, problem.p)):
                return 0, 0, math.nan, 0.0, 0.0, False
            largest, high = top, 2 * top  # the residual form's penalty lies between low and high
            if (y_norm if by_residual else top) <= bound:
                return 0, 0, top if by_residual else bound, misfit, top, True
            penalty = _next_penalty(0.0 if by_residual else bound, descent * top, largest)
        if steps + rounds >= limit or failed > rules.MOST_FAILED_CHECKS:
            return k, steps, penalty, measure(problem, support, k, penalty), top, False
        rounds += 1

        terms, longest = supports.term_norms(support, k)
        noise = rules.ROUNDING * (y_norm + terms)
        doubt = rules.DOUBT * np.sqrt(rounded) * max(longest, problem.longest)
        thresholds = max(penalty - doubt, 0.0), penalty + rules.EAGERNESS * max(top - penalty, 0.0)
        noises = noise, noise + problem.precision * y_norm
        k, taken, refused = _admit(a, problem, support, k, penalty, thresholds, noises)
        steps, optimal = steps + taken, taken == 0

        careful = by_residual or failed > 0 or penalty < rules.SMALL_PENALTY * largest
        arrived = penalty == bound
        if not (careful or (optimal and arrived)):
            clear(support.products, k)
        elif careful or 4 * k >= problem.gram_rows:
            misfit = measure(problem, support, k, penalty)
        else:
            misfit = max(y_norm * y_norm - measure_by_gram(problem, support, k, penalty), 0.0)
        if by_residual:
            surplus = np.sqrt(misfit) - bound
            arrived = abs(surplus) <= rules.RESIDUAL_TOLERANCE * bound + noise
            arrived |= (penalty == 0 and surplus > 0) or low >= high * (1 - rules.TOLERANCE)
        if optimal and arrived:
            if supports.is_balanced(support, k, rules.TOLERANCE * penalty, noise):
                return k, steps, penalty, misfit, penalty + refused, True
            failed += 1
            if failed % rules.REFACTOR_EVERY == 0:
                _refactor(a, problem, support, k)
                continue

        goal = penalty if by_residual else bound
        if by_residual and not arrived and (optimal or rounds < rules.FREE_ROUNDS):
            if optimal:
                low, high = (low, penalty) if surplus > 0 else (penalty, high)
            goal = supports.penalty_for(support, k, penalty, misfit - bound * bound)
            if goal >= high or 0 < low >= goal:
                goal = (low + high) / 2
        descent = descent * descent if optimal else rules.DESCENT
        goal = _next_penalty(goal, min(penalty, descent * max(top, penalty)), largest)
        if careful or failed > 0 or goal != penalty:
            before, k = k, supports.settle(support, k, penalty - goal)
            steps, penalty = steps + before - k, goal


@inlined
def _certify(
    support: Support,
    k: int,
    bound: float,
    by_residual: bool,
    found: tuple[float, float, float],
    y_norm: float,
    precision: float,
) -> tuple[float, bool]:
    """The duality gap at the residual, scaled until no score passes, and whether it is small."""
    penalty, misfit, top = found
    size = overlap = 0.0
    for i in range(k):
        score = support.products[i] + penalty * support.sign[i]
        size, overlap = size + abs(support.x[i]), overlap + support.x[i] * score
        top = max(top, abs(score) if penalty else 0.0)
    terms, distance = supports.term_norms(support, k)[0], np.sqrt(misfit)
    lost = precision * terms  # of the fit, when the coefficients are rounded
    if by_residual:
        if distance > bound * (1 + rules.RESIDUAL_TOLERANCE) + rules.ROUNDING * (y_norm + terms):
            return math.inf, False
        gap = size - max((overlap + misfit - bound * distance) / top, 0.0) if k else 0.0
        small = gap <= rules.GAP_TOLERANCE * size and lost <= 10 * rules.GAP_TOLERANCE * y_norm
        return max(gap, 0.0), small
    shrink = bound / top if top > bound else 1.0
    gap = ((1 - shrink) ** 2 * misfit + lost * lost) / 2 + abs(bound * size - shrink * overlap)
    objective = misfit / 2 + bound * size + rules.GAP_TOLERANCE * y_norm * y_norm
    return gap, gap <= rules.GAP_TOLERANCE * objective


def solve_problems(
    a: Dictionary,
    y: np.ndarray,
    initial: np.ndarray,
    bounds: np.ndarray,
    settings: tuple[bool, float, int],
    problem: Problem,
    support: Support,
    results: tuple[np.ndarray, ...],
) -> None:
    """Of the two arrays of coefficients that lead `results`, one is empty and the other zero."""
    by_residual, least_residual, limit = settings
    coef32, coef64, converged, gaps, penalties, steps = results
    for n in range(len(y)):
        scale = _load_target(problem, y, initial, n)
        y_norm = np.sqrt(dot_row(problem.y, 0, problem.y, problem.m))
        bound = max(bounds[n] / scale, least_residual * y_norm if by_residual else 0.0)
        dictionary = a[0][min(n, len(a[0]) - 1)], a[1][min(n, len(a[1]) - 1)]
        k, steps[n], penalty, misfit, top, optimal = _search(
            dictionary, problem, support, y_norm, bound, by_residual, limit
        )
        found = penalty, misfit, top
        gap, small = _certify(support, k, bound, by_residual, found, y_norm, problem.precision)
        usable = misfit <= 2 * y_norm * y_norm  # else rounding has thrown the search off
        converged[n], penalties[n] = optimal and small and usable, penalty * scale
        gaps[n] = gap * (scale if by_residual else scale * scale) if usable else math.inf
        for i in range(k if usable else 0):
            if len(coef32):
                coef32[n, support.column[i]] = support.x[i] * scale
            else:
                coef64[n, support.column[i]] = support.x[i] * scale
        supports.forget(support, k, usable)


@inlined
def _load_target(problem: Problem, y: np.ndarray, initial: np.ndarray, n: int) -> float:
    """Copy in target n, divided so that no square can overflow or vanish. Gives the divisor."""
    scale = largest_magnitude(y, n)
    scale = scale if scale > 1e-300 else 1.0
    scale_row(problem.y, y, n, 1 / scale)
    if len(problem.gram):
        scale_row(problem.initial, initial, n, 1 / scale)
    return scale
