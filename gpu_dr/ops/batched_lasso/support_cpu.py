"""The support of one LASSO problem: its columns, and the factor that solves with them.

The rows of `basis` combine the support's columns into orthonormal vectors, so that
`basis.T @ basis` inverts their Gram matrix. Entries beyond the support are always zero.
"""

from typing import NamedTuple

import numpy as np

from gpu_dr.backend.jit import inlined
from gpu_dr.ops.batched_lasso.rows_cpu import add_rows, add_to_row, clear, dot_row
from gpu_dr.ops.batched_lasso.rules import DEPENDENT


class Support(NamedTuple):
    """Each vector has a slot for each column of the support."""

    basis: np.ndarray
    column: np.ndarray
    counting: np.ndarray  # 0, 1, 2, ...
    norm: np.ndarray
    sign: np.ndarray
    x: np.ndarray
    products: np.ndarray  # what `_solve` takes
    direction: np.ndarray  # what `_solve` gives, and `move` follows
    weights: np.ndarray  # scratch


@inlined
def _solve(support: Support, k: int) -> float:
    """Set `direction` to the inverse Gram matrix times `products`; gives their inner product."""
    energy = 0.0
    for i in range(k):
        weight = dot_row(support.basis, i, support.products, k)
        support.weights[i] = weight
        energy += weight * weight
    clear(support.direction, k + 1)
    add_rows(support.direction, support.basis, support.counting, support.weights, k, k)
    return energy


@inlined
def aim(support: Support, k: int, sign: float, energy: float) -> tuple[float, float]:
    """Point `direction` to cancel a new column, whose `products` are set. Gives the squared norm
    of what is left of it, and the summed norms of the terms that cancel."""
    distance2 = energy - _solve(support, k)
    reach = np.sqrt(energy)
    for i in range(k):
        support.direction[i] *= -sign
        reach += abs(support.direction[i]) * support.norm[i]
    return max(distance2, DEPENDENT * reach * reach), reach


@inlined
def extend(support: Support, k: int, distance2: float) -> None:
    """Take into the basis the column in slot k, at which `direction` aims."""
    inverse = 1 / np.sqrt(distance2)
    add_to_row(support.basis, k, inverse, support.direction, k)
    support.basis[k, k] = support.sign[k] * inverse


@inlined
def room(support: Support, k: int, length: float) -> tuple[float, int]:
    """How much of `length` fits along `direction` before a slot reaches zero; that slot, or -1."""
    blocked = -1
    for i in range(k):
        speed = -support.sign[i] * support.direction[i]
        distance = max(support.sign[i] * support.x[i], 0.0)
        if distance < speed * length:
            length, blocked = distance / speed, i
    return length, blocked


@inlined
def move(support: Support, k: int, length: float) -> None:
    add_to_row(support.x, 0, length, support.direction, k)


@inlined
def remove(support: Support, k: int, slot: int) -> float:
    """Drop a slot, and project `direction` to match. Gives the squared norm that this takes off."""
    basis, weights, mixed, last = support.basis, support.weights, support.products, k - 1

    # A reflection of the basis that leaves the slot in the last row alone.
    energy = 0.0
    for i in range(k):
        weights[i] = basis[i, slot]
        energy += weights[i] * weights[i]
    pivot = -np.copysign(np.sqrt(energy), weights[last])
    weights[last] -= pivot
    clear(mixed, k)
    add_rows(mixed, basis, support.counting, weights, k, k)
    scale = 1 / (pivot * weights[last])
    for i in range(k):
        add_to_row(basis, i, scale * weights[i], mixed, k)

    lost = support.direction[slot] / pivot
    add_to_row(support.direction, 0, -lost, basis[last], k)
    clear(basis[last], k)
    for i in range(last):
        basis[i, slot] = basis[i, last]
        basis[i, last] = 0
    support.column[slot] = support.column[last]
    for values in (support.norm, support.sign, support.x, support.direction):
        values[slot] = values[last]
        values[last] = 0
    return lost * lost


@inlined
def settle(support: Support, k: int, relief: float) -> int:
    """Cancel the imbalance in `products` and lower the penalty by `relief`. Gives the new k."""
    add_to_row(support.products, 0, relief, support.sign, k)
    _solve(support, k)
    rest = 1.0
    while True:
        length, blocked = room(support, k, rest)
        move(support, k, length)
        if blocked < 0:
            return k
        rest -= length
        remove(support, k, blocked)
        k -= 1


@inlined
def penalty_for(support: Support, k: int, penalty: float, surplus: float) -> float:
    """The penalty that takes `surplus` off the squared residual, if the support stays."""
    slope = 0.0
    for i in range(k):
        slope += dot_row(support.basis, i, support.sign, k) ** 2
    return np.sqrt(max(penalty * penalty - surplus / slope, 0.0)) if k else 0.0


@inlined
def term_norms(support: Support, k: int) -> tuple[float, float]:
    """The summed norms of the fit's terms, and the largest norm of a column."""
    total = longest = 0.0
    for i in range(k):
        total, longest = total + support.norm[i] * abs(support.x[i]), max(longest, support.norm[i])
    return total, longest


@inlined
def is_balanced(support: Support, k: int, tolerance: float, noise: float) -> bool:
    balanced = True
    for i in range(k):
        balanced &= abs(support.products[i]) <= tolerance + noise * support.norm[i]
    return balanced


@inlined
def forget(support: Support, k: int, finite: bool) -> None:
    """Make ready for the next problem. NaN may have spread beyond the slots in use."""
    k = k if finite else len(support.basis)
    forget_basis(support, k)
    clear(support.x, k)
    clear(support.sign, k)


@inlined
def forget_basis(support: Support, k: int) -> None:
    for i in range(k):
        clear(support.basis[i], k)
