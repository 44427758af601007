"""`gpu-dr info`: what a recording holds, and what it would take to reduce it."""

from typing import TYPE_CHECKING, Annotated

import typer

from gpu_dr.cli.inputs import takes_stack

if TYPE_CHECKING:
    from gpu_dr.data.stack import Stack


@takes_stack
def command(
    stack: "Stack",
    full: Annotated[
        bool, typer.Option("--full", help="Read every snapshot, not a sample of a large stack.")
    ] = False,
) -> None:
    """Show the count, shape, range, units and gaps of a recording, and each method's memory."""
    from gpu_dr.cli.describe import describe

    lines = describe(stack, full=full)
    width = max(map(len, lines))
    for name, text in lines.items():
        print(f"{name:<{width}}  {text}")
