"""Timing one call of ours beside several peers, and keeping the fastest."""

import time

import numpy as np

from bench.harness import Row, best_time

_SHORTEST_TIMING = 0.02  # seconds; shorter calls are repeated to fill it
_LONGEST_REPEATED = 2.0  # for a peer, whose first call compiles nothing


def seconds_of(function, warms_up=True):
    """The time of one call, after one that compiles and warms up, and its result."""
    start = time.perf_counter()
    result = function()
    first = time.perf_counter() - start
    if first > _LONGEST_REPEATED and not warms_up:
        return first, result
    count = max(1, int(_SHORTEST_TIMING / first))

    def repeated():
        for _ in range(count):
            function()

    return min(first, best_time(repeated, repeats=2, patience=0.5)[0] / count), result


def race(job, ours, peers, difference, tolerance, target=None):
    """A row against the fastest of `peers`, a dict of functions by name.

    The target is twice a peer that takes over 0.1 s, and otherwise level with it.
    """
    our_seconds, found = seconds_of(ours)
    timed = {name: seconds_of(function, False) for name, function in peers.items()}
    peer = min(timed, key=lambda name: timed[name][0])
    seconds, expected = timed[peer]
    error = float(difference(found, expected))
    target = target or (2 if seconds > 0.1 else 1)
    note = f"results differ by {error:.0e}"
    return Row(job, our_seconds, peer, seconds, target, agrees=error <= tolerance, note=note)


def relative_difference(found, expected):
    return np.abs(found - expected).max() / np.abs(expected).max()
