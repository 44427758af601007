"""Inner products whose rounding is bounded, in whatever order a library adds their terms.

A GPU may keep one running sum for each product, whose error grows with its length. So float32
adds a limited number of terms, and float64 adds up the pieces.
"""

from typing import Any, NamedTuple

import numpy as np

from gpu_dr.backend.arrays import Array, array_module
from gpu_dr.backend.threads import spans

LONGEST_SUM = 1024
_OTHER_STEPS = 8  # in eps: centring, weighting, and storing the result


class Rounding(NamedTuple):
    """The error of |a|² + |b|² - 2 a·b, as a share of |a|² + |b|².

    `worst` is a bound, and decides what is in doubt. `usual` is the most that errors of random
    sign add up to, and decides what is accurate enough.
    """

    worst: float
    usual: float

    @classmethod
    def of_sums(cls, terms: int, dtype: Any) -> "Rounding":
        """Where no term passes through more than `terms` additions in `dtype`."""
        eps = float(np.finfo(dtype).eps)
        worst = (_OTHER_STEPS + terms) * eps
        return cls(worst * (1 + worst), max(_OTHER_STEPS, 2 / 3 * terms**0.5) * eps)


def longest_sum(length: int, dtype: Any) -> int:
    """The most terms that `inner_products` adds in `dtype`, for rows of this length."""
    return min(length, LONGEST_SUM) if dtype == np.float32 else length


def inner_products(left: Array, right: Array) -> Array:
    """`left @ right.T`, also of batches. The result is float64 if the sums had to be cut."""
    length = left.shape[-1]
    step = longest_sum(length, np.result_type(left.dtype, right.dtype))
    if step == length:
        return left @ right.swapaxes(-1, -2)
    whole = length - length % step
    # Many pieces go in one call, unless their products would take more room than the rows.
    at_once = whole if min(left.shape[-2], right.shape[-2]) <= step else step
    total = array_module(left).zeros((*left.shape[:-1], right.shape[-2]))
    rest = [slice(whole, length)] if whole < length else []
    for span in [*spans(whole, at_once), *rest]:
        first = _pieces(left[..., span], step)
        second = first if right is left else _pieces(right[..., span], step)
        products = first @ second.swapaxes(-1, -2)
        total += products[0] if len(products) == 1 else products.sum(axis=0, dtype=np.float64)
    return total


def _pieces(rows: Array, step: int) -> Array:
    """A new first axis runs over the pieces of each row."""
    cut = rows.reshape(*rows.shape[:-1], max(1, rows.shape[-1] // step), min(step, rows.shape[-1]))
    return array_module(rows).moveaxis(cut, -2, 0)
