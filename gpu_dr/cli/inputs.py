"""The input arguments and load options that every command shares."""

import functools
import glob
import inspect
import logging
import os
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from gpu_dr.cli.options import numbers_in
from gpu_dr.errors import InputError

_INPUTS = Annotated[
    list[str],
    typer.Argument(help="Files, a folder or a glob; or runs, as NAME=PATH.", metavar="INPUTS..."),
]
DATES = "dmy or mdy, for a log whose dates could be read either way."
SHEET = "The sheet of a workbook, or the group of a .tdms."
_OPTIONS: dict[str, tuple[Any, str]] = {
    "variable": (str, "The array in a container, several as components (u,v), or a log's columns."),
    "time_axis": (str, "The time axis or column, by number or name; 'files' for one a file."),
    "axes": (str, "A letter for each axis, as in yxct: time, component, z y x, points, frames."),
    "x": (str, "Positions: their array's name, a file of numbers, or FIRST:LAST:COUNT."),
    "y": (str, "As --x."),
    "z": (str, "As --x."),
    "camera": (int, "The camera of a DaVis .set or .im7, from 0."),
    "sheet": (str, SHEET),
    "dates": (str, DATES),
    "pairs": (str, "Double frames: names, pages, alternate, stacked or none."),
    "components": (str, "The components to keep, such as uv."),
    "scale": (float, "A factor on the values."),
    "units": (str, "Of the values, such as m/s."),
    "length_units": (str, "Of x, y and z, such as mm."),
    "dt": (float, "Time between snapshots (not between two pulses)."),
    "flip_y": (bool, "Mirror top to bottom; v changes sign."),
    "mask": (Path, "An image that is white at the points to leave out."),
    "crop": (str, "Rows, then columns: 100:400,0:640."),
    "frames": (str, "The snapshots to use: 0:200, or 0:200:2."),
    "validate": (bool, "Make gaps of the vectors that fail the normalised median test."),
    "own_means": (bool, "Take from each run its own mean."),
    "scheduler": (str, "Address of a Dask scheduler whose workers read and process the files."),
}


def _parameter(name: str, annotation: Any, **default: Any) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=annotation, **default)


def _option(name: str, kind: Any, text: str) -> inspect.Parameter:
    option = typer.Option(f"--{name.replace('_', '-')}", help=text)
    if kind is bool:
        return _parameter(name, Annotated[bool, option], default=False)
    return _parameter(name, Annotated[kind | None, option], default=None)


def _with_load_options(
    command: Callable[..., Any],
    make_first: Callable[[dict[str, Any], dict[str, Any]], Any],
    *leading: inspect.Parameter,
) -> Callable[..., Any]:
    _, *own = inspect.signature(command).parameters.values()
    parameters = [
        *leading,
        *(parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY) for parameter in own),
        *(_option(name, *description) for name, description in _OPTIONS.items()),
    ]

    @functools.wraps(command)
    def run(**arguments: Any) -> Any:
        options = {name: arguments.pop(name) for name in _OPTIONS}
        first = make_first(arguments, options)
        return command(first, **arguments)

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def _load(
    inputs: Any,
    scheduler: str | None,
    validate: bool,
    own_means: bool,
    outliers: str = "auto",
    **options: Any,
) -> Any:
    from gpu_dr.io.recording.load import load

    logging.getLogger("tifffile").disabled = True  # what bears on the pixels becomes our own error
    options |= {axis: _positions(axis, options[axis]) for axis in "xyz"}
    # As a set, the files that a shell expands are sorted and sifted like those of a quoted glob.
    stack = load((_runs(inputs) or set(inputs)) if isinstance(inputs, list) else inputs, **options)
    if validate:
        from gpu_dr.flow.validation import validate as validated

        stack = validated(stack)
    if own_means:
        from gpu_dr.flow.statistics import fluctuations

        stack = fluctuations(stack, outliers=outliers)
    if scheduler is None:
        return stack
    from gpu_dr.io.arrays import distribute

    return distribute(stack, scheduler)


def _runs(inputs: list[str]) -> dict[str, str] | None:
    """From NAME=PATH, unless one is a path itself. Both may hold an equals sign, as in Re=100."""
    runs = dict(map(name_and_path, inputs))
    if not all(runs):
        return None
    if len(runs) < len(inputs):
        raise InputError("Two runs have the same name. Give each its own, as in slow=run1/.")
    return runs


def name_and_path(argument: str) -> tuple[str, str]:
    """The split is where a path exists. Without a name, that is empty."""
    cuts = [0, *(position + 1 for position, mark in enumerate(argument) if mark == "=")]
    paths = [(cut, argument[cut:]) for cut in cuts]
    cut, text = next((p for p in paths if os.path.exists(p[1]) or glob.glob(p[1])), paths[-1])
    return argument[: max(cut - 1, 0)], text


def _positions(axis: str, text: str | None) -> Any:
    if text is None or not (":" in text or os.path.isfile(text)):
        return text
    if os.path.isfile(text):
        return numbers_in(Path(text))
    import numpy as np

    try:
        first, last, count = text.split(":")
        return np.linspace(float(first), float(last), min(int(count), 2**25))
    except ValueError:
        raise InputError(
            f"--{axis} cannot be {text!r}. Give FIRST:LAST:COUNT, as in 0:36:114."
        ) from None


def takes_stack(command: Callable[..., Any]) -> Callable[..., Any]:
    """Replace a command's first parameter, a `Stack`, by the inputs and every load option."""
    return _with_load_options(
        command,
        lambda arguments, options: _load(
            arguments.pop("inputs"), outliers=arguments.get("outliers", "auto"), **options
        ),
        _parameter("inputs", _INPUTS),
    )


def takes_loader(command: Callable[..., Any]) -> Callable[..., Any]:
    """For several recordings: the first parameter gets `load(path)` with the options applied."""
    return _with_load_options(command, lambda _, options: functools.partial(_load, **options))


def fits_once(command: Callable[..., Any]) -> Callable[..., Any]:
    """Beneath `takes_stack`, for a command that is over after one fit."""

    @functools.wraps(command)
    def run(stack: Any, **arguments: Any) -> Any:
        from gpu_dr.backend.twins import only_fit

        with only_fit(len(stack), stack.nbytes):
            return command(stack, **arguments)

    return run
