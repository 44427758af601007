"""What file names say: their order, the series that they form, and gaps in their numbers."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
from natsort import natsort_keygen

_DIGITS = re.compile(r"([0-9]+)")
_DECIMAL = re.compile(r"[0-9]+(?:\.[0-9]+)?(?=[^0-9]*$)")
_natural_key = natsort_keygen()
NUMBER = "\0"  # stands for a run of digits in a pattern; no file name holds it


def natural_order(paths: Iterable[str]) -> list[str]:
    """`img2` before `img10`, in any letter case; and `t0.25` before `t0.5` where they are times."""
    ordered = sorted(sorted(paths), key=lambda path: _natural_key(_stem(path)))
    if len(ordered) < 3 or not any("." in _decimal(path) for path in ordered[:3]):
        return ordered
    if len({_DECIMAL.sub("", _stem(path)) for path in ordered}) > 1:
        return ordered
    times = np.array([float(_decimal(path) or "nan") for path in ordered])
    steps = np.diff(np.sort(times))
    # Version-like numbers (1.9, 1.10) collide or step unevenly when read as decimals.
    has_padding = any(".0" in _decimal(path)[:-1] for path in ordered)
    are_times = steps.min() > 0 and (has_padding or np.allclose(steps, steps[0]))
    return [ordered[index] for index in np.argsort(times)] if are_times else ordered


def _stem(path: str) -> str:
    return path.rpartition(".")[0].casefold()


def _decimal(path: str) -> str:
    found = _DECIMAL.search(_stem(os.path.basename(path)))
    return found[0] if found else ""


def pattern_of(path: str) -> str:
    """The path without its suffix and its numbers, which the files of a series share."""
    return _DIGITS.sub(NUMBER, _stem(path))


def numbers_of(path: str) -> tuple[int, ...]:
    return tuple(map(int, _DIGITS.findall(_stem(path))))


def series_in(paths: Iterable[str]) -> dict[str, list[str]]:
    series = defaultdict(list)
    for path in paths:
        series[pattern_of(path)].append(path)
    return series


def gaps_in(series: Sequence[str]) -> list[tuple[str, str, int]]:
    """The files on both sides of each gap in one series, and how many are missing there."""
    if len(series) < 3 or NUMBER not in pattern_of(series[0]):
        return []
    steps = np.diff(np.array([numbers_of(path) for path in series], float), axis=0)
    varying = np.flatnonzero(steps.any(axis=0))
    if len(varying) == 0:
        return []
    counter = steps[:, varying[np.argmax((steps[:, varying] > 0).sum(axis=0))]]
    rising = counter[counter > 0]
    if len(rising) == 0 or (rising % (step := rising.min())).any() or np.mean(rising > step) > 0.5:
        return []  # clock times or the like, not a count
    missing = counter // step - 1
    before = np.flatnonzero(missing > 0).tolist()
    return [(series[i], series[i + 1], int(missing[i])) for i in before]


def some_names(paths: Sequence[str], limit: int = 3) -> str:
    names = ", ".join(os.path.basename(path) for path in paths[:limit])
    return names + (f" and {len(paths) - limit:,} more" if len(paths) > limit else "")
