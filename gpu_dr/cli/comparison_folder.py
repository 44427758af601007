"""Running a comparison for a command: its summary on the screen, and its report in a folder."""

import shlex
from pathlib import Path
from typing import Any

import typer

from gpu_dr.backend.stages import stage
from gpu_dr.comparison.page import comparison_page
from gpu_dr.comparison.run import Comparison, compare
from gpu_dr.data.stack import Stack
from gpu_dr.report.page import PAGE_NAME, report_folder

_MOST_INPUTS_SHOWN = 20


def compare_to_folder(
    stack: Stack,
    output: Path,
    title: str,
    context: typer.Context,
    *,
    overwrite: bool,
    other_inputs: tuple[Path, ...] = (),
    **settings: Any,
) -> Comparison:
    inputs = [*stack.source.files(), *other_inputs]
    with report_folder(output, overwrite=overwrite, inputs=inputs) as staged:
        result = compare(stack, **settings)
        print(result)
        with stage("report"):
            comparison_page(result, title, _command_line(context)).write(staged)
    print(f"\nWrote {output / PAGE_NAME}")
    return result


def _command_line(context: typer.Context) -> str:
    """The running command with every value that is not its default."""
    words = context.command_path.split()
    for parameter in context.command.params:
        value, name = context.params.get(parameter.name or ""), parameter.opts[0]
        values: list[Any] = list(value) if isinstance(value, list | tuple) else [value]
        if value is None or value == parameter.default:
            continue
        if not name.startswith("-"):
            words += values if len(values) <= _MOST_INPUTS_SHOWN else [values[0], "...", values[-1]]
        elif isinstance(value, bool):
            words.append(name)
        else:
            words += [f"{name}={item}" for item in values]
    return shlex.join(map(str, words))
