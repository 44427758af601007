"""Each module of a package is a command of the same name."""

import importlib
import pkgutil
from types import ModuleType

import typer


def add_commands(app: typer.Typer, package: ModuleType) -> None:
    for module in pkgutil.iter_modules(package.__path__):
        command = importlib.import_module(f"{package.__name__}.{module.name}").command
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=module.name)
        else:
            app.command(module.name)(command)
