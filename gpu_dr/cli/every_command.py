"""What every command has without asking for it: progress bars, --profile and --trace."""

import functools
import importlib
import pkgutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any

import typer


def add_commands(app: typer.Typer, package: ModuleType) -> None:
    for module in pkgutil.iter_modules(package.__path__):
        command = importlib.import_module(f"{package.__name__}.{module.name}").command
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=module.name)
        else:
            app.command(module.name)(command)


def _start_watching(
    context: typer.Context,
    profile: Annotated[
        bool, typer.Option("--profile", help="Show each stage's time and memory; write a trace.")
    ] = False,
    trace: Annotated[
        Path | None, typer.Option(help="Profile, and write the trace for Perfetto to this file.")
    ] = None,
) -> None:
    if profile or trace:
        context.with_resource(_profiling(trace, context.params.get("overwrite", False)))
    if context.invoked_subcommand is None and sys.stderr.isatty():
        from gpu_dr.cli.progress import showing_progress

        context.with_resource(showing_progress())


@contextmanager
def _profiling(trace: Path | None, overwrite: bool) -> Iterator[None]:
    from gpu_dr.errors import InputError
    from gpu_dr.profiling.profile import profile

    if trace and trace.suffix.lower() != ".json":  # so that it never takes a recording's place
        raise InputError(f"--trace takes the name of a .json file, not {trace}.")
    with profile(trace, overwrite=overwrite) as recorded:
        yield
    if trace is None:
        trace = _unused_name()
        try:
            recorded.save(trace)
        except OSError as error:  # the job itself has succeeded
            print(f"Note: no trace was written: {error}. Use --trace FILE.", file=sys.stderr)
            return
    print(f"Wrote {trace}; open it at https://ui.perfetto.dev", file=sys.stderr)


def _unused_name() -> Path:
    stem, number = time.strftime("gpu-dr-trace-%Y%m%d-%H%M%S"), 1
    path = Path(f"{stem}.json")
    while path.exists():
        number += 1
        path = Path(f"{stem}-{number}.json")
    return path


@functools.cache
def _shared() -> Any:
    app = typer.Typer(add_completion=False, rich_markup_mode=None)
    app.command()(_start_watching)
    return typer.main.get_command(app)


def add_shared_options(command: Any) -> None:
    """Give a built command the options of `_start_watching`, which then runs before it."""
    shared, own_callback = _shared(), command.callback

    def run(**values: Any) -> Any:
        shared.callback(**{option.name: values.pop(option.name) for option in shared.params})
        return own_callback(**values)

    command.params += shared.params
    command.callback = run
