"""The entry point: finds the commands, and turns errors into one line."""

import sys
import warnings

import typer

from gpu_dr.cli import commands
from gpu_dr.cli.discovery import add_commands
from gpu_dr.errors import GpuDrError


def _around_every_command(context: typer.Context) -> None:
    from gpu_dr.cli.progress import showing_progress

    context.with_resource(showing_progress())


def build_app() -> typer.Typer:
    app = typer.Typer(
        help="Reduce large PIV image and velocity stacks, on a GPU or the CPU.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    app.callback()(_around_every_command)
    add_commands(app, commands)
    return app


def main(arguments: list[str] | None = None) -> None:
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: print(f"Note: {message}", file=sys.stderr)
        try:
            build_app()(arguments, prog_name="gpu-dr")
        except (GpuDrError, OSError, MemoryError) as error:
            print("Error:", " ".join(str(error).splitlines()) or "out of memory.", file=sys.stderr)
            sys.exit(1)
