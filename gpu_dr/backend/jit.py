"""Compiling CPU loops. Import this only from modules that are themselves imported on demand."""

from collections.abc import Callable
from typing import Any

import numba
from numba.extending import register_jitable

# Lets sums vectorise while NaN and infinity keep their meaning.
REORDER_SUMS = {"reassoc", "contract", "nsz"}


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """`numba.njit` that frees the GIL and caches its code wherever a folder can be written."""
    options = {"nogil": True, "error_model": "numpy", **options}

    def decorate(function: Callable[..., Any]) -> Any:
        try:
            return numba.njit(cache=True, **options)(function)
        except RuntimeError:  # neither the install nor the home folder is writable
            return numba.njit(**options)(function)

    return decorate


def _helper(inline: bool) -> Callable[[Callable[..., Any]], Any]:
    # Without reference counts, which would take longer than these short loops.
    options = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
    return register_jitable(forceinline=inline, **options)


# For functions that only compiled code calls: taken into their caller, or kept apart.
inlined, called = _helper(inline=True), _helper(inline=False)
