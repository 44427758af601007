"""The entry point: runs a command, and turns whatever stops it into one line."""

import gc
import io
import re
import sys
import warnings
from typing import Any

from gpu_dr.backend.interrupts import INTERRUPTED, CtrlC
from gpu_dr.errors import GpuDrError

# Words between blanks only, so that a file's name stays as it is.
_COMPOUND = "time_axis|memory_limit|"
_COMPOUND += "n_landmarks|n_neighbors|n_components|min_valid|block_size|filter_size"
_SETTING = re.compile(
    rf"(?<= )(?:(?P<name>axes|dates|dt|pairs|frames|device|outliers|noise|overwrite|{_COMPOUND})="
    rf'(?:True|"(?P<word>[\w:]+)"|(?P<number>\d[\w.+-]*?))|(?P<bare>{_COMPOUND}))(?=[.,;]?(?: |$))'
)


def main(arguments: list[str] | None = None) -> None:
    """Run `gpu-dr` and exit. With `arguments` it is a guest in another program's process."""
    owns_process, ctrl_c = arguments is None, CtrlC()
    try:
        if owns_process:
            ctrl_c.watch()
            _escape_unprintable()
        status = _run(arguments)
    except KeyboardInterrupt:
        status = INTERRUPTED
    except Exception:
        if not ctrl_c.was_pressed:  # an interrupted import raises errors of its own
            raise
        status = INTERRUPTED
    if status == INTERRUPTED:
        ctrl_c.report()
    if owns_process:
        gc.freeze()  # spares the exit a search for cycles through every imported library
    sys.exit(status)


def _escape_unprintable() -> None:
    """On Windows, output that goes to a file or a pipe is not Unicode."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def _run(arguments: list[str] | None) -> int:
    import typer

    from gpu_dr.cli.app import build_app

    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: print(
            f"Note: {_with_options(str(message))}", file=sys.stderr
        )
        try:
            return build_app().main(arguments, prog_name="gpu-dr", standalone_mode=False) or 0
        except typer.TyperException as error:
            _explain_usage(error)
            return 2
        except (GpuDrError, OSError, MemoryError) as error:
            _complain(_with_options(str(error)) or "out of memory.")
            return 1


def _with_options(message: str) -> str:
    """Messages are written for Python: `pairs="names"` becomes `--pairs names`."""

    def option(match: re.Match[str]) -> str:
        name, value = match["name"] or match["bare"], match["word"] or match["number"]
        return f"--{name.replace('_', '-')}{f' {value}' if value else ''}"

    return _SETTING.sub(option, message)


def _explain_usage(error: Any) -> None:
    message, context = error.format_message(), getattr(error, "ctx", None)
    if message.startswith("Usage:"):  # a group of commands was called bare
        print(message, file=sys.stderr)
    else:
        stop = "" if message.endswith((".", "?", "?)")) else "."
        _complain(f"{message}{stop} See '{context.command_path if context else 'gpu-dr'} --help'.")


def _complain(message: str) -> None:
    print("Error:", *message.splitlines(), file=sys.stderr)
