"""Code that takes long to compile, and so runs as plain Python until the wait is worth it."""

import functools
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
import numpy as np
from numba.core import event
from numba.extending import overload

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


PATIENCE = 4.0  # seconds of plain Python in one process, about half of what compiling takes

Function = Callable[..., Any]


def compiled_in_place_of(plain: Function, inline: bool = True) -> Callable[[Function], Function]:
    """Make compiled code that calls `plain` run the decorated function."""
    # Without reference counts, which would take longer than these short loops.
    options = {"_nrt": False, "error_model": "numpy", "forceinline": inline}

    def register(twin: Function) -> Function:
        choose = functools.wraps(twin)(lambda *_: twin)
        overload(plain, jit_options=options | {"no_cfunc_wrapper": True}, strict=False)(choose)
        return twin

    return register


def inlined(function: Function) -> Function:
    """A plain function that compiled code takes in."""
    return compiled_in_place_of(function)(function)


def called(function: Function) -> Function:
    """A plain function that compiled code can call."""
    return compiled_in_place_of(function, inline=False)(function)


class _NotCachedError(Exception):
    pass


class _CacheOnly(event.Listener):
    """Numba announces a compilation only after it has looked in its cache."""

    def __init__(self, dispatcher: Any) -> None:
        self._dispatcher = dispatcher

    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"] is self._dispatcher:
            raise _NotCachedError

    def on_end(self, _: Any) -> None:
        pass


class CompiledLater:
    """Runs a function from numba's cache, else as it is, and compiles it once that repays."""

    def __init__(self, function: Function) -> None:
        self._plain, self._compiled = function, compiled(_nrt=False)(function)
        self._seconds_spent = 0.0

    def __call__(self, plain_seconds: float, *arguments: Any) -> None:
        """`plain_seconds` is about what the rest of the job would take uncompiled."""
        if self._compiled.overloads or self._seconds_spent + plain_seconds > PATIENCE:
            return self._compiled(*arguments)
        with (
            suppress(_NotCachedError),
            event.install_listener("numba:compile", _CacheOnly(self._compiled)),
        ):
            return self._compiled(*arguments)
        start = time.thread_time()
        with np.errstate(all="ignore"):
            self._plain(*arguments)
        self._seconds_spent += time.thread_time() - start
        return None
