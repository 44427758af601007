"""The `gpu-dr` command, put together from the modules in `commands`."""

from collections.abc import Iterator
from typing import Annotated, Any

import typer

from gpu_dr import __version__
from gpu_dr.cli import commands
from gpu_dr.cli.every_command import add_commands, add_shared_options


def _show_version(asked: bool) -> None:
    if asked:
        print(f"gpu-dr {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Reduce large PIV image and velocity stacks, on a GPU or the CPU."""


def build_app() -> Any:
    app = typer.Typer(
        callback=_root,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    add_commands(app, commands)
    group: Any = typer.main.get_command(app)
    group.commands = dict(sorted(group.commands.items()))
    for command in commands_below(group):
        command.short_help = (command.help or "").partition("\n\n")[0]  # wrapped, not cut short
        if command.callback:
            add_shared_options(command)
    return group


def commands_below(group: Any) -> Iterator[Any]:
    for command in getattr(group, "commands", {}).values():
        yield command
        yield from commands_below(command)
