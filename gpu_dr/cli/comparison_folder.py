"""Running a comparison for a command: its summary on the screen, and its report in a folder."""

from pathlib import Path
from typing import Any

import typer

from gpu_dr.backend.stages import stage
from gpu_dr.cli.options import command_line
from gpu_dr.comparison.page import comparison_page
from gpu_dr.comparison.run import Comparison, compare
from gpu_dr.data.stack import Stack
from gpu_dr.report.page import PAGE_NAME, report_folder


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
            comparison_page(result, title, command_line(context)).write(staged)
    print(f"\nWrote {output / PAGE_NAME}")
    return result
