"""Checking what a file from anyone claims to hold, before it is used.

A form says what a value may be:

- `Numbers("f", "n k")`: an array. An axis is a number, or a name that stands for one length.
- a type, such as `int`, `str` or `Metadata`; `float` takes any finite number; or `None`.
- a set: one of its members.
- a tuple of forms: any one of them.
- `[form]`: a list or tuple whose items all have that form.
- a dict of forms: a dict with at least those keys.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpu_dr.data.metadata import KINDS, Metadata, axes_of


@dataclass(frozen=True)
class Numbers:
    """An array whose dtype is of one of `kinds`: b, i, u, f or c.

    Its values are finite, or NaN if `gaps`. They are at least `least`; with `below`, the name of
    an axis, they are indices into it.
    """

    kinds: str
    axes: str
    gaps: bool = False
    least: float = -math.inf
    below: str | None = None


def check_state(state: Any, form: Any, **lengths: int) -> dict[str, int]:
    """Raise `ValueError` unless `state` has `form`. Returns the length of each named axis.

    Items of a list may differ in the axes that neither `lengths` nor an earlier key has fixed.
    """
    _check(state, form, lengths, "state")
    return lengths


def require(holds: Any, what: str) -> None:
    """For what a form cannot say."""
    if not holds:
        raise ValueError(f"its {what} is not valid")


def check_metadata(
    metadata: Metadata, shape: tuple[int, ...] | None = None, n: int | None = None
) -> None:
    """With the `shape` of a snapshot and their number, the grid and the times must fit those."""
    form: dict[str, Any] = {"kind": set(KINDS), "dt": (None, float)}
    form |= {axis: (None, Numbers("iuf", f"n{axis}")) for axis in "xyz"}
    form |= {"units": (None, str), "length_units": (None, str)}
    form |= {"components": (None, [str]), "run_names": (None, [str])}
    form |= {"frames": (None, Numbers("i", "n")), "times": (None, Numbers("f", "n"))}
    form["run_numbers"] = None, Numbers("i", "n", below="runs")
    names = metadata.run_names
    lengths = {"runs": len(names) if isinstance(names, list | tuple) else 0}
    lengths |= {} if n is None else {"n": n}
    if shape is not None and metadata.kind != "rows":
        require(axes := isinstance(metadata.kind, str) and axes_of(metadata.kind, shape), "kind")
        sizes = dict(zip(str(axes), shape, strict=True))
        lengths |= {f"n{axis}": sizes.get(axis, sizes.get("p", 0)) for axis in "xyz"}
    _check(vars(metadata), form, lengths, "metadata")
    if shape is not None and metadata.kind == "fields" and metadata.components:
        require(len(metadata.components) == shape[0], "components")


def _check(value: Any, form: Any, lengths: dict[str, int], name: str) -> None:
    match form:
        case dict():
            require(isinstance(value, dict), name)
            for key, inner in form.items():
                require(key in value, key)
                _check(value[key], inner, lengths, key)
        case list([inner]):
            require(isinstance(value, list | tuple), name)
            for item in value:
                _check(item, inner, dict(lengths), name)
        case tuple():
            require(any(_fits(value, inner, lengths) for inner in form), name)
        case set():
            require(any(type(value) is type(one) and value == one for one in form), name)
        case Numbers():
            require(isinstance(value, np.ndarray) and _is_array(value, form, lengths), name)
        case None:
            require(value is None, name)
        case _ if form is float:
            # NumPy takes a larger integer for an object.
            largest = {int: 2**53, float: math.inf}.get(type(value))
            require(largest and abs(value) < largest, name)
        case _:
            require(isinstance(form, type) and isinstance(value, form), name)


def _fits(value: Any, form: Any, lengths: dict[str, int]) -> bool:
    trial = dict(lengths)
    try:
        _check(value, form, trial, "")
    except ValueError:
        return False
    lengths |= trial
    return True


def _is_array(array: np.ndarray, form: Numbers, lengths: dict[str, int]) -> bool:
    axes = form.axes.split()
    if array.dtype.kind not in form.kinds or array.ndim != len(axes):
        return False
    for axis, length in zip(axes, array.shape, strict=True):
        if length != (int(axis) if axis.isdecimal() else lengths.setdefault(axis, length)):
            return False
    if not (~np.isinf(array) if form.gaps else np.isfinite(array)).all():
        return False
    if form.below is not None:
        return bool(((array >= 0) & (array < lengths[form.below])).all())
    return form.least == -math.inf or not (array < form.least).any()
